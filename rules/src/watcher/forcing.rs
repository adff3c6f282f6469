//! The Watcher's rules for a reset without the agent's checkpoint. The safe boundary is the same as for any other.

use super::backing_off::grown;
use super::signals::{Effect, Review, Step};
use super::state::{ResetState, Watcher};
use crate::reset::Forced;

/// A session that has made this many tool calls after a reset for a refusal was cured by it.
const CALLS_TO_BE_CURED: u64 = 10;

impl Watcher {
    /// Returns whether it is tried.
    fn force(&mut self, why: Forced, step: &mut Step<'_>) -> bool {
        let seen = step.seen;
        let is_free =
            !matches!(self.reset, ResetState::Resetting(_) | ResetState::Retired(_) | ResetState::Barred { .. });
        let is_held = seen.paused || seen.session.is_halted_by_user() || seen.session.is_planning();
        let is_tried =
            step.policy.watches_limit && is_free && !is_held && (seen.workers.is_empty() || self.carries_workers);
        is_tried.then(|| self.release_claim(step));
        step.effects.extend(is_tried.then(|| Effect::Force { why, carried_workers: self.carried_workers(seen) }));
        is_tried
    }

    /// An agent that has just written its checkpoint is about to stop by itself.
    pub(super) fn force_at_hard_limit(&mut self, step: &mut Step<'_>) -> bool {
        let seen = step.seen;
        let is_written = self.open_ask().is_some_and(|ask| ask.is_written_at(seen.session.progress()));
        let is_due = seen.around.is_over_hard && seen.tokens() >= self.next_force && !is_written;
        let is_tried = is_due && !seen.session.has_undelivered_input() && self.force(Forced::HardLimit, step);
        if is_tried {
            self.next_force = grown(seen.tokens(), 0, seen);
        }
        is_tried
    }

    /// A session that is refused before it has had one reply would be so again. So would one that is refused soon after
    /// such a reset.
    pub(super) fn force_for_refusal(&mut self, why: Forced, step: &mut Step<'_>) -> bool {
        let (session, counts) = (step.seen.session, step.seen.session.counts);
        let has_replied = !session.began_empty || counts.work > 0 || session.reading.is_some();
        let is_relapse = session.successor.as_ref().is_some_and(|it| it.follows_refusal)
            && counts.user_inputs == 0
            && counts.work < CALLS_TO_BE_CURED;
        let is_written = self.open_ask().is_some_and(|ask| ask.is_written_at(session.progress()));
        has_replied && !is_relapse && self.force(if is_written { Forced::FullAfterCheckpoint } else { why }, step)
    }

    pub(super) fn force_for_next_task(&mut self, step: &mut Step<'_>) -> bool {
        step.policy.fresh_tasks
            && step.seen.around.reviewed == Some(Review::Closed)
            && self.force(Forced::NextTask, step)
    }
}
