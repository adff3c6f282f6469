//! The Watcher's rules for `reply`, `stop`, and going on after that.

use std::time::Duration;

use super::signals::Step;
use super::state::{Errand, Need, ResetState, RunState, Watcher};
use crate::budget::Brake;

/// How long a process that was started again gets to begin a turn by itself.
pub(super) const START_GRACE: Duration = Duration::from_secs(5);

impl Watcher {
    /// The stop is the seat's, so that it outlasts a clear. This runs before every step.
    pub(super) fn follow_stop(&mut self, step: &Step<'_>) {
        let is_halted = self.run == RunState::NeedsUser(Need::Braked(Brake::User));
        if step.seen.is_stopped && !is_halted && self.run != RunState::Gone {
            if self.was_asked && !self.may_yet_be_cleared() {
                self.pending_cancellation = Some("the work was stopped first".into());
            }
            self.drop_ask();
            (self.run, self.braking, self.outage) = (RunState::NeedsUser(Need::Braked(Brake::User)), None, None);
        } else if is_halted && !step.seen.is_stopped {
            self.run = RunState::Idle;
        }
    }

    /// The user has replied, or lets it go on. A turn that is running settles this at its next tool boundary.
    pub(super) fn user_calls(&mut self, errand: Errand, step: &Step<'_>) {
        let session = step.seen.session;
        (self.keep_going.stops_without_progress, self.empty_replies) = (0, (0, 0));
        if session.awaited_bootstrap().is_some() {
            // A request that runs sends it.
            let is_running = step.seen.around.request.iter().flatten().any(|receipt| receipt.end.is_none());
            (!is_running).then(|| self.owe_for_user(Errand::Bootstrap, step));
        } else if !matches!(self.reset, ResetState::Resetting(_)) && (errand == Errand::Reply || session.has_past()) {
            self.owe_for_user(errand, step);
        }
        // No command waits for as long as the line may.
        if let RunState::Owed(owed) = &mut self.run {
            owed.reported = false;
        }
    }

    /// A reply that no hook has passed on gets a turn of its own.
    pub(super) fn owe_letters(&mut self, step: &Step<'_>) {
        let (seen, session) = (step.seen, step.seen.session);
        let is_free = matches!(
            self.run,
            RunState::Idle | RunState::NeedsUser(Need::Answer | Need::NoProgress | Need::HandoffUnread)
        );
        let is_in_hand = matches!(self.reset, ResetState::Resetting(_)) || session.awaited_bootstrap().is_some();
        if seen.around.has_letters && is_free && !is_in_hand && !seen.paused && !session.is_halted_by_user() {
            self.owe(Errand::Reply, if session.has_past() { Duration::ZERO } else { START_GRACE }, step);
        }
    }

    /// Whether the agent can be told more without making a checkpoint stale that is about to be used.
    pub(crate) fn can_take_letters(&self) -> bool {
        !matches!(self.reset, ResetState::Resetting(_) | ResetState::Retired(_))
            && self.open_ask().is_none_or(|ask| !ask.is_written())
    }
}
