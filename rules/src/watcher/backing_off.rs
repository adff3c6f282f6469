//! The Watcher's rules for leaving an ask that leads to no reset, and for when to ask again.

use std::time::Duration;

use super::signals::{Effect, Occasion, Seen, Step};
use super::state::{ResetState, Watcher};
use crate::limit::Tokens;
use crate::seat::AskReason;
use crate::text;

/// The growth between two asks is at most four times the first step.
const MAX_DOUBLINGS: u8 = 2;

/// `from`, and a tenth of the limit more, doubled so many times.
pub(super) fn grown(from: Tokens, doublings: u8, seen: &Seen<'_>) -> Tokens {
    Tokens(from.0.saturating_add((seen.limit.0 / 10).max(5000) << doublings.min(MAX_DOUBLINGS)))
}

impl Watcher {
    /// Takes back an ask that plan mode, a pause or an Esc has overtaken. Returns whether there was one.
    pub(super) fn cancel_if_held(&mut self, step: &mut Step<'_>) -> bool {
        let is_asking = self.is_asking();
        let is_written = matches!(&self.reset, ResetState::Asked(ask) if ask.is_written());
        // In that state each Stop would be followed by a line, and no ask could end it.
        let is_outdated = self.reset == ResetState::Due(AskReason::CheckpointOutdated);
        if is_asking && (self.was_asked || is_outdated) && !is_written && step.seen.session.is_planning() {
            self.carry_on("the session is in plan mode, where it cannot write a checkpoint".into(), step);
            self.leave_ask(ResetState::Watching);
            return true;
        }
        if !(is_asking && step.seen.forbids_asking() && !self.requested) {
            return false;
        }
        step.emit(Effect::DropCheckpoint);
        let why = "the user has paused resets".to_owned();
        match self.open_ask() {
            // The user has stopped it, so it is not sent on.
            _ if step.seen.session.halted => {
                self.pending_cancellation = self.was_asked.then(|| "the user pressed Esc".into())
            }
            // It may have stopped for reasons of its own, so it is left until the pause ends.
            Some(ask) if step.seen.at(Occasion::Stop) && !ask.is_written() && !self.is_at_rest(step.seen) => {
                self.owe_carry_on(why, Duration::ZERO, step);
            }
            _ => self.carry_on(why, step),
        }
        self.leave_ask(ResetState::Watching);
        true
    }

    pub(super) fn give_up_on_write(&mut self, step: &mut Step<'_>) {
        let error = self.open_ask().and_then(|ask| ask.write_error.clone()).unwrap_or_default();
        self.give_up(format!("the checkpoint could not be written ({error})"), step);
    }

    /// The reminder was not heeded either. Another blocked Stop would be heeded no better, so a new turn is started.
    pub(super) fn give_up_unanswered(&mut self, step: &mut Step<'_>) {
        if !self.is_at_rest(step.seen) {
            self.owe_carry_on("you wrote no checkpoint".into(), Duration::ZERO, step);
        }
        step.emit(Effect::Notify("the agent was asked for a checkpoint, and stopped without writing one".into()));
        self.back_off(Some("it stopped without a checkpoint".into()), step);
    }

    /// The agent has stopped its work for a reset that will not come, so it is sent back to it.
    pub(super) fn give_up(&mut self, why: String, step: &mut Step<'_>) {
        self.carry_on(why.clone(), step);
        self.back_off(Some(why.clone()), step);
        step.emit(Effect::TellUser(format!("nothing was cleared: {why}. {}", self.next_ask())));
        step.emit(Effect::Notify(format!("nothing was cleared: {why}")));
    }

    /// The size at which to ask again after one more failure.
    pub(super) fn next_size(&mut self, step: &Step<'_>) -> Option<Tokens> {
        let until = grown(step.seen.tokens(), self.backoffs, step.seen);
        self.backoffs = self.backoffs.saturating_add(1);
        step.policy.rearm.then_some(until)
    }

    pub(super) fn back_off(&mut self, trouble: Option<String>, step: &Step<'_>) {
        let trouble = trouble.map(|why| text::clip(&why, 400).into_owned());
        let until = self.next_size(step);
        self.leave_ask(ResetState::Backoff { until, trouble });
    }

    pub(super) fn leave_ask(&mut self, state: ResetState) {
        (self.reset, self.idle_since, self.was_at_rest) = (state, None, None);
        (self.requested, self.was_asked, self.carries_workers) = (false, false, false);
    }

    /// For the user: when the agent is asked again.
    pub(super) fn next_ask(&self) -> String {
        match self.reset {
            ResetState::Backoff { until: Some(until), .. } => {
                format!("It is asked again at {}, or when you type /handoff.", until.brief())
            }
            _ => "Type /handoff to try again.".into(),
        }
    }
}
