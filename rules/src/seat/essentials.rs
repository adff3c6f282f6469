//! The part of a seat's record that its chain's log keeps, so that the record is only a cache.

use serde::{Deserialize, Serialize};

use super::record::Seat;
use super::workers::Workers;
use crate::watcher::{Watcher, WatcherGist};
use crate::{Counts, SessionId, Turn};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Essentials {
    pub session: SessionId,
    pub watcher: WatcherGist,
    turn: Turn,
    counts: Counts,
    flags: Flags,
    /// Only while some are running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    workers: Option<Workers>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Flags {
    paused: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_stopped: bool,
    has_workers: bool,
    halted_by_user: bool,
    awaits_bootstrap: bool,
    has_unread_handoff: bool,
}

impl Essentials {
    pub fn of(Seat { session, watcher, paused, is_stopped, workers, .. }: &Seat) -> Self {
        let flags = Flags {
            paused: *paused,
            is_stopped: *is_stopped,
            has_workers: workers.running_with_kinds().next().is_some(),
            halted_by_user: session.is_halted_by_user(),
            awaits_bootstrap: session.awaited_bootstrap().is_some(),
            has_unread_handoff: session.has_unread_handoff(),
        };

        Self {
            session: session.id.clone(),
            watcher: watcher.gist(),
            turn: session.turn,
            counts: session.counts,
            flags,
            workers: flags.has_workers.then(|| workers.clone()),
        }
    }

    pub fn is_paused(&self) -> bool {
        self.flags.paused
    }

    /// Whether it says more than `earlier` did. Counts alone are not worth a line, and nor is a process that has only begun.
    pub fn is_news_after(&self, earlier: Option<&Self>) -> bool {
        let untouched = || (Watcher::new(self.session.clone()).gist().outline(), Flags::default());
        earlier.is_some_and(|earlier| earlier.session != self.session)
            || (self.watcher.outline(), self.flags)
                != earlier.map_or_else(untouched, |it| (it.watcher.outline(), it.flags))
    }

    /// Puts these into a new record of the same session, or of a fork that takes its work over. What happened after they were noted is unknown, and so counts
    /// as input that no checkpoint has seen.
    pub fn restore(&self, seat: &mut Seat) {
        let session = &mut seat.session;
        session.take_up(self.turn, self.counts, self.flags.halted_by_user);
        if let Some(successor) = &mut session.successor {
            successor.submitted = !self.flags.awaits_bootstrap;
            successor.has_been_read = !(self.flags.awaits_bootstrap || self.flags.has_unread_handoff);
            successor.queued_prompts = self.counts.user_inputs;
        }
        (seat.paused, seat.workers) = (self.flags.paused, self.workers.clone().unwrap_or_default());
        seat.is_stopped = self.flags.is_stopped;
        seat.watcher = Watcher::restored(session.id.clone(), self.watcher.clone());
        seat.note_quota(seat.watcher.quota_in_force().as_slice());
        seat.paused.then(|| seat.watcher.paused());
    }
}
