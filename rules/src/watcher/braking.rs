//! The Watcher's rules for stopping a chain: at a budget, or when its resets change nothing. Nothing is cleared, and
//! only the user's prompt starts it again, or the end of a quota's window.

use std::time::Duration;

use super::signals::{Effect, Input, Message, Step};
use super::state::{Braking, Errand, Need, ResetState, RunState, Watcher};
use crate::budget::{Brake, QuotaWindow};
use crate::{Activity, Sender, Turn, texts};

/// How many replies the agent gets for its checkpoint.
const MAX_REPLIES: u8 = 3;

impl Watcher {
    /// The window for whose end it is stopped.
    pub fn awaited_quota(&self) -> Option<QuotaWindow> {
        match (&self.run, &self.reset) {
            (_, ResetState::Retired(_)) => None,
            (RunState::NeedsUser(Need::Braked(Brake::Quota(window))), _) => Some(*window),
            _ => None,
        }
    }

    /// That window, also while the agent is still writing its checkpoint.
    pub fn quota_in_force(&self) -> Option<QuotaWindow> {
        match self.braking {
            Some(Braking { why: Brake::Quota(window), .. }) if self.run == RunState::Working => Some(window),
            _ => self.awaited_quota(),
        }
    }

    /// This runs before every other rule. Returns whether it has decided the step.
    pub(super) fn brake(&mut self, input: &Input, step: &mut Step<'_>) -> bool {
        if matches!(input, Input::Prompt(Sender::User, _) | Input::Requested { .. } | Input::Called(_))
            && !step.seen.is_stopped
        {
            if matches!(self.run, RunState::NeedsUser(Need::Braked(_))) {
                self.run = RunState::Idle;
            }
            self.braking = None;
            return false;
        } else if *input == Input::Tick && self.quota_in_force().is_some() {
            let is_idle = matches!(step.seen.around.activity, Some(Activity::Idle | Activity::Shell));
            let is_in_turn = step.seen.session.turn == Turn::Running && !is_idle;
            match step.seen.around.budget_reached {
                Some(_) if self.braking.is_some() => return false,
                None if self.braking.is_some() && is_in_turn => return false,
                Some(why) => {
                    self.run = RunState::NeedsUser(Need::Braked(why));
                    step.effects.extend(self.awaited_quota().is_none().then_some(Effect::NotifyOfBrake(why)));
                    return true;
                }
                None => {
                    // A turn that is running hears it from its hooks.
                    (self.braking, self.pending_cancellation) = (None, Some("the wait for the quota is over".into()));
                    self.owe(Errand::AfterQuota, Duration::ZERO, step);
                    return false;
                }
            }
        } else if let RunState::NeedsUser(Need::Braked(why)) = &self.run {
            match input {
                Input::Prompt(..) if step.seen.around.is_report => step.tell_model(Message::StayStopped),
                Input::Prompt(..) | Input::ToolBegan | Input::WorkerToolBegan => {
                    step.emit(Effect::Refuse(texts::BRAKED))
                }
                Input::Boundary(_) | Input::WorkerBoundary | Input::Stop { .. } => {
                    step.emit(Effect::EndTurn(format!("{why}.")))
                }
                Input::Exited => self.run = RunState::Gone,
                _ => {}
            }
            return true;
        }
        let (seen, is_stop) = (step.seen, matches!(input, Input::Stop { .. }));
        // Neither a retry nor a reset follows an error past a budget.
        let has_failed = matches!(input, Input::Failed(_));
        if let Some(why) =
            self.braking.as_ref().map(|braking| braking.why).or(seen.around.budget_reached).filter(|_| has_failed)
        {
            step.effects.extend(self.braking.is_none().then_some(Effect::NotifyOfBrake(why)));
            if self.was_asked && !self.may_yet_be_cleared() {
                self.pending_cancellation = Some("an API error came first".into());
            }
            self.drop_ask();
            self.halt(why, step);
            return true;
        } else if *input == Input::WorkerToolBegan && seen.around.budget_reached.is_some() {
            // The agent itself is stopped at its next tool boundary, and may still write its checkpoint.
            step.emit(Effect::Refuse(texts::BRAKED));
            return true;
        } else if let Some(why) = seen.around.budget_reached.filter(|_| *input == Input::WorkerBoundary) {
            // A subagent that ignores a refusal would spend on. Its end is reported to the agent, which is stopped then.
            step.emit(Effect::EndTurn(format!("{why}.")));
            return true;
        } else if !(is_stop || matches!(input, Input::Boundary(_) | Input::Prompt(Sender::Machine, _))) {
            return false;
        } else if let Some(braking) = &mut self.braking {
            braking.replies += 1;
            let (why, is_over) = (braking.why, is_stop || braking.replies >= MAX_REPLIES);
            (self.run, self.outage) = (RunState::Working, None);
            is_over.then(|| self.halt(why, step));
            return true;
        }
        let is_in_hand = matches!(self.reset, ResetState::Resetting(_));
        let Some(why) = seen.around.budget_reached.filter(|_| !is_in_hand) else { return false };
        self.forget_what_was_heard(*input == Input::Stop { continues_block: true }, step);
        let was_asked = self.was_asked || self.pending_cancellation.is_some() || self.delivery_unconfirmed.is_some();
        let would_go_on = *input != (Input::Stop { continues_block: false })
            || seen.around.finished_tasks.is_some()
            || seen.session.has_unread_handoff()
            || was_asked
            || (seen.around.is_reply_empty && matches!(why, Brake::Quota(_)));
        self.drop_ask();
        (self.run, self.outage, self.pending_cancellation) =
            (if would_go_on { RunState::Working } else { RunState::Idle }, None, None);
        if would_go_on && !why.asks_for_checkpoint() {
            self.pending_cancellation = was_asked.then(|| "the work was stopped first".into());
            step.effects.extend(matches!(input, Input::Prompt(..)).then_some(Effect::TellModel(Message::StayStopped)));
            self.halt(why, step);
        } else if would_go_on {
            step.effects.extend([
                Effect::DropCheckpoint,
                Effect::TellModel(Message::Brake),
                Effect::NotifyOfBrake(why),
            ]);
            self.braking = Some(Braking { why, replies: 0 });
        }
        true
    }

    /// A budget stops neither a request that runs nor a clear that is on its way.
    pub(super) fn may_yet_be_cleared(&self) -> bool {
        matches!(self.reset, ResetState::Resetting(_) | ResetState::Barred { .. })
    }

    pub(super) fn drop_ask(&mut self) {
        if !self.may_yet_be_cleared() {
            self.leave_ask(ResetState::Watching);
        }
    }

    /// No other Stop hook can then keep it going.
    fn halt(&mut self, why: Brake, step: &mut Step<'_>) {
        step.emit(Effect::EndTurn(format!("{why}.")));
        (self.run, self.braking, self.outage) = (RunState::NeedsUser(Need::Braked(why)), None, None);
    }

    pub(super) fn stop_for_lack_of_progress(&mut self, why: Brake, step: &mut Step<'_>) {
        step.emit(Effect::NotifyOfBrake(why));
        self.back_off(None, step);
        self.pending_cancellation = Some("the last ones have changed nothing".into());
        self.halt(why, step);
    }
}
