//! The Watcher within a seat's record.

use super::attention::Attention;
use super::signals::{Effect, Effects, Input, Occasion, Policy, Seen, Surroundings};
use super::state::Errand;
use crate::Turn;
use crate::clock::Uptime;
use crate::limit::LimitSetting;
use crate::seat::{Asker, Seat};

impl Seat {
    /// One step of the Watcher, kept in this record.
    pub fn watch(
        &mut self,
        input: Input,
        around: &Surroundings,
        limit: LimitSetting,
        policy: &Policy,
        now: Uptime,
    ) -> Effects {
        let (workers, limit) = (self.workers.running(), self.limit(limit));
        let seen =
            Seen { session: &self.session, workers, limit, paused: self.paused, is_stopped: self.is_stopped, around };
        let effects = self.watcher.step(input, &seen, policy, now);
        if around.occasion == Occasion::Boundary
            && effects.list.iter().any(|effect| matches!(effect, Effect::EndTurn(_)))
        {
            self.session.cut_turn();
        }
        effects
    }

    /// Whether the agent has been asked to stop, or is stopped, for a reset.
    pub fn is_stopping_for_us(&self) -> bool {
        let is_owed = self.watcher.owed().is_some_and(|owed| owed.errand == Errand::CarryOn);
        !self.paused && (is_owed || self.watcher.open_ask().is_some() || self.watcher.follows(&self.session).is_some())
    }

    /// Claude Code's menu for a usage limit asks nothing that the user must answer.
    pub fn may_show_limit_menu(&self) -> bool {
        let is_of_call = self.dialogs.shown().is_some_and(|dialog| dialog.asker != Asker::Unknown);
        let is_limited = self.watcher.awaits_usage_limit() || self.watcher.awaited_quota().is_some();
        self.session.turn == Turn::Failed && !is_of_call && is_limited
    }

    pub fn attention(&self, limit: LimitSetting) -> Option<Attention> {
        let (workers, limit, around) = (self.workers.running(), self.limit(limit), &Surroundings::default());
        self.watcher.attention(&Seen {
            session: &self.session,
            workers,
            limit,
            paused: self.paused,
            is_stopped: self.is_stopped,
            around,
        })
    }
}
