//! The way into the Watcher: which rule an input goes to, and when the supervisor must look again.

use std::time::Duration;

use super::replying::START_GRACE;
use super::signals::{Effect, Effects, Input, Occasion, Policy, PromptKind, Seen, Step};
use super::state::{Errand, Need, ResetState, RunState, Watcher};
use crate::Sender;
use crate::clock::Uptime;

/// How often a request that another process runs is looked at.
const FOLLOW_EVERY: Duration = Duration::from_secs(1);
/// How often to check that an agent is still at work, while something waits for its next hook. Its Stop hook can fail.
const CHECK_EVERY: Duration = Duration::from_secs(2);

impl Watcher {
    pub fn step(&mut self, input: Input, seen: &Seen<'_>, policy: &Policy, now: Uptime) -> Effects {
        let step = &mut Step { seen, policy, now, effects: Vec::new() };
        let braked = matches!(self.run, RunState::NeedsUser(Need::Braked(_))).then(|| self.run.clone());
        if let ResetState::Asked(ask) | ResetState::Draining { ask, .. } = &mut self.reset
            && matches!(input, Input::Prompt(..) | Input::ToolBegan | Input::Stop { .. } | Input::Failed(_))
        {
            ask.note_inbox(seen.around.inbox, seen.session.progress(), None);
        }
        self.follow_request(&input, step);
        // However a request has ended, only the user ends a brake.
        if let Some(braked) = braked {
            self.run = braked;
        }
        self.follow_stop(step);
        if matches!(input, Input::Stop { .. } | Input::Failed(_) | Input::Interrupted) {
            self.lift_bar(step);
        }
        let is_retired = matches!(self.reset, ResetState::Retired(_)) && !self.leaves_retirement(&input, step);
        if input == Input::Escaped {
            self.escaped(step);
        }
        if is_retired || self.brake(&input, step) {
            return Effects { list: std::mem::take(&mut step.effects), ..Effects::default() };
        }
        match input {
            Input::Prompt(sender, kind) => self.prompt(sender, kind, step),
            Input::Boundary(batch) => {
                self.turn_seen(false, step);
                self.ask_at_boundary(batch, step);
            }
            Input::Stop { continues_block } => {
                self.count_stop(continues_block);
                self.turn_seen(continues_block, step);
                self.ask_at_stop(step);
            }
            Input::Interrupted => {
                self.outage = None;
                self.turn_cut_short(Need::Interrupted, step);
            }
            Input::Failed(failure) => self.failed(failure, step),
            Input::Compacted => self.compacted(step),
            Input::LimitWaitDropped => self.take_over_limit_wait(step),
            Input::Requested { idle } => {
                if self.request(step) && idle {
                    self.owe_for_user(Errand::Checkpoint, step);
                }
            }
            Input::Called(errand) => self.user_calls(errand, step),
            Input::Withdrawn => self.withdraw(Errand::Checkpoint, step),
            // The new process may have been given the line on its command line.
            Input::Delegated(Errand::Resume) => _ = self.owe(Errand::Resume, START_GRACE, step),
            Input::Delegated(errand) => {
                self.keep_going.stops_without_progress = 0;
                self.owe(errand, Duration::ZERO, step);
            }
            Input::Paused => self.paused(),
            Input::Recover => self.recover(step),
            Input::Tick => {
                self.check_on_ask(step);
                self.heed_usage_limit(step);
                self.send_if_due(step);
                self.check_for_life(step);
            }
            Input::Exited => self.run = RunState::Gone,
            Input::ToolBegan if self.run == RunState::Idle || (self.needs_user() && !seen.session.halted) => {
                self.run = RunState::Working
            }
            Input::ToolBegan | Input::WorkerToolBegan | Input::WorkerBoundary | Input::Escaped | Input::Look => {}
            Input::Prepared(because, result) => self.prepared(because, result, step),
            Input::Examined(result) => self.examined(result, step),
            Input::Scheduled(id) => {
                (self.reset, self.run, self.was_at_rest) = (ResetState::Resetting(id), RunState::Idle, None);
                self.was_asked = true;
            }
            Input::NotScheduled(why) => self.not_scheduled(why, step),
            Input::Sent(errand, result) => self.sent(errand, result, step),
        }
        let awaits_result = |effect: &Effect| {
            matches!(effect, Effect::PrepareAsk(_) | Effect::Examine | Effect::Schedule { .. } | Effect::Force { .. })
        };
        if seen.at(Occasion::Stop) && !step.effects.iter().any(awaits_result) {
            self.conclude_stop(step);
        }
        self.owe_missing_bootstrap(step);
        (!step.effects.iter().any(awaits_result)).then(|| self.owe_letters(step));
        Effects {
            list: std::mem::take(&mut step.effects),
            wake_at: self.wake_at(seen, now),
            look_at: self.look_at(step),
        }
    }

    fn prompt(&mut self, sender: Sender, kind: PromptKind, step: &mut Step<'_>) {
        if sender == Sender::User {
            (self.keep_going.stops_without_progress, self.empty_replies) = (0, (0, 0));
            let notice = self.pending_notice.take().filter(|_| kind != PromptKind::Handoff);
            step.effects.extend(notice.map(Effect::TellUser));
        }
        self.prompt_seen(kind, step);
        self.ask_at_prompt(sender, kind, step);
    }

    fn wake_at(&self, seen: &Seen<'_>, now: Uptime) -> Option<Uptime> {
        let is_running = seen.around.request.iter().flatten().any(|receipt| receipt.end.is_none());
        let for_ask = match (&self.reset, &self.run) {
            (_, RunState::Gone) => None,
            (ResetState::Resetting(_), _) => Some(now + FOLLOW_EVERY),
            _ if is_running => Some(now + FOLLOW_EVERY),
            // The hook that would report the clear can fail.
            (ResetState::Barred { .. }, _) if seen.around.is_clear_queued => Some(now + CHECK_EVERY),
            (_, RunState::NeedsUser(_)) => None,
            _ if self.awaits_retry() => None,
            (ResetState::Draining { deadline, .. }, _) => Some(*deadline),
            _ if self.awaits_hook(seen) => Some(now + CHECK_EVERY),
            _ => None,
        };
        let for_restart = self.owed().filter(|owed| owed.may_go_out(seen)).map(|owed| owed.next_try);
        for_ask.into_iter().chain(for_restart).chain(for_restart.and(self.limit_is_known_at(now))).min()
    }
}
