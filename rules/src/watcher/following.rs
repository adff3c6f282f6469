//! The Watcher's rules for a request that it has made: what its end means for the session that is still there.

use std::time::Duration;

use super::asking::TURN_GRACE;
use super::signals::{Effect, Input, Occasion, Seen, Step};
use super::state::{Errand, Need, ResetState, RunState, Watcher};
use crate::reset::{Cause, FirstPrompt, Outcome, Receipt, Stage};
use crate::seat::{AskReason, Session};
use crate::{Activity, RequestId, Sender, Turn, texts};

const MAX_REPEATED_ASKS: u8 = 3;

/// A clear that may have been sent gets this long to arrive before a line could overtake it.
const CLEAR_GRACE: Duration = Duration::from_secs(5);

impl Watcher {
    /// The request whose receipt the next step needs.
    pub fn follows<'a>(&'a self, session: &'a Session) -> Option<&'a RequestId> {
        match &self.reset {
            ResetState::Resetting(id) => Some(id),
            _ => session.awaited_bootstrap(),
        }
    }

    /// The request whose clear may be in Claude Code's queue, where only the transcript shows it.
    pub fn awaited_clear(&self) -> Option<&RequestId> {
        if let ResetState::Resetting(id) | ResetState::Barred { request: id, .. } = &self.reset {
            Some(id)
        } else {
            None
        }
    }

    /// This runs before every input, so the end of a request cannot be missed, whoever was killed when.
    pub(super) fn follow_request(&mut self, input: &Input, step: &mut Step<'_>) {
        let (ResetState::Resetting(id), Some(request)) = (&self.reset, &step.seen.around.request) else { return };
        let id = id.clone();
        let receipt = match request {
            Ok(receipt) => receipt,
            Err(why) => return self.bar(id, why.clone(), true, input, step),
        };
        let (request, session) = (&receipt.request, step.seen.session);
        if request.progress.reached(Stage::Working).is_some() {
            if session.counts.user_inputs
                > request.snapshot.counts.user_inputs + u64::from(matches!(input, Input::Prompt(Sender::User, _)))
            {
                return self.back_off(None, step);
            }
            self.leave_ask(ResetState::Retired(id));
            return self.run = RunState::Idle;
        }
        let Some(end) = &receipt.end else { return };
        // An agent that asked for its own end has no work to be sent back to, whether the end came or not.
        if request.is_stop() {
            self.leave_ask(ResetState::Watching);
            if end.outcome != Outcome::Resumed {
                self.pending_notice = Some(format!("this session was not ended: {}.", receipt.summary()));
            }
            if matches!(self.run, RunState::Owed(_)) {
                self.run = RunState::Idle;
            }
            return;
        }
        let by_user = self.requested && end.reason.cause != Cause::Paused;
        if end.outcome == Outcome::NotCleared || request.progress.stage() < Stage::ClearIntent {
            self.not_cleared(receipt, end.reason.cause, step);
        } else {
            self.bar(id, end.reason.detail.clone(), request.route.pane.is_some(), input, step);
        }
        let what = match end.outcome {
            Outcome::NotCleared => "was cancelled".into(),
            outcome => format!("ended as {outcome}"),
        };
        let is_asked_again = matches!(self.reset, ResetState::Due(_));
        self.pending_notice =
            (!is_asked_again).then(|| format!("the reset {what}: {}. {}", receipt.summary(), self.next_ask()));
        if let RunState::Owed(owed) = &mut self.run {
            (owed.by_user, owed.reported) = (by_user, receipt.needs_user());
            // An agent that was done, or waiting for the user, has no work to go back to, unless a later turn has failed.
            if let Some(status) = request.declared.filter(|_| !is_asked_again) {
                self.pending_cancellation = None;
                if !self.awaits_retry() {
                    self.run = if session.turn == Turn::Running { RunState::Working } else { Self::run_after(status) };
                }
            }
        }
    }

    fn not_cleared(&mut self, receipt: &Receipt, cause: Cause, step: &mut Step<'_>) {
        let why = receipt.reason().map(|reason| reason.detail.clone()).unwrap_or_default();
        let own_launch = receipt.request.launch.as_ref().is_some_and(|launch| launch.prompt != FirstPrompt::Bootstrap);
        match cause {
            // A launch that the agent ran by itself has told it how that went, and has not used up the ask.
            _ if own_launch => self.leave_ask(ResetState::Watching),
            Cause::Paused => self.leave_ask(ResetState::Watching),
            Cause::MachineInput if self.repeated_asks < MAX_REPEATED_ASKS && step.policy.watches_limit => {
                self.repeated_asks += 1;
                self.reset = ResetState::Due(AskReason::CheckpointOutdated);
            }
            Cause::UserInput | Cause::Interrupted if step.policy.rearm => self.back_off(None, step),
            _ => self.back_off(Some(format!("{}: {why}", receipt.outcome().unwrap_or(Outcome::NotCleared))), step),
        }
        let moved_on = matches!(cause, Cause::UserInput | Cause::MachineInput | Cause::LaterWork | Cause::NoStop);
        let is_told_by_launch = own_launch && (step.seen.session.turn == Turn::Running || step.seen.at(Occasion::Stop));
        let has_work = receipt.request.declared.is_none() && !is_told_by_launch;
        self.pending_cancellation = (has_work && !matches!(self.reset, ResetState::Due(_))).then_some(why);
        match (cause, step.seen.session.turn) {
            (Cause::Interrupted, _) | (_, Turn::Interrupted) => self.run = RunState::NeedsUser(Need::Interrupted),
            (_, Turn::Failed) => self.await_retry(step),
            _ if is_told_by_launch => {}
            _ => _ = self.owe(Errand::CarryOn, if moved_on { TURN_GRACE } else { Duration::ZERO }, step),
        }
    }

    fn bar(&mut self, request: RequestId, why: String, was_typed: bool, input: &Input, step: &mut Step<'_>) {
        let (until, session) = (self.next_size(step), step.seen.session);
        // Another hook may have sent the turn on from its Stop.
        let is_busy = session.turn == Turn::Running || step.seen.around.activity == Some(Activity::Busy);
        let is_in_turn = is_busy || step.seen.at(Occasion::Stop) || matches!(input, Input::Failed(_));
        let behind_turn = (was_typed && is_in_turn).then_some(session.progress().turns);
        self.leave_ask(ResetState::Barred { request, until, behind_turn });
        self.owe_carry_on(why, CLEAR_GRACE, step);
        if session.turn == Turn::Failed {
            self.await_retry(step);
        }
    }

    pub(super) fn may_have_clear_queued(&self, seen: &Seen<'_>) -> bool {
        let ResetState::Barred { behind_turn, .. } = self.reset else { return false };
        seen.around.is_clear_queued || behind_turn == Some(seen.session.progress().turns)
    }

    /// Called when a later turn ends under the same session, or must be asked: no clear waits behind such a turn.
    pub(super) fn lift_bar(&mut self, step: &mut Step<'_>) {
        if let ResetState::Barred { request, until, .. } = &self.reset
            && !self.may_have_clear_queued(step.seen)
        {
            step.emit(Effect::ReleaseClaim(request.clone()));
            self.never_cleared = Some(request.clone());
            let trouble = until.is_none().then(|| format!("the clear of request {request} never came"));
            self.reset = ResetState::Backoff { until: *until, trouble };
        }
    }

    /// A retired session does nothing until the user speaks to it. Returns whether this input is that.
    pub(super) fn leaves_retirement(&mut self, input: &Input, step: &mut Step<'_>) -> bool {
        match input {
            Input::Prompt(Sender::User, _) | Input::Requested { .. } => {
                step.emit(Effect::TellUser(
                    "a session in another tab took over this one's task, and may still be at it.".into(),
                ));
                self.back_off(None, step);
                return true;
            }
            Input::Prompt(..) | Input::ToolBegan | Input::WorkerToolBegan => step.emit(Effect::Refuse(texts::RETIRED)),
            Input::Stop { .. } | Input::WorkerBoundary => {
                step.emit(Effect::EndTurn("a session in another tab has taken over.".into()))
            }
            Input::Exited => self.run = RunState::Gone,
            _ => {}
        }
        false
    }
}
