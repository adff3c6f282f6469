//! The part of a seat's record that its chain's log keeps, so that the record is only a cache.

use serde::{Deserialize, Serialize};

use super::record::Seat;
use crate::watcher::{ResetState, RunState, Watcher};
use crate::{Counts, SessionId, Turn};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Essentials {
    pub session: SessionId,
    reset: ResetState,
    run: RunState,
    turn: Turn,
    counts: Counts,
    flags: Flags,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Flags {
    paused: bool,
    halted_by_user: bool,
    awaits_bootstrap: bool,
    has_unread_handoff: bool,
}

impl Essentials {
    pub fn of(Seat { session, watcher, paused, .. }: &Seat) -> Self {
        let flags = Flags {
            paused: *paused,
            halted_by_user: session.is_halted_by_user(),
            awaits_bootstrap: session.awaited_bootstrap().is_some(),
            has_unread_handoff: session.has_unread_handoff(),
        };
        let (reset, run) = (watcher.reset_state().clone(), watcher.run_state().clone());
        Self { session: session.id.clone(), reset, run, turn: session.turn, counts: session.counts, flags }
    }

    pub fn is_paused(&self) -> bool {
        self.flags.paused
    }

    /// The names of the Watcher's two states.
    pub fn states(&self) -> (&'static str, &'static str) {
        (self.reset.name(), self.run.name())
    }

    /// Whether it says more than `earlier` did. Counts alone are not worth a line, and nor is a session that has only begun.
    pub fn is_news_after(&self, earlier: Option<&Self>) -> bool {
        let untouched = ((ResetState::Watching.name(), RunState::Idle.name()), Flags::default());
        let earlier = earlier.filter(|earlier| earlier.session == self.session);
        (self.states(), self.flags) != earlier.map_or(untouched, |earlier| (earlier.states(), earlier.flags))
    }

    /// Puts these into a new record of the same session. What happened after they were noted is unknown, and so counts
    /// as input that no checkpoint has seen.
    pub fn restore(&self, seat: &mut Seat) {
        let session = &mut seat.session;
        session.take_up(self.turn, self.counts, self.flags.halted_by_user);
        if let Some(successor) = &mut session.successor {
            successor.submitted = !self.flags.awaits_bootstrap;
            successor.has_been_read = !(self.flags.awaits_bootstrap || self.flags.has_unread_handoff);
            successor.queued_prompts = self.counts.user_inputs;
        }
        seat.paused = self.flags.paused;
        seat.watcher = Watcher::restored(self.session.clone(), self.reset.clone(), self.run.clone());
    }
}
