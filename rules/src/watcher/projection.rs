//! The Watcher within a seat's record. Release 0.1.0 knows only `ask`, and drops the Watcher when it rewrites a
//! record, so `ask` is kept up to date and the Watcher can be made again from it.

use super::asking::has_moved_on;
use super::attention::Attention;
use super::signals::{Effect, Effects, Input, Occasion, Policy, Seen, Surroundings};
use super::state::{Errand, Need, ResetState, RunState, Watcher};
use crate::Turn;
use crate::clock::Uptime;
use crate::limit::LimitSetting;
use crate::seat::{Ask, AskReason, Seat};

impl Seat {
    /// The Watcher of the present session.
    pub fn watcher(&self) -> Watcher {
        self.stored_watcher
            .clone()
            .filter(|watcher| watcher.session == self.session.id)
            .unwrap_or_else(|| self.rebuilt())
    }

    pub fn seen<'a>(&'a self, around: &'a Surroundings, limit: LimitSetting) -> Seen<'a> {
        let (workers, limit) = (self.workers.running(), self.limit(limit));
        Seen { session: &self.session, workers, limit, paused: self.paused, around }
    }

    /// One step of the Watcher, kept in this record.
    pub fn watch(
        &mut self,
        input: Input,
        around: &Surroundings,
        limit: LimitSetting,
        policy: &Policy,
        now: Uptime,
    ) -> Effects {
        let mut watcher = self.watcher();
        let effects = watcher.step(input, &self.seen(around, limit), policy, now);
        self.project(watcher);
        if around.occasion == Occasion::Boundary
            && effects.list.iter().any(|effect| matches!(effect, Effect::EndTurn(_)))
        {
            self.session.cut_turn();
        }
        effects
    }

    pub fn attention(&self, limit: LimitSetting) -> Option<Attention> {
        self.watcher().attention(&self.seen(&Surroundings::default(), limit))
    }

    fn project(&mut self, watcher: Watcher) {
        let session = &mut self.session;
        let owes_carry_on = watcher.owed().is_some_and(|owed| owed.errand == Errand::CarryOn);
        session.ask = match &watcher.reset {
            // A rebuilt Watcher reads the request's end again, and so owes the same.
            _ if owes_carry_on && matches!(session.ask, Ask::Scheduled(_)) => session.ask.clone(),
            ResetState::Watching | ResetState::Resting(..) => Ask::Armed,
            ResetState::Due(because) => Ask::Due(*because),
            ResetState::Asked(ask) | ResetState::Draining { ask, .. } => Ask::Open(ask.clone()),
            ResetState::Resetting(id) | ResetState::Retired(id) | ResetState::Barred { request: id, .. } => {
                Ask::Scheduled(id.clone())
            }
            ResetState::Backoff { until: Some(until), .. } => Ask::Unreachable(*until),
            ResetState::Backoff { until: None, .. } => Ask::Spent,
        };
        session.declared = match &watcher.reset {
            ResetState::Resting(status, then) if !has_moved_on(then, &session.counts) => Some(*status),
            _ => None,
        };
        (session.rearms, self.keep_going) = (watcher.repeated_asks, watcher.keep_going);
        session.pending_notice.clone_from(&watcher.pending_notice);
        self.stored_watcher = Some(watcher);
    }

    fn rebuilt(&self) -> Watcher {
        let session = &self.session;
        let reset = match &session.ask {
            Ask::Armed => {
                session.declared.map_or(ResetState::Watching, |status| ResetState::Resting(status, session.counts))
            }
            Ask::Unreachable(size) => ResetState::Backoff { until: Some(*size), trouble: None },
            Ask::Due(because) => ResetState::Due(*because),
            Ask::Open(ask) => ResetState::Asked(ask.clone()),
            Ask::Scheduled(id) => ResetState::Resetting(id.clone()),
            // Whether that holds for good is for the policy to say.
            Ask::Spent => ResetState::Backoff { until: None, trouble: None },
        };
        let run = match session.turn {
            Turn::Running => RunState::Working,
            Turn::Interrupted => RunState::NeedsUser(Need::Interrupted),
            Turn::Failed => RunState::NeedsUser(Need::ApiError),
            _ => session.declared.map_or(RunState::Idle, Watcher::run_after),
        };
        Watcher {
            requested: session.ask.is_requested(),
            was_asked: matches!(
                session.ask,
                Ask::Due(AskReason::CheckpointOutdated) | Ask::Open(_) | Ask::Scheduled(_)
            ),
            put_off: session.declared.is_some(),
            repeated_asks: session.rearms,
            pending_notice: session.pending_notice.clone(),
            keep_going: self.keep_going,
            reset,
            run,
            ..Watcher::new(session.id.clone())
        }
    }
}
