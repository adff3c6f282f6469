//! The Watcher's rules for `reply`, `stop`, and going on after that.

use std::time::Duration;

use super::signals::{Occasion, Seen, Step};
use super::state::{Errand, Need, ResetState, RunState, Watcher};
use crate::budget::Brake;

/// How long a process that was started again gets to begin a turn by itself.
pub(super) const START_GRACE: Duration = Duration::from_secs(5);

/// A hook passes no letter on that it cannot log, as on a full disk.
const MAX_TURNS_FOR_LETTERS: u8 = 5;

impl Watcher {
    /// The stop is the seat's, so that it outlasts a clear. This runs before every step.
    pub(super) fn follow_stop(&mut self, step: &Step<'_>) {
        let is_halted = self.run == RunState::NeedsUser(Need::Braked(Brake::User));
        if step.seen.is_stopped && !is_halted && self.run != RunState::Gone {
            if self.was_asked && !self.may_yet_be_cleared() {
                self.pending_cancellation = Some("the work was stopped first".into());
            }
            self.drop_ask();
            (self.run, self.braking) = (RunState::NeedsUser(Need::Braked(Brake::User)), None);
        } else if is_halted && !step.seen.is_stopped {
            self.run = RunState::Idle;
        }
        // If the user lets it go on before its request has ended, that end owes the retry.
        let is_in_hand = matches!(self.reset, ResetState::Resetting(_));
        self.outage.take_if(|_| step.seen.is_stopped && !is_in_hand);
    }

    /// The user has replied, or lets it go on. A turn that is running settles this at its next tool boundary.
    pub(super) fn user_calls(&mut self, errand: Errand, step: &Step<'_>) {
        let session = step.seen.session;
        (self.keep_going.stops_without_progress, self.empty_replies, self.turns_for_letters) = (0, (0, 0), 0);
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
    pub(super) fn owe_letters(&mut self, step: &mut Step<'_>) {
        let is_free = matches!(
            self.run,
            RunState::Idle
                | RunState::NeedsUser(Need::Answer | Need::ApiError | Need::NoProgress | Need::HandoffUnread)
        );
        if !step.seen.around.has_letters {
            self.turns_for_letters = 0;
        } else if !(is_free && self.has_letters_due(step.seen)) {
        } else if self.turns_for_letters >= MAX_TURNS_FOR_LETTERS {
            self.need_restart("your reply could not be passed on".into(), step);
        } else {
            self.turns_for_letters += 1;
            self.owe(Errand::Reply, if step.seen.session.has_past() { Duration::ZERO } else { START_GRACE }, step);
        }
    }

    fn has_letters_due(&self, seen: &Seen<'_>) -> bool {
        let is_in_hand = matches!(self.reset, ResetState::Resetting(_)) || seen.session.awaited_bootstrap().is_some();
        seen.around.has_letters && !is_in_hand && !seen.paused && !seen.session.is_halted_by_user()
    }

    /// Whether a reply waits for a hook of the running turn. That turn's end can go unreported.
    pub(super) fn awaits_hook_for_letters(&self, seen: &Seen<'_>) -> bool {
        self.run == RunState::Working && self.has_letters_due(seen)
    }

    /// A prompt has taken the letters along. Another hook can block it, and sending its line again would not bring them back.
    pub(crate) fn note_prompt_has_letters(&mut self) {
        if let RunState::Owed(owed) = &mut self.run {
            owed.errand = Errand::Reply;
        }
    }

    /// Whether the agent can be told more without making a checkpoint stale that is about to be used. A prompt has done
    /// that already.
    pub(crate) fn can_take_letters(&self, occasion: Occasion) -> bool {
        !matches!(self.reset, ResetState::Resetting(_) | ResetState::Retired(_))
            && (occasion == Occasion::Prompt || self.open_ask().is_none_or(|ask| !ask.is_written()))
    }
}
