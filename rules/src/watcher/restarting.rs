//! The Watcher's rules for starting a stopped agent again, and for when only the user can.

use std::time::Duration;

use super::asking::{TURN_GRACE, has_moved_on};
use super::signals::{Effect, Message, PromptKind, Seen, SendResult, Step};
use super::state::{Errand, Need, Owed, ResetState, RunState, Watcher};

use crate::checkpoint::Status;
use crate::reset::Cause;
use crate::seat::{AskReason, Session};
use crate::{Activity, Turn};

const MAX_SENDS: u8 = 3;
const MAX_NUDGES: u8 = 3;
/// How often the agent is sent back with no task finished in between.
const MAX_STOPS_WITHOUT_PROGRESS: u8 = 3;
/// Claude Code overrides the ninth block of a Stop in a row. Some are left for the reset to use.
const MAX_BLOCKS_FOR_TASKS: u8 = 5;

/// How long a line that was sent gets to arrive.
const ARRIVAL_WAIT: Duration = Duration::from_secs(10);
/// The user is told once something has been in the way for this long.
const REPORT_AFTER: Duration = Duration::from_secs(10);

impl Owed {
    /// Whether something other than the session's own work is in the way.
    pub fn is_held_back(&self) -> bool {
        self.held.as_ref().is_some_and(|held| held.cause != Cause::Busy || self.overdue)
    }

    /// After Esc or `pause`, nothing is submitted until the user acts.
    pub fn may_go_out(&self, seen: &Seen<'_>) -> bool {
        let outlives_error =
            matches!(self.errand, Errand::Retry | Errand::AfterQuota | Errand::AfterStop | Errand::Bootstrap);
        let is_for_error =
            (outlives_error || seen.around.has_letters) && !seen.paused && !seen.session.is_halted_by_user();
        self.by_user || is_for_error || !seen.is_held_by_user()
    }
}

impl Watcher {
    pub(super) fn owe(&mut self, errand: Errand, after: Duration, step: &Step<'_>) -> &mut Owed {
        self.run = RunState::Owed(Owed {
            errand,
            since: step.now,
            next_try: step.now + after,
            sends: 0,
            held: None,
            after_block: false,
            overdue: false,
            by_user: false,
            reported: false,
        });
        let RunState::Owed(owed) = &mut self.run else { unreachable!("it was just set") };
        owed
    }

    /// The user waits for the result, so the try is made now. A line that is owed anyway serves as well.
    pub(super) fn owe_for_user(&mut self, errand: Errand, step: &Step<'_>) {
        let is_replaced =
            |owed: &Errand| matches!(owed, Errand::Checkpoint | Errand::StopWaiting | Errand::Goal | Errand::Retry);
        let kept = self.owed().map(|owed| owed.errand).filter(|owed| !is_replaced(owed));
        let owed = self.owe(kept.unwrap_or(errand), Duration::ZERO, step);
        (owed.by_user, owed.reported) = (true, true);
    }

    /// A pause is the user's latest word, and overrules what they asked for before it.
    pub(crate) fn paused(&mut self) {
        self.requested = false;
        if let RunState::Owed(owed) = &mut self.run {
            owed.by_user = false;
        }
    }

    pub(super) fn withdraw(&mut self, errand: Errand, step: &Step<'_>) {
        if let Some(owed) = self.owed().filter(|owed| owed.errand == errand) {
            // The user's own prompt may have come first, or a Stop hook have sent the turn on.
            let is_busy = owed.held.as_ref().is_some_and(|held| held.cause == Cause::Busy);
            let is_in_turn = step.seen.session.turn == Turn::Running || (is_busy && step.seen.workers.is_empty());
            self.run = if is_in_turn { RunState::Working } else { RunState::Idle };
            self.outage.is_some().then(|| self.await_retry(step));
        } else if let RunState::Owed(owed) = &mut self.run {
            // No command waits to say what becomes of this line.
            owed.reported = false;
        }
    }

    /// A prompt is not yet a turn: another hook can block it, and the user can take it back.
    pub(super) fn prompt_seen(&mut self, kind: PromptKind, step: &mut Step<'_>) {
        match kind {
            PromptKind::Errand(Errand::NextTask) => step.tell_model(Message::NextTask),
            PromptKind::Errand(Errand::Rework) => step.tell_model(Message::Rework),
            PromptKind::Errand(Errand::ReadHandoff) if step.seen.session.has_unread_handoff() => {
                self.nudges = self.nudges.saturating_add(1);
                step.tell_model(Message::ReadHandoff);
            }
            PromptKind::Errand(Errand::CarryOn) => {
                if let Some(why) = self.take_cancellation() {
                    self.note_told(why, step);
                }
            }
            PromptKind::Errand(
                Errand::Retry
                | Errand::Resume
                | Errand::AfterEmptyReply
                | Errand::AfterQuota
                | Errand::AfterStop
                | Errand::Reply,
            ) => {
                self.restarts += 1;
                step.effects
                    .extend(step.seen.session.has_unread_handoff().then_some(Effect::TellModel(Message::ReadHandoff)));
                self.deliver_cancellation(step);
            }
            // It is sent again after an ask that could not be made.
            PromptKind::Errand(Errand::Checkpoint | Errand::StopWaiting)
                if !matches!(self.reset, ResetState::Due(_)) =>
            {
                self.deliver_cancellation(step)
            }
            PromptKind::Other if step.seen.session.has_unread_handoff() && step.seen.session.counts.user_inputs > 0 => {
                step.tell_model(Message::ReadHandoff);
                self.deliver_cancellation(step);
            }
            PromptKind::Other => self.deliver_cancellation(step),
            _ => {}
        }
        let RunState::Owed(owed) = &mut self.run else { return self.run = RunState::Working };
        // Whoever sees it may think that all is well now.
        (owed.next_try, owed.held, owed.reported) = (owed.next_try.max(step.now + TURN_GRACE), None, false);
    }

    /// A tool boundary or a Stop proves a turn, and so settles what was owed.
    pub(super) fn turn_seen(&mut self, continues_block: bool, step: &mut Step<'_>) {
        (self.run, self.idle_since, self.outage, self.life) = (RunState::Working, None, None, None);
        self.forget_what_was_heard(continues_block, step);
        self.deliver_cancellation(step);
    }

    pub(super) fn turn_cut_short(&mut self, need: Need, step: &Step<'_>) {
        self.forget_what_was_heard(false, step);
        self.requested &= need != Need::Interrupted;
        self.run = RunState::NeedsUser(need);
    }

    pub(super) fn count_stop(&mut self, continues_block: bool) {
        self.keep_going.in_a_row = if continues_block { self.keep_going.in_a_row.saturating_add(1) } else { 1 };
    }

    pub(super) fn run_after(declared: Status) -> RunState {
        if declared == Status::Waiting { RunState::NeedsUser(Need::Answer) } else { RunState::Idle }
    }

    /// The agent's `done` or `waiting`, while that is still its last word.
    pub(crate) fn declared(&self, session: &Session) -> Option<Status> {
        match &self.reset {
            ResetState::Resting(status, then) => (!has_moved_on(then, &session.counts)).then_some(*status),
            // The only input so far is the bootstrap, and lines of ours.
            _ if session.counts.user_inputs == 0
                && session.counts.other_inputs <= 1 + u64::from(self.nudges) + self.restarts =>
            {
                session.successor.as_ref()?.declared
            }
            _ => None,
        }
    }

    pub(super) fn wants_nudge(&self, seen: &Seen<'_>) -> bool {
        seen.session.has_unread_handoff() && self.nudges < MAX_NUDGES && !seen.session.halted
    }

    /// Whether only its Stop hook would tell it to read its handoff.
    pub(super) fn awaits_nudge(&self, seen: &Seen<'_>) -> bool {
        let is_in_hand = matches!(self.reset, ResetState::Resetting(_) | ResetState::Retired(_));
        let is_left_alone = self.run == RunState::Working || (self.run == RunState::Idle && !is_in_hand);
        is_left_alone && seen.session.has_unread_handoff() && !seen.session.halted
    }

    /// What becomes of the agent at a Stop, once the ask has had its say.
    pub(super) fn conclude_stop(&mut self, step: &mut Step<'_>) {
        let (seen, session) = (step.seen, step.seen.session);
        if step.has_told_model() || self.run != RunState::Working {
            return;
        }
        self.run = RunState::Idle;
        match self.reset {
            ResetState::Asked(_) | ResetState::Draining { .. } | ResetState::Resetting(_) => {}
            _ if self.wants_nudge(seen) => {
                self.nudges += 1;
                step.tell_model(Message::ReadHandoff);
                self.owe(Errand::ReadHandoff, TURN_GRACE, step);
            }
            _ if session.has_unread_handoff() => self.report_unread_handoff(step),
            // The queued input that made the checkpoint stale can still be taken back.
            ResetState::Due(AskReason::CheckpointOutdated) => _ = self.owe(Errand::CarryOn, TURN_GRACE, step),
            ResetState::Due(_) => {}
            _ if session.awaited_bootstrap().is_some() => {}
            _ => {
                let declared = self.declared(session);
                self.run = declared.map_or(RunState::Idle, Self::run_after);
                let is_sent_on = declared != Some(Status::Waiting) && self.send_on_to_tasks(step);
                // A goal acts only when a turn ends, and cannot be set in the middle of one. So it is set at the
                // first Stop that is left alone, which is when it would first matter.
                let goal_due =
                    session.successor.as_ref().is_some_and(|successor| successor.goal_due && successor.submitted);
                if goal_due && !is_sent_on && declared.is_none() {
                    self.owe(Errand::Goal, Duration::ZERO, step);
                } else if !is_sent_on && declared.is_none() {
                    self.follow_empty_reply(step);
                }
            }
        }
    }

    fn report_unread_handoff(&mut self, step: &mut Step<'_>) {
        step.emit(Effect::WarnOnce(format!(
            "session {} has not read its handoff, though it was told to.",
            self.session
        )));
        self.run = RunState::NeedsUser(Need::HandoffUnread);
    }

    /// Returns whether `keep_going` has decided what becomes of the agent.
    fn send_on_to_tasks(&mut self, step: &mut Step<'_>) -> bool {
        let (seen, session) = (step.seen, step.seen.session);
        let yields = seen.is_held_by_user()
            || seen.around.has_letters
            || session.has_undelivered_input()
            || session.is_planning();
        let Some(finished) = seen.around.finished_tasks.filter(|_| !yields && seen.workers.is_empty()) else {
            return false;
        };
        let progress = &mut self.keep_going;
        progress.stops_without_progress = if finished > progress.finished || seen.around.reviewed.is_some() {
            1
        } else {
            progress.stops_without_progress.saturating_add(1)
        };
        progress.finished = finished;
        if progress.stops_without_progress == MAX_STOPS_WITHOUT_PROGRESS + 1 {
            let why =
                format!("no task was finished in {MAX_STOPS_WITHOUT_PROGRESS} tries, so the agent is left to rest");
            step.effects.extend([Effect::TellUser(format!("{why}.")), Effect::Notify(why)]);
        }
        if progress.stops_without_progress > MAX_STOPS_WITHOUT_PROGRESS {
            self.run = RunState::NeedsUser(Need::NoProgress);
        } else if self.force_for_next_task(step) {
        } else if self.keep_going.in_a_row > MAX_BLOCKS_FOR_TASKS {
            self.owe(Errand::NextTask, Duration::ZERO, step);
        } else {
            step.tell_model(Message::NextTask);
            self.run = RunState::Working;
        }
        true
    }

    /// A session that was cleared is owed its bootstrap once its request has ended without it.
    pub(super) fn owe_missing_bootstrap(&mut self, step: &mut Step<'_>) {
        if step.seen.session.awaited_bootstrap().is_none() || !matches!(self.run, RunState::Idle | RunState::Working) {
            return;
        }
        match step.seen.around.request.as_ref().map(|found| found.as_ref().map(|receipt| &receipt.end)) {
            None | Some(Ok(None)) => {}
            // An Esc that came during the clear is on the old session's record.
            Some(Ok(Some(end))) if end.reason.cause == Cause::Interrupted => {
                self.run = RunState::NeedsUser(Need::Interrupted)
            }
            Some(_) => _ = self.owe(Errand::Bootstrap, TURN_GRACE, step),
        }
    }

    pub(super) fn recover(&mut self, step: &mut Step<'_>) {
        if step.seen.session.awaited_bootstrap().is_some() {
            self.owe_for_user(Errand::Bootstrap, step);
        } else if step.seen.session.has_unread_handoff() {
            self.owe_for_user(Errand::ReadHandoff, step);
        }
    }

    pub(super) fn send_if_due(&mut self, step: &mut Step<'_>) {
        let (seen, session) = (step.seen, step.seen.session);
        // The result of an earlier try can come after the next error.
        let retry_at = self.retry_at().unwrap_or_default();
        let RunState::Owed(owed) = &mut self.run else { return };
        owed.next_try = owed.next_try.max(retry_at);
        owed.overdue = step.now.since(owed.since) >= step.policy.long_silence() && session.tools.is_empty();
        let is_moot = match owed.errand {
            Errand::Bootstrap => session.awaited_bootstrap().is_none() && !session.has_unread_handoff(),
            Errand::ReadHandoff => !session.has_unread_handoff(),
            // Without Claude Code's own word, the block must be taken to have worked.
            _ => owed.after_block && seen.around.activity.is_none(),
        };
        if is_moot {
            self.run = RunState::Working;
        } else if owed.errand == Errand::Reply && !seen.around.has_letters {
            // Its prompt has come, and the turn has still to show.
            match seen.around.activity {
                None => self.run = RunState::Working,
                _ if step.now < owed.next_try => {}
                Some(Activity::Busy | Activity::Waiting) if !owed.overdue || seen.workers.is_empty() => {
                    owed.next_try = step.now + ARRIVAL_WAIT
                }
                _ => self.need_restart("your reply has started no turn, so a hook may have blocked it".into(), step),
            }
        } else if step.now < owed.next_try || !owed.may_go_out(seen) {
        } else if owed.errand == Errand::Bootstrap && session.has_unread_handoff() {
            // The bootstrap has arrived, and goes only once. If its turn never comes, a nudge starts one.
            self.owe(Errand::ReadHandoff, TURN_GRACE, step);
        } else if owed.errand == Errand::ReadHandoff && self.nudges > MAX_NUDGES && !owed.by_user {
            self.report_unread_handoff(step);
        } else if owed.sends >= MAX_SENDS && (owed.overdue || seen.around.activity != Some(Activity::Busy)) {
            self.need_restart(format!("{MAX_SENDS} lines were sent to it, and none started a turn"), step);
        } else {
            // If the sender dies, its line gets the same time to arrive.
            owed.next_try = step.now + ARRIVAL_WAIT;
            step.effects.extend((owed.sends < MAX_SENDS).then_some(Effect::Send(owed.errand)));
        }
    }

    pub(super) fn sent(&mut self, errand: Errand, result: SendResult, step: &mut Step<'_>) {
        let RunState::Owed(owed) = &mut self.run else { return };
        match result {
            _ if owed.errand != errand => {}
            _ if errand == Errand::Goal => self.run = RunState::Idle,
            SendResult::Sent => {
                (owed.sends, owed.held, owed.after_block, owed.reported) = (owed.sends + 1, None, false, false)
            }
            SendResult::Held(reason) if reason.cause == Cause::Interrupted && step.seen.session.is_halted_by_user() => {
                (self.run, self.outage) = (RunState::NeedsUser(Need::Interrupted), None);
            }
            // The user has set it to work again since, as by a `!command`, and may think that it runs.
            SendResult::Held(reason) if reason.cause == Cause::Interrupted => {
                self.need_restart("Claude Code takes no line from us after Esc".into(), step);
            }
            SendResult::Held(reason) if reason.cause == Cause::Altered => self.need_restart(reason.detail, step),
            SendResult::Held(reason) => {
                let waited = step.now.since(owed.since);
                owed.next_try = step.now + (waited / 8).clamp(Duration::from_millis(100), Duration::from_secs(2));
                // A tool's dialog is the agent at work, and has a notice of its own.
                let is_at_work = reason.cause == Cause::Dialog && !step.seen.session.tools.is_empty();
                if (reason.cause != Cause::Busy || owed.overdue)
                    && !is_at_work
                    && waited >= REPORT_AFTER
                    && !std::mem::replace(&mut owed.reported, true)
                {
                    step.emit(Effect::Notify(format!(
                        "the agent is stopped, and goes on once the way is clear: {reason}"
                    )));
                }
                owed.held = Some(reason);
            }
        }
    }

    pub(super) fn need_restart(&mut self, why: String, step: &mut Step<'_>) {
        step.emit(Effect::Notify(format!("the agent is stopped, and needs a prompt from you: {why}")));
        (self.run, self.outage) = (RunState::NeedsUser(Need::Restart(why)), None);
    }
}
