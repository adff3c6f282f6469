//! The Watcher's rules for asking: when, how often, and what an answer leads to.

use std::time::Duration;

use super::backing_off::grown;
use super::signals::{Batch, Effect, Message, NotScheduled, Occasion, PromptKind, Reach, Seen, Step};
use super::state::{Errand, Need, ResetState, RunState, Watcher};
use crate::checkpoint::Status;
use crate::limit::Tokens;
use crate::seat::{AskReason, OpenAsk};
use crate::{Activity, Counts, Sender, Turn, text};

/// After this many repeats of an ask, the growth between them doubles.
pub(super) const QUICK_REPEATS: u8 = 2;
pub(super) const IGNORES_ASKS: &str = "the agent works on, and ignores the asks for a checkpoint";
const MAX_REJECTIONS: u8 = 3;
const MAX_FAILED_WRITES: u8 = 3;
/// Claude Code calls itself idle for a moment between turns. After this long, it is.
const REALLY_IDLE: Duration = Duration::from_secs(2);

/// How long the last agent's report gets to start a turn. One that was stopped sends none.
const REPORT_WAIT: Duration = Duration::from_secs(10);

/// How long a prompt, a blocked Stop or somebody else's bootstrap gets to show as a turn.
pub(super) const TURN_GRACE: Duration = Duration::from_secs(3);

/// Whether input or work has come since the session had these counts.
pub(super) fn has_moved_on(then: &Counts, now: &Counts) -> bool {
    (now.user_inputs, now.other_inputs, now.work) != (then.user_inputs, then.other_inputs, then.work)
}

impl Watcher {
    /// The user wants a reset. Returns whether the ask is now due.
    pub(super) fn request(&mut self, step: &mut Step<'_>) -> bool {
        let refusal = match &self.reset {
            ResetState::Resetting(id) => format!("request {id} for this session is still running"),
            ResetState::Barred { request, .. } if self.may_have_clear_queued(step.seen) => {
                format!("the clear of request {request} may be waiting for this turn to end")
            }
            _ if step.seen.session.is_planning() => {
                "the session is in plan mode, where it cannot write a checkpoint".into()
            }
            _ => {
                self.lift_bar(step);
                (self.reset, self.requested, self.pending_notice) = (ResetState::Due(AskReason::Requested), true, None);
                return true;
            }
        };
        step.emit(Effect::TellUser(format!("no reset, because {refusal}.")));
        step.tell_model(Message::CarryOn(refusal));
        false
    }

    pub(super) fn ask_at_prompt(&mut self, sender: Sender, kind: PromptKind, step: &mut Step<'_>) {
        let asks = match kind {
            PromptKind::Handoff => self.request(step),
            // The error may have come before the ask was heard, or between the checkpoint and its Stop.
            PromptKind::Errand(Errand::Retry) => {
                if let ResetState::Asked(ask) = &self.reset {
                    self.reset = ResetState::Due(ask.because);
                }
                true
            }
            PromptKind::Errand(errand) => matches!(errand, Errand::Checkpoint | Errand::StopWaiting),
            PromptKind::Other => false,
        };
        if asks && self.cancel_if_held(step) {
            return;
        }
        match self.reset {
            ResetState::Due(because) if asks => self.prepare_ask(because, step),
            // Also at the last report, or the agent would start another before it is asked.
            ResetState::Draining { .. } if sender == Sender::Machine && !step.seen.forbids_asking() => {
                step.tell_model(Message::StartNothing);
            }
            _ => {}
        }
    }

    pub(super) fn ask_at_boundary(&mut self, batch: Batch, step: &mut Step<'_>) {
        let seen = step.seen;
        if let ResetState::Asked(ask) | ResetState::Draining { ask, .. } = &mut self.reset {
            ask.note_inbox(
                seen.around.inbox,
                seen.session.progress(),
                Some((batch.delivered, batch.several_with_work)),
            );
            if let Some(result) = batch.write_result.filter(|_| !ask.is_written()) {
                (ask.failed_writes, ask.write_error) = (ask.failed_writes + 1, Some(result));
            }
            if ask.failed_writes >= MAX_FAILED_WRITES {
                return self.give_up_on_write(step);
            }
        }
        if self.cancel_if_held(step) || self.force_at_hard_limit(step) || self.drain(step) {
            return;
        }
        let is_alone = seen.workers.is_empty() && !seen.session.has_undelivered_input();
        match &mut self.reset {
            ResetState::Asked(ask) if seen.around.may_end_turn && is_alone && ask.is_fresh(seen.session.progress()) => {
                step.emit(Effect::Examine)
            }
            ResetState::Asked(ask) | ResetState::Draining { ask, .. }
                if !ask.is_written_at(seen.session.progress())
                    && seen.tokens() >= grown(ask.tokens, ask.repeats.saturating_sub(QUICK_REPEATS - 1), seen) =>
            {
                (ask.tokens, ask.repeats) = (seen.tokens(), ask.repeats.saturating_add(1));
                if ask.repeats == QUICK_REPEATS {
                    step.emit(Effect::Notify(format!("{IGNORES_ASKS}, at {}", seen.tokens().brief())));
                }
                let because = if ask.is_written() { AskReason::CheckpointOutdated } else { ask.because };
                step.tell_model(Message::Ask { because, carried_workers: self.carried_workers(seen) });
            }
            ResetState::Draining { .. } if batch.started_worker => step.tell_model(Message::StartNothing),
            _ => self.ask_if_due(step),
        }
    }

    pub(super) fn ask_at_stop(&mut self, step: &mut Step<'_>) {
        let (seen, session) = (step.seen, step.seen.session);
        let wants_nudge = self.wants_nudge(seen);

        if self.cancel_if_held(step) || self.drain(step) {
            return;
        }
        match &mut self.reset {
            ResetState::Draining { ask, .. } => {
                if ask.forget_checkpoint() {
                    ask.because = AskReason::CheckpointOutdated;
                    step.emit(Effect::DropCheckpoint);
                }
                let running = text::sanitize_line(&seen.workers.join(", "));
                step.emit(Effect::TellUser(format!("the reset waits for {running} to report.")));
            }
            ResetState::Asked(ask) if ask.is_written() && session.has_undelivered_input() => {
                self.reset = ResetState::Due(AskReason::CheckpointOutdated);
                self.prepare_ask(AskReason::CheckpointOutdated, step);
            }
            ResetState::Asked(ask) if ask.is_written() => step.emit(Effect::Examine),
            ResetState::Asked(ask) if ask.write_error.is_some() => self.give_up_on_write(step),
            ResetState::Asked(ask) if !ask.reminded && !session.is_planning() => {
                ask.reminded = true;
                step.tell_model(Message::Reminder);
            }
            ResetState::Asked(_) => self.give_up_unanswered(step),
            // The agent was just told something else, or still has its handoff to read.
            _ if step.has_told_model() || wants_nudge => {}
            _ => self.ask_if_due(step),
        }
    }

    /// Asks if the state calls for it at this tool boundary or Stop.
    fn ask_if_due(&mut self, step: &mut Step<'_>) {
        let seen = step.seen;
        let is_over = seen.around.is_over && step.policy.watches_limit && !seen.forbids_asking();
        let has_grown = |until: &Option<Tokens>| until.is_some_and(|until| seen.tokens() >= until);
        let because = match &self.reset {
            _ if seen.session.is_planning() || self.may_have_clear_queued(seen) => return,
            ResetState::Due(because) => *because,
            // The context has shrunk, so the size that was waited for means nothing now.
            ResetState::Backoff { until: Some(_), .. } if seen.tokens() < seen.limit => {
                return self.reset = ResetState::Watching;
            }
            // Left under a `rearm = false` that has since been removed.
            ResetState::Backoff { until: None, trouble } if step.policy.rearm => {
                return self.back_off(trouble.clone(), step);
            }
            ResetState::Watching if is_over => AskReason::Limit,
            ResetState::Resting(_, then) if is_over && has_moved_on(then, &seen.session.counts) => AskReason::Limit,
            ResetState::Backoff { until, .. } | ResetState::Barred { until, .. } if is_over && has_grown(until) => {
                AskReason::Limit
            }
            _ => return,
        };
        self.lift_bar(step);
        self.prepare_ask(because, step);
    }

    /// Once more, in case that could not be written when it was found out.
    pub(super) fn release_claim(&self, step: &mut Step<'_>) {
        step.effects.extend(self.never_cleared.clone().map(Effect::ReleaseClaim));
    }

    fn prepare_ask(&self, because: AskReason, step: &mut Step<'_>) {
        self.release_claim(step);
        step.emit(Effect::PrepareAsk(because));
    }

    pub(super) fn prepared(&mut self, because: AskReason, result: Result<Reach, String>, step: &mut Step<'_>) {
        let seen = step.seen;
        if matches!(self.reset, ResetState::Resetting(_)) {
            return;
        }
        let expects_reset = self.was_asked || self.pending_cancellation.take().is_some();
        match result {
            Err(why) => {
                let warning = format!("no reset, because {why}");
                step.emit(if self.requested { Effect::TellUser(warning) } else { Effect::WarnOnce(warning) });
                // Nothing was asked of the agent, so trying again costs it nothing, whatever `rearm` says.
                let until = Some(grown(seen.tokens(), 0, seen));
                let why = why.trim_end_matches(['.', ' ']).to_owned();
                if expects_reset || seen.at(Occasion::Prompt) {
                    self.carry_on(why.clone(), step);
                }
                // Another hook can block this prompt.
                if self.was_asked && seen.at(Occasion::Prompt) && self.owed().is_none() {
                    self.owe(Errand::CarryOn, TURN_GRACE, step).after_block = true;
                }
                self.leave_ask(ResetState::Backoff { until, trouble: Some(why) });
            }
            // Queued input gets its own turn first. Only the backend knows that it is really there.
            Ok(reach) if reach.has_queued_input && seen.at(Occasion::Stop) => {
                self.reset = ResetState::Due(if expects_reset { AskReason::CheckpointOutdated } else { because });
                self.was_asked = expects_reset;
            }
            Ok(reach) => {
                let after_stop = seen.at(Occasion::Stop) && !expects_reset;
                step.effects.extend(after_stop.then_some(Effect::KeepReply));
                let is_at_rest = after_stop
                    && self.sent_back_at.is_none_or(|then| has_moved_on(&then, &seen.session.counts))
                    && seen.workers.is_empty()
                    && seen.around.finished_tasks.is_none()
                    && !seen.around.is_reply_empty;
                self.was_at_rest = is_at_rest.then_some(seen.session.counts);
                let ask = OpenAsk {
                    after_stop,
                    in_process: reach.in_process,
                    ..OpenAsk::new(because, seen.tokens(), seen.session.progress())
                };
                (self.reset, self.was_asked, self.pending_cancellation, self.idle_since) =
                    (ResetState::Asked(ask), true, None, None);
                self.begin_draining(step);
                step.tell_model(Message::Ask { because, carried_workers: self.carried_workers(seen) });
            }
        }
    }

    pub(super) fn carried_workers(&self, seen: &Seen<'_>) -> Vec<String> {
        if self.carries_workers { seen.workers.clone() } else { Vec::new() }
    }

    fn begin_draining(&mut self, step: &Step<'_>) {
        let running = step.seen.workers.len();
        if let ResetState::Asked(ask) = &self.reset
            && running > 0
            && !self.carries_workers
        {
            let deadline = step.now + step.policy.drain_deadline;
            self.reset = ResetState::Draining { ask: ask.clone(), deadline, fewest: running };
        }
    }

    /// Moves in and out of `Draining`. Returns whether that has decided this step.
    fn drain(&mut self, step: &mut Step<'_>) -> bool {
        self.begin_draining(step);
        let ResetState::Draining { ask, deadline, fewest } = &mut self.reset else { return false };
        let (running, can_ask) = (step.seen.workers.len(), !step.seen.at(Occasion::Other));
        if running == 0 && can_ask {
            let (because, is_written) = (ask.because, ask.is_written());
            self.reset = ResetState::Asked(ask.clone());
            if !is_written {
                self.prepare_ask(because, step);
            }
            return !is_written;
        } else if running == 0 {
            (*fewest, *deadline) = (0, (*deadline).min(step.now + REPORT_WAIT));
        } else if running < *fewest {
            (*fewest, *deadline) = (running, step.now + step.policy.drain_deadline);
        }
        if step.now < *deadline {
            return false;
        }
        let names = text::sanitize_line(&step.seen.workers.join(", "));
        // A backend that types has only Claude Code's word that the turn is over, and running agents hide that word.
        if running > 0 && !(ask.in_process && step.policy.in_place) {
            self.give_up(format!("{names} did not report in time"), step);
            return true;
        }
        if running > 0 {
            step.emit(Effect::Notify(format!(
                "{names} did not report in time, and will be left running through the reset"
            )));
        }
        (self.reset, self.carries_workers) = (ResetState::Due(AskReason::CheckpointOutdated), true);
        if can_ask {
            self.prepare_ask(AskReason::CheckpointOutdated, step);
        } else {
            self.owe(Errand::StopWaiting, Duration::ZERO, step);
        }
        true
    }

    /// Whether the agent has stopped its work for an ask, and only its Stop hook would take things further.
    pub(crate) fn awaits_turn_end(&self) -> bool {
        match self.reset {
            ResetState::Asked(_) => true,
            ResetState::Due(_) => self.was_asked && self.owed().is_none(),
            _ => false,
        }
    }

    /// Whether something is left to a hook of the present turn, which may never come.
    pub(super) fn awaits_hook(&self, seen: &Seen<'_>) -> bool {
        self.awaits_turn_end() || self.awaits_nudge(seen) || self.awaits_hook_for_letters(seen)
    }

    /// The supervisor's look at an ask: a deadline can pass, and a Stop hook can fail, with no hook to notice.
    pub(super) fn check_on_ask(&mut self, step: &mut Step<'_>) {
        let is_idle = matches!(step.seen.around.activity, Some(Activity::Idle | Activity::Shell));
        let may_be_idle = !step.seen.workers.is_empty() && step.seen.session.tools.is_empty();
        match self.reset {
            _ if self.needs_user() || self.awaits_retry() => self.idle_since = None,
            ResetState::Draining { .. } => _ = self.drain(step),
            _ if self.awaits_hook(step.seen) && (is_idle || may_be_idle) => {
                let wait = if is_idle { REALLY_IDLE } else { step.policy.long_silence() };
                if step.now < *self.idle_since.get_or_insert(step.now) + wait {
                } else if self.awaits_turn_end() {
                    self.give_up("the turn ended, and its Stop hook took no checkpoint".into(), step);
                } else if self.awaits_nudge(step.seen) {
                    self.idle_since = None;
                    self.owe(Errand::ReadHandoff, Duration::ZERO, step);
                } else {
                    (self.run, self.idle_since) = (RunState::Idle, None);
                }
            }
            _ => self.idle_since = None,
        }
    }

    pub(super) fn examined(&mut self, result: Result<Status, Vec<String>>, step: &mut Step<'_>) {
        let (seen, session) = (step.seen, step.seen.session);
        let ResetState::Asked(ask) = &mut self.reset else { return };
        let stale = ask.staleness(session.progress());
        // With tasks left on the list, `done` is only about the last one.
        let has_tasks = seen.around.finished_tasks.is_some() && !seen.is_held_by_user();
        let is_final = |status: &Status| *status == Status::Waiting || (*status == Status::Done && !has_tasks);
        let declared = result.as_ref().ok().copied().filter(is_final);
        // A stale one would mark as finished what the agent had not seen, or has begun since.
        step.effects.extend((declared == Some(Status::Done) && stale.is_empty()).then_some(Effect::MarkDone));
        let faults: Vec<String> = result.err().into_iter().flatten().chain(stale).collect();
        match declared {
            Some(status) if !self.reset_deferred && !self.requested => self.rest(status, step),
            _ if faults.is_empty() => {
                step.emit(Effect::Schedule { declared, carried_workers: self.carried_workers(seen) })
            }
            _ if ask.rejections < MAX_REJECTIONS => {
                ask.rejections += 1;
                ask.forget_checkpoint();
                step.tell_model(Message::Rejection(faults));
            }
            _ => self.give_up(format!("the checkpoint was refused again ({})", faults.join("; ")), step),
        }
    }

    /// Puts the reset off, once, so that the user can read the agent's answer where it was given.
    fn rest(&mut self, status: Status, step: &mut Step<'_>) {
        self.leave_ask(ResetState::Resting(status, step.seen.session.counts));
        self.reset_deferred = true;
        if status == Status::Done {
            return step.emit(Effect::TellUser("the agent says that it is done, so nothing was cleared.".into()));
        }
        step.emit(Effect::TellUser("the agent is waiting for you, so nothing was cleared.".into()));
        self.run = RunState::NeedsUser(Need::Answer);
    }

    pub(super) fn not_scheduled(&mut self, why: NotScheduled, step: &mut Step<'_>) {
        match why {
            NotScheduled::NoProgress(why) => self.stop_for_lack_of_progress(why, step),
            NotScheduled::Failed(why) if step.seen.session.turn == Turn::Failed => {
                step.emit(Effect::WarnOnce(format!("the API refuses this session, and nothing was cleared: {why}")));
            }
            NotScheduled::InputQueued => self.reset = ResetState::Due(AskReason::CheckpointOutdated),
            NotScheduled::Failed(why) => self.give_up(why, step),
        }
    }

    pub(super) fn compacted(&mut self, step: &mut Step<'_>) {
        (self.reset_deferred, self.backoffs, self.repeated_asks, self.next_force) = (false, 0, 0, Tokens(0));
        match &mut self.reset {
            ResetState::Resetting(_) => {}
            ResetState::Barred { until, .. } => *until = Some(Tokens(0)),
            // The summary may have lost the ask.
            ResetState::Asked(_) | ResetState::Draining { .. } | ResetState::Due(_) if self.requested => {
                self.reset = ResetState::Due(AskReason::Requested);
            }
            // Or it has kept it, and the agent would stop for a reset that nobody waits for.
            _ if self.was_asked => {
                step.tell_model(Message::CarryOn("the session was compacted instead".into()));
                self.leave_ask(ResetState::Watching);
            }
            _ => self.leave_ask(ResetState::Watching),
        }
    }
}
