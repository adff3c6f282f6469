//! The Watcher's rules for telling an agent that the reset which it expects will not come.

use std::time::Duration;

use super::asking::{TURN_GRACE, has_moved_on};
use super::signals::{Message, Occasion, Seen, Step};
use super::state::{Errand, Owed, ResetState, RunState, Told, Watcher};

impl Watcher {
    /// If another turn comes before the line, it hears the same from its hooks.
    pub(super) fn owe_carry_on(&mut self, why: String, after: Duration, step: &Step<'_>) -> &mut Owed {
        self.pending_cancellation = Some(why);
        self.owe(Errand::CarryOn, after, step)
    }

    /// Whether the ask has taken the agent from no work, so that there is none to send it back to.
    pub(super) fn is_at_rest(&self, seen: &Seen<'_>) -> bool {
        self.was_at_rest.is_some_and(|then| !has_moved_on(&then, &seen.session.counts))
    }

    /// Sends an agent that expects a reset back to its work: in this hook's reply if there is one, else by a line.
    pub(super) fn carry_on(&mut self, why: String, step: &mut Step<'_>) {
        match step.seen.around.occasion {
            Occasion::Stop | Occasion::Other if self.is_at_rest(step.seen) => {
                (self.run, self.pending_cancellation) = (RunState::Idle, Some(why));
            }
            Occasion::Other => self.owe_carry_on(why, Duration::ZERO, step).reported = true,
            Occasion::Boundary => {
                self.sent_back_at = Some(step.seen.session.counts);
                step.tell_model(Message::CarryOn(why));
            }
            Occasion::Prompt => {
                self.note_told(why.clone(), step);
                step.tell_model(Message::CarryOn(why));
            }
            Occasion::Stop => {
                self.note_told(why.clone(), step);
                step.tell_model(Message::CarryOn(why));
                self.owe(Errand::CarryOn, TURN_GRACE, step).after_block = true;
            }
        }
    }

    /// An agent that the user has stopped is not sent on, and hears it with their next prompt.
    pub(super) fn deliver_cancellation(&mut self, step: &mut Step<'_>) {
        if !step.seen.session.halted
            && let Some(why) = self.take_cancellation()
        {
            self.carry_on(why, step);
        }
    }

    /// What it may have missed is no longer true once another reset is in hand, and it then waits for that one.
    pub(super) fn take_cancellation(&mut self) -> Option<String> {
        let is_in_hand = self.is_asking() || matches!(self.reset, ResetState::Resetting(_));
        self.was_asked |= self.delivery_unconfirmed.take_if(|_| is_in_hand).is_some();
        self.pending_cancellation.take().or(self.delivery_unconfirmed.take().map(|told| told.why))
    }

    pub(super) fn note_told(&mut self, why: String, step: &Step<'_>) {
        self.delivery_unconfirmed = Some(Told { why, turn: step.seen.session.turn_id.clone() });
    }

    pub(super) fn forget_what_was_heard(&mut self, continues_block: bool, step: &Step<'_>) {
        self.delivery_unconfirmed
            .take_if(|told| told.turn == step.seen.session.turn_id || (continues_block && told.turn.is_none()));
    }
}
