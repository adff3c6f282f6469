//! One hook event: it is folded into the seat's record, and becomes an input of the Watcher.

use std::time::Duration;

use super::call::{Heard, Hook, HookKind, Prompt, Reply};
use super::driver::{Driver, Role, rebuilt};
use super::storage::{RequestFiles, Seats, Storage};
use super::tasks::names_task_list;
use super::world::{CheckpointAt, Original, World};
use crate::chain::{Event, Happening, SaidKind, SessionEvent};
use crate::checkpoint::Status;
use crate::error::{Error, Result};
use crate::limit::LimitSetting;
use crate::notice::Notice;
use crate::place::SeatId;
use crate::reset::{self, Receipt, Shells, Stage, StopRecord, Verdict};
use crate::seat::{Fact, Report, Seat, Start, Threshold};
use crate::watcher::{Batch, Errand, Input, Message, Occasion, PromptKind, ResetState, Review};
use crate::{Sender, clock, text, texts};

/// A request that runs looks at least every 125 ms, unless it is in a backend call.
const VERDICT_WAIT: Duration = Duration::from_secs(6);
const MAX_LAST_WORDS: usize = 1200;
/// The status line does not run during a few fast steps.
const STEPS_WITHOUT_COST: u64 = 6;

/// A fault of ours is shown to the user, and neither blocks the agent nor leaves it stopped.
pub(super) fn answer(world: &impl World, id: SeatId, hook: &Hook<'_>) -> Result<Reply> {
    let (store, is_stop) = (world.store(), hook.kind == HookKind::Stop && hook.place.interactive);
    let has_checkpoint = is_stop && store.inbox_stamp(&hook.session).is_some();
    let is_fork = hook.kind == HookKind::Start(Start::Fork) && hook.place.interactive;
    let original = is_fork.then(|| world.original_of(&hook.session, id, hook.place)).flatten();

    let (mut reply, fault, is_record_lost) = match open(world, id, hook) {
        Err(error @ Error::EarlierFormat(_)) => return Err(error),
        Err(error) => (Reply::default(), Some(error), false),
        Ok(None) => return Ok(Reply::default()),
        Ok(Some((mut driver, is_afresh))) => {
            let is_record_lost = is_afresh && has_checkpoint;
            let fault = driver.hear(hook, is_afresh, original, is_record_lost).err();
            (Reply { seat: Some(driver.seat), ..driver.reply }, fault, is_record_lost)
        }
    };
    if let Some(error) = &fault {
        // On a tool call it has been told once already, if it can be.
        reply.to_user.extend((hook.kind != HookKind::Tool).then(|| error.in_full()));
        // Nothing would take the checkpoint of an ask that is not on record.
        let is_on_record = || store.seat(id).is_ok_and(|stored| stored.watcher.open_ask().is_some());
        reply.to_model.retain(|message| !matches!(message, Message::Ask { .. }) || is_on_record());
    }
    let fault = fault.map(|error| error.to_string()).or(is_record_lost.then(|| "the session's record has gone".into()));
    if let Some(why) = fault.filter(|_| is_stop && reply.end_turn.is_none()) {
        // A block that is not on record could be repeated for ever.
        reply.to_model.clear();
        if has_checkpoint && (store.empty_inbox(&hook.session).is_ok() || !hook.continues_block) {
            reply.to_model.push(Message::CarryOn("ctxswitch cannot use its own records".into()));
            let seat = Seat::new(id, hook.place.clone(), hook.session.clone(), world.now());
            world.announce(&Notice::stall(&seat, format!("nothing was cleared: {why}")));
        }
    }
    Ok(reply)
}

/// Also returns whether the record had to be begun afresh. `None` if this event is not for the record.
fn open<'w, W: World>(world: &'w W, id: SeatId, hook: &Hook<'_>) -> Result<Option<(Driver<'w, W>, bool)>> {
    let (lock, stored) = world.store().lock_seat(id)?;
    // Under `run`, the installed hooks may have come first, and taken it for a plain `claude -p`.
    let stored = stored.ok().flatten().filter(|seat| seat.place.interactive || !hook.place.is_headless_run());
    let has_past =
        hook.place.interactive && !matches!(hook.kind, HookKind::Start(Start::Startup | Start::Resume | Start::Fork));
    let known = stored.clone().or_else(|| has_past.then(|| rebuilt(world.store(), id, world.now())).flatten());
    let is_afresh = known.is_none();
    let seat = known.unwrap_or_else(|| Seat::new(id, hook.place.clone(), hook.session.clone(), world.now()));
    // A headless run that is not told apart by its process must not speak for the seat.
    let is_anothers = hook.place.interactive != seat.place.interactive;
    // The user can have gone back to that session, and its SessionStart been killed.
    let has_come_back = || {
        matches!(hook.kind, HookKind::Prompt | HookKind::Tool)
            && world.registered(&seat).is_some_and(|entry| entry.session == hook.session)
    };
    let is_late = seat.has_left(&hook.session)
        && seat.session.id != hook.session
        && !(matches!(hook.kind, HookKind::Start(_)) || hook.is_workers || has_come_back());
    Ok((!is_anothers && !is_late).then(|| (Driver::new(world, Role::Hook, seat, stored, Some(lock)), is_afresh)))
}

impl<W: World> Driver<'_, W> {
    /// Nothing is asked at a Stop whose checkpoint belongs to a record that has been lost.
    fn hear(&mut self, hook: &Hook<'_>, is_afresh: bool, original: Option<Original>, is_lost: bool) -> Result<()> {
        let (id, now, interactive) = (self.seat.id, self.world.now(), hook.place.interactive);
        let start = if let HookKind::Start(start) = hook.kind { Some(start) } else { None };
        self.seat.place.clone_from(hook.place);
        self.seat.follow_wall_clock(now, self.world.uptime());
        let session = if hook.is_workers { self.seat.session.id.clone() } else { hook.session.clone() };
        let was_cleared = start.is_none() && interactive && self.adopt_unreported_clear(&session);
        let is_new_session = is_afresh || self.seat.session.id != session;
        (is_new_session || original.is_some()).then(|| self.arrive(session, start, original));
        (start.is_none() && hook.kind != HookKind::Prompt).then(|| self.note_unreported_bootstrap());
        let mut heard = (hook.read)(&self.seat);
        if let Fact::Input(sender) = &mut heard.report.fact {
            *sender = if self.is_own_line(&heard.prompt) { Sender::Own } else { *sender };
        }
        let (is_asked, had_dialog) = (self.seat.watcher.open_ask().is_some(), !self.seat.dialogs.is_empty());
        heard.batch.delivered = self.seat.session.delivered;
        self.seat.apply(&heard.report, now);
        self.note_dialogs(&heard);

        // Tool calls wake nobody, unless the Watcher sets a time or the supervisor has been killed.
        let is_news = match heard.report.fact {
            Fact::Started(_) | Fact::Input(_) | Fact::Stopped(_) | Fact::Failed(_) | Fact::Interrupted => true,
            Fact::Dialog | Fact::LimitWaitDropped => true,
            Fact::Instructions(_) => false,
            Fact::WorkerStopped if is_asked => true,
            _ => is_new_session || had_dialog == self.seat.dialogs.is_empty(),
        };
        // A spare has no work, and so no chain.
        self.must_wake |= interactive
            && (is_news || was_cleared || self.stored.is_none() && !is_afresh || self.store.has_lost_supervisor(id))
            && !(start.is_some() && self.world.is_spare(&self.seat));

        let is_shown = hook.kind != HookKind::Other && !hook.is_workers;
        let acted = if interactive && !is_lost { self.act(heard, hook) } else { Ok(()) };
        is_shown.then(|| self.tell_about_config());
        let fault = acted.as_ref().err().filter(|_| hook.kind == HookKind::Tool);
        let warned = fault.map_or(Ok(()), |error| self.warn_once(&error.in_full()));
        // What happened is recorded even if acting on it failed.
        let saved = self.release();
        (self.must_wake && self.woken.is_none()).then(|| self.wake_for_hook());
        if let Some(Err(error)) = self.woken.take() {
            self.tell_once(&format!("the supervisor could not start, so this session cannot be reset: {error}"));
        }
        saved.and(warned).and(acted)
    }

    fn act(&mut self, heard: Heard, hook: &Hook<'_>) -> Result<()> {
        let question = heard.question.as_ref().filter(|_| self.reply.dialog.is_some());
        question.iter().for_each(|question| self.keep(SessionEvent::DialogOpened(question.to_string())));
        if hook.is_workers {
            return self.act_for_worker(heard.report);
        }

        let taken_up = self.take_up_chain(&heard.report.fact);
        let answered = heard.answer.map_or(Ok(()), |(kind, text)| self.keep_said(kind, &text, self.seat.updated_at));
        let read = heard.reading.map_or(Ok(()), |reading| self.note_reading(reading));
        let read = read.and(self.note_preloaded(&heard.report.fact));
        let acted = match heard.report.fact {
            Fact::Started(start) => self.started(start),
            Fact::Input(sender) => self.prompted(sender, &heard.prompt),
            Fact::ToolBegan(_) => self.feed(Input::ToolBegan),
            Fact::BatchEnded(_) => self.at_boundary(heard.batch),
            Fact::Stopped(_) => self.stopped(heard.stop, hook.continues_block),
            Fact::Interrupted => self.feed(Input::Interrupted),
            Fact::LimitWaitDropped => self.feed(Input::LimitWaitDropped),
            Fact::Failed(failure) => {
                // The lock is kept: a record that had the error, and a Watcher that had not, would retry nothing.
                if self.settings.budget.needs_metering() {
                    self.seat.note_survey(&self.world.survey(&self.seat), self.world.now());
                    self.seat.session.note_spending(self.world.spending(&self.seat.session));
                }
                self.world.measure(&mut self.seat.session);
                self.happened(Happening::Error { text: format!("{}: {}", failure.kind, failure.message) });
                self.around.is_over = failure.outlook.is_cured_by_reset();
                self.look_at_budget();
                self.feed(Input::Failed(failure))
            }
            _ => Ok(()),
        };
        // Claude Code's menu for a usage limit needs no answer.
        if let Some((what, question)) = heard.waiting.filter(|_| !self.seat.may_show_limit_menu()) {
            self.world.announce(&Notice::waiting(&self.seat, what, question.as_deref()));
        }
        taken_up.and(answered).and(read).and(acted).and(self.update_handoff())
    }

    /// The agent may be waiting for its subagent, and then fires no hook at which the cost would be looked at.
    fn act_for_worker(&mut self, report: Report) -> Result<()> {
        let is_boundary = matches!(report.fact, Fact::BatchEnded(_));
        (is_boundary && self.settings.budget.needs_metering()).then(|| self.meter()).transpose()?;
        self.look_at_budget();
        match report.fact {
            Fact::ToolBegan(_) => self.feed(Input::WorkerToolBegan)?,
            Fact::BatchEnded(_) => self.feed(Input::WorkerBoundary)?,
            _ => {}
        }
        // No hook reports the end of a subagent that we have stopped.
        if self.reply.end_turn.is_some() {
            let (stopped, now) = (Report { fact: Fact::WorkerStopped, ..report }, self.world.now());
            self.change(|seat| seat.apply(&stopped, now))?;
        }
        Ok(())
    }

    /// For `history` and the report, so a failure stops nothing.
    pub(super) fn happened(&self, happening: Happening) {
        let _ = self.log_event(Event::Happened(happening));
    }

    /// Each notice is shown once a session, and goes to the sinks once a process.
    fn tell_about_config(&mut self) {
        for (notice, is_alarm) in self.world.config_notices() {
            if self.change(|seat| seat.is_new_notice(&format!("{} {notice}", seat.session.id))).unwrap_or(true) {
                self.tell_user(&notice);
            }
            // Nobody may be looking, and `claude -p` shows no message of a hook's.
            if is_alarm && self.change(|seat| seat.is_new_notice(&notice)).unwrap_or(false) {
                self.notify(&notice);
            }
        }
    }

    fn started(&mut self, start: Start) -> Result<()> {
        let nominations = self.world.nominate();
        self.change(|seat| seat.nominations = nominations)?;
        if self.settings.is_worker() {
            // A line that told of a setback may have gone with an earlier context, or with an earlier process.
            self.reply.to_model.extend([Message::WorkerBrief, Message::Rework]);
        }
        match start {
            Start::Clear => self.after_clear(),
            Start::Compact => {
                self.happened(Happening::Compaction);
                self.world.skip_transcript(&mut self.seat.session);
                self.feed(Input::Compacted).map(|()| self.reply.to_model.push(Message::AfterCompaction))
            }
            Start::Startup | Start::Resume | Start::Fork => self.after_resume().and_then(|()| self.survey()),
        }
    }

    fn prompted(&mut self, sender: Sender, prompt: &Prompt) -> Result<()> {
        self.note_bootstrap(sender, prompt);
        let is_users = sender != Sender::Own && !prompt.is_report;
        let kept = if is_users { self.keep_said(SaidKind::Prompt, &prompt.text, self.seat.updated_at) } else { Ok(()) };
        self.note_first_commit();
        (is_users && names_task_list(&prompt.text)).then(|| self.log_event(Event::ListNamed));
        let usual = if prompt.is_handoff { PromptKind::Handoff } else { PromptKind::Other };
        let kind = texts::errand_of(&prompt.unwrapped).map_or(usual, PromptKind::Errand);
        match kind {
            PromptKind::Errand(Errand::Retry | Errand::AfterEmptyReply) => self.happened(Happening::Retry),
            PromptKind::Errand(Errand::Resume) => self.happened(Happening::Restart { after_crash: true }),
            PromptKind::Errand(Errand::CarryOn) => self.happened(Happening::Restart { after_crash: false }),
            _ => {}
        }
        self.follow_plan(true)?;
        (self.around.occasion, self.around.is_report) = (Occasion::Prompt, prompt.is_report);
        self.look_at_budget();
        // What is open now is reviewed when it is ticked. The Stop reports a list that cannot be read.
        let _ = self.world.has_ticked_tasks(&self.seat);
        self.await_verdict()?;
        is_users.then(|| self.note_letter_arrived(prompt));
        // Like a prompt of the user's own, their `reply` or `resume` ends an Esc.
        let is_called = matches!(kind, PromptKind::Errand(Errand::Reply | Errand::AfterStop));
        self.change(|seat| seat.session.halted &= !(is_called && seat.watcher.owed().is_some()))?;
        self.feed(Input::Prompt(sender, kind))?;
        // A prompt that is queued can be taken back, and a handoff comes before anything else.
        let session = &self.seat.session;
        let carries_letters = match kind {
            PromptKind::Errand(errand) => errand == Errand::Reply || !session.has_unread_handoff(),
            _ => sender == Sender::User && !prompt.is_handoff,
        };
        (carries_letters && !session.has_undelivered_input()).then(|| self.pass_letters_on()).transpose()?;
        let is_answer = sender == Sender::User && is_users && !prompt.is_handoff;
        let kept = kept.and(if is_answer { self.take_up_kept_questions() } else { Ok(()) });
        kept.and(if sender == Sender::User { self.note_taken_over() } else { Ok(()) })
    }

    /// The commits after this one are the chain's.
    fn note_first_commit(&self) {
        let counts = self.seat.session.counts;
        if counts.user_inputs + counts.other_inputs == 1 && self.chain().is_ok_and(|chain| chain.first_commit.is_none())
        {
            let _ = self.log_event(Event::FirstCommit(self.world.head_commit(&self.seat)));
        }
    }

    fn at_boundary(&mut self, batch: Batch) -> Result<()> {
        self.follow_plan(true)?;
        self.measure(Occasion::Boundary)?;
        self.look_at_budget();
        self.await_verdict()?;
        self.around.may_end_turn = batch.has_answered_write && self.may_end_turn_here();
        self.feed(Input::Boundary(batch))?;
        if self.seat.session.has_unread_handoff() { Ok(()) } else { self.pass_letters_on() }
    }

    /// Whether a checkpoint can be dealt with at this tool boundary. No Stop would follow, so what only a Stop says must be
    /// known without it: hooks have followed every agent, and the transcript names the shells.
    fn may_end_turn_here(&self) -> bool {
        let (seat, inbox) = (&self.seat, CheckpointAt::Inbox(&self.seat.session.id));
        seat.is_background_known
            && seat.schedules.is_empty()
            && self.settings.reset.background_shells == Shells::Carry
            && self.world.transcript_length(&seat.session) > Some(0)
            // After `done` or `waiting`, the agent has still to answer the user.
            && self.world.read_checkpoint(inbox).ok().is_none_or(|it| it.status == Status::Continue)
    }

    fn stopped(&mut self, stop: StopRecord, continues_block: bool) -> Result<()> {
        // A call can be the answer, and a schedule wakes the agent anyway.
        self.around.is_reply_empty = stop.last_reply.as_ref().is_none_or(|reply| reply.trim().is_empty())
            && !self.seat.session.has_answered_by_tool
            && self.seat.schedules.is_empty();
        self.stop = Some(stop);
        let last_reply = self.stop_record().and_then(|stop| stop.last_reply);
        self.keep(SessionEvent::AgentSaid(last_reply.map(|words| text::abridge(&words, MAX_LAST_WORDS))));
        if self.end_awaited_turn() {
            return Ok(());
        }
        self.follow_plan(false)?;
        self.measure(Occasion::Stop)?;
        self.around.finished_tasks = self.review_tasks().unwrap_or_else(|error| {
            self.tell_user(error.to_string());
            None
        });
        // The last reply of a headless run is its result, and no session follows that a reset could serve.
        let goes_on = self.around.finished_tasks.is_some() || !self.seat.workers.running().is_empty();
        self.around.is_over &= goes_on || !self.seat.place.is_headless_run();
        self.look_at_budget();
        self.await_verdict()?;
        self.feed(Input::Stop { continues_block })
    }

    /// Brings the size of the context, and what it is compared with, up to date.
    fn measure(&mut self, occasion: Occasion) -> Result<()> {
        let (world, limit, budget) = (self.world, self.settings.limit, self.settings.budget);
        let needs_survey = self.change(|seat| {
            world.measure(&mut seat.session);
            seat.note_step()
        })?;
        if budget.needs_metering() {
            self.meter()?;
        } else if needs_survey {
            self.survey()?;
        }
        let hard = self.settings.hard_limit.map(|hard| Threshold { at: LimitSetting::Set(hard), ..limit });
        let is_over = |seat: &mut Seat, at: Threshold| seat.is_over(&at, |session| world.baseline(session));
        (self.around.is_over, self.around.is_over_hard) =
            self.change(|seat| (is_over(seat, limit), hard.is_some_and(|hard| is_over(seat, hard))))?;
        self.around.occasion = occasion;

        let session = &self.seat.session;
        let is_cost_unknown = session.cost_usd.is_none_or(|usd| usd <= 0.0);
        let should_know = session.counts.work + session.counts.stops >= STEPS_WITHOUT_COST;
        if budget.quota.is_some() && should_know && self.seat.quota.is_empty() {
            self.tell_once(
                "`budget.quota` does not hold here. It needs a subscription, and the mod or our status line.",
            );
        }
        if budget.limits_cost() && is_cost_unknown && should_know {
            self.warn_once(
                "`budget.usd` does not hold here, because the cost is not known. Use `budget.time` or `budget.resets`.",
            )?;
        }
        let warning = self.seat.warning_about_limit(limit.at).filter(|_| !self.seat.place.flags.manual);
        warning.map_or(Ok(()), |warning| self.warn_once(&Error::from(warning).in_full()))
    }

    fn survey(&mut self) -> Result<()> {
        self.release()?;
        let (survey, now) = (self.world.survey(&self.seat), self.world.now());
        self.change(|seat| seat.note_survey(&survey, now))
    }

    /// Brings what a budget is compared with up to date.
    fn meter(&mut self) -> Result<()> {
        let world = self.world;
        self.survey()?;
        self.change(|seat| seat.session.note_spending(world.spending(&seat.session)))
    }

    pub(super) fn look_at_budget(&mut self) {
        let (session, around) = (&self.seat.session, &mut self.around);
        let starts_afresh =
            self.settings.fresh_tasks && around.reviewed == Some(Review::Closed) && around.finished_tasks.is_some();
        let is_due = (around.is_over || around.is_over_hard || starts_afresh) && !self.seat.paused;
        let next_reset = is_due.then_some(session.resets() + 1);
        around.budget_reached =
            self.settings.budget.reached(session.chain_tally(), next_reset, &self.seat.quota, self.world.now());
    }

    /// If this very event dooms a running request, the supervisor is about to say so, and its word is what counts.
    fn await_verdict(&mut self) -> Result<()> {
        let ResetState::Resetting(id) = self.seat.watcher.reset_state().clone() else { return Ok(()) };
        let receipt = self.own_request(Some(&id)).and_then(|record| self.store.receipt_of(&record).ok());
        let Some(Receipt { request, end: None }) = receipt else { return Ok(()) };
        let verdict = reset::old_session(&request, &self.seat.telemetry(), self.world.now());
        if request.launch.is_none() && matches!(verdict, Err(Verdict::Refuse(_))) {
            self.release()?;
            let decided = |now: &Receipt| now.end.is_some() || now.request.progress.stage() >= Stage::ClearSent;
            clock::poll(self.world, VERDICT_WAIT, || self.store.receipt(&id).ok().filter(decided));
        }
        Ok(())
    }
}
