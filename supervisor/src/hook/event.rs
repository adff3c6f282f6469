//! From a hook event to the Watcher's input.

use std::time::Duration;

use ctxswitch_claude::event::{Event, Notification, Payload};
use ctxswitch_claude::process::Role;
use ctxswitch_claude::reply::Reply;
use ctxswitch_claude::tool::ToolCall;
use ctxswitch_claude::{commands, prompt, transcript};
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::notice::Notice;
use ctxswitch_core::place::{Place, SeatId};
use ctxswitch_core::reset::{self, Receipt, Stage, Verdict};
use ctxswitch_core::seat::{Fact, Outlook, Report, Seat, Start, ToolUse};
use ctxswitch_core::watcher::{Batch, Input, Occasion, PromptKind, ResetState, Surroundings};
use ctxswitch_core::{Sender, SessionId, Time, texts};
use ctxswitch_store::EntryKind;
use ctxswitch_sys::{boot, clock, os};

use super::call::Hook;
use super::successor;
use crate::context::{self, Context};
use crate::{clears, fork, git, tasks, telemetry, wake};

/// A request that runs looks at least every 125 ms, unless it is in a backend call.
const VERDICT_WAIT: Duration = Duration::from_secs(6);

/// The Claude Code process that called the hook.
pub struct Caller {
    pub seat: SeatId,
    pub place: Place,
}

/// A fault of ours is shown to the user, and neither blocks the agent nor leaves it stopped.
pub fn on_hook(context: &Context, caller: &Caller, payload: &Payload<'_>) -> Reply {
    let mut reply = Reply::default();
    let Some(session) = payload.session() else { return reply };
    let is_stop = payload.hook_event_name == Event::Stop && caller.place.interactive;
    let has_checkpoint = is_stop && context.store.inbox_stamp(&session).is_some();
    let mut lost_record = None;
    let fault = handle(context, caller, payload, &session, &mut reply, &mut lost_record).err();
    // On a tool call it has been told once already, if it can be.
    if let Some(error) = fault.as_ref().filter(|_| !payload.hook_event_name.is_per_tool()) {
        reply.tell_user(&format!("ctxswitch: {}", error.in_full()));
    }
    if let Some(error) = fault.or(lost_record).filter(|_| is_stop && reply.proceed.is_none()) {
        // A block that is not on record could be repeated for ever.
        reply.specific.additional_context = None;
        if has_checkpoint && (context.store.empty_inbox(&session).is_ok() || !payload.continues_a_blocked_stop()) {
            reply.tell_model(&texts::carry_on("ctxswitch cannot use its own records"));
            let seat = Seat::new(caller.seat, caller.place.clone(), session, Time::now());
            context.announce(&Notice::stall(&seat, format!("nothing was cleared: {error}")));
        }
    }
    reply
}

/// A prompt that a handler has blocked may hold the very secret that the handler looks for, so it is not kept.
pub fn on_blocked(context: &Context, payload: &Payload<'_>) -> Reply {
    let mut reply = Reply::default();
    if payload.hook_event_name == Event::UserPromptSubmit
        && let Some((session, text)) = payload.session().zip(payload.prompt())
        && let Err(error) = context.store.archive(&session).blank_last(&text)
    {
        reply.tell_user(&format!("ctxswitch: the blocked prompt is still stored: {error}"));
    }
    reply
}

/// `lost_record` gets the reason if the seat's record had to be begun again.
fn handle(
    context: &Context,
    caller: &Caller,
    payload: &Payload<'_>,
    session: &SessionId,
    reply: &mut Reply,
    lost_record: &mut Option<Error>,
) -> Result<()> {
    let (store, event, now) = (&context.store, &payload.hook_event_name, Time::now());
    let is_fork = payload.start() == Some(Start::Fork) && caller.place.interactive;
    let original =
        is_fork.then(|| fork::link(store, caller.seat, &caller.place, session)).transpose().unwrap_or_else(|error| {
            reply.tell_user(&format!("ctxswitch: this fork may lack your earlier words at its next reset: {error}"));
            None
        });
    let (lock, stored) = store.lock_seat(caller.seat)?;
    let mut stored = stored.unwrap_or_else(|error| {
        reply.tell_user(&format!("ctxswitch: {error}; starting it afresh"));
        *lost_record = Some(error);
        None
    });
    // Under `run`, the installed hooks may have come first, and taken it for a plain `claude -p`.
    stored.take_if(|seat| caller.place.is_headless_run() && !seat.place.interactive);
    if stored.is_none() && lost_record.is_none() && store.inbox_stamp(session).is_some() {
        *lost_record = Some(Error::refused("the session's record has gone", ""));
    }
    let was_cleared = *event != Event::SessionStart
        && caller.place.interactive
        && stored
            .as_mut()
            .is_some_and(|seat| !seat.has_left(session) && clears::adopt_unreported(store, seat, session));
    // Another event of a fork's can come before the SessionStart that ties it to its chain.
    let is_new_session = is_fork || stored.as_ref().is_none_or(|seat| seat.session.id != *session);
    let mut seat = stored.unwrap_or_else(|| Seat::new(caller.seat, caller.place.clone(), session.clone(), now));
    if caller.place.interactive != seat.place.interactive {
        // A headless run that is not told apart by its process must not speak for the seat.
        return Ok(());
    }
    seat.place.clone_from(&caller.place);
    seat.follow_wall_clock(now, boot::uptime());

    let (inbox, is_asked) = (store.inbox(session), seat.watcher().open_ask().is_some());
    let sender =
        |prompt: &str| successor::own_line(store, &seat, prompt).unwrap_or_else(|| telemetry::sender(&seat, prompt));
    let is_work =
        |tool: &ToolCall<'_>| !(tool.is_bookkeeping() || (is_asked && tool.file().is_some_and(|file| file == inbox)));
    let Some(mut report) = payload.report(sender, is_work) else { return Ok(()) };
    if let Fact::Stopped(stop) = &mut report.fact {
        payload.add_working_teammates(stop, seat.workers.running_with_kinds());
    }
    let delivered = seat.session.delivered;
    if !seat.apply(&report, now) {
        return Ok(());
    }
    // Tool calls wake nobody, unless the Watcher sets a time.
    let must_wake = seat.place.interactive
        && ((is_new_session && *event != Event::InstructionsLoaded)
            || was_cleared
            || (*event == Event::SubagentStop && is_asked)
            || matches!(
                event,
                Event::SessionStart | Event::UserPromptSubmit | Event::Stop | Event::StopFailure | Event::Interrupt
            ));
    // A spare has no work, and so no chain.
    let is_spare = || payload.start().is_some() && !Role::of(&caller.place.claude_dir, caller.seat.pid).is_session();
    let (must_wake, around) = (must_wake && !is_spare(), Surroundings::default());
    let mut hook = Hook { context, payload, reply, seat, lock: Some(lock), around, checkpoint: None, must_wake };
    // Nothing is asked at a Stop whose ask or checkpoint may have been lost.
    let acts = hook.seat.place.interactive && !(lost_record.is_some() && *event == Event::Stop);
    let acted = if acts { hook.act(&report, is_new_session, delivered) } else { Ok(()) };
    let acted = acted.and_then(|()| original.flatten().map_or(Ok(()), |original| hook.take_over_from(&original)));
    hook.tell_about_config(&report);
    let warned =
        acted.as_ref().err().filter(|_| event.is_per_tool()).map_or(Ok(()), |error| hook.warn_once(&error.in_full()));
    // What happened is recorded even if acting on it failed.
    let saved = hook.release();
    if hook.must_wake
        && let Err(error) = wake::provide_supervisor(store, caller.seat, &wake::origin_of_hook())
    {
        hook.tell_once(&format!("the supervisor could not start, so this session cannot be reset: {error}"));
    }
    saved.and(warned).and(acted)
}

impl Hook<'_> {
    /// `delivered` is the session's count from before this event.
    fn act(&mut self, report: &Report, is_new_session: bool, delivered: u64) -> Result<()> {
        if is_new_session {
            self.restore_chain();
        }
        if report.worker.is_some() {
            self.look_at_budget();
            return if matches!(report.fact, Fact::ToolBegan(_)) { self.feed(Input::ToolBegan) } else { Ok(()) };
        }
        let event = &self.payload.hook_event_name;
        match (&report.fact, event) {
            (Fact::Started(start), _) => self.started(*start),
            (Fact::Input(sender), _) => self.prompt(*sender),
            (Fact::ToolBegan(_), _) => self.feed(Input::ToolBegan),
            (Fact::BatchEnded(calls), _) => self.boundary(calls, delivered),
            (Fact::Stopped(_), _) => self.stop(),
            (Fact::Interrupted, _) => self.feed(Input::Interrupted),
            (Fact::Failed(failure), _) => {
                transcript::measure(&mut self.seat.session);
                self.around.is_over = failure.outlook == Outlook::ContextFull;
                self.look_at_budget();
                self.feed(Input::Failed(failure.clone()))
            }
            (_, Event::PostToolUse) => {
                let archived =
                    self.payload.tool().user_words().map_or(Ok(()), |(kind, text)| self.archive(kind, &text));
                self.after_read().and(archived)
            }
            (_, Event::Notification) => {
                match self.payload.notification() {
                    Some(Notification::PermissionPrompt) => self.notify("a dialog is waiting for you"),
                    Some(Notification::AgentNeedsInput) => self.notify("an agent is waiting for your input"),
                    Some(Notification::Other) | None => {}
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Each notice comes once. While handlers are off, that is also said at each of the user's prompts.
    fn tell_about_config(&mut self, report: &Report) {
        let (config, event) = (&self.context.config, &self.payload.hook_event_name);
        // Claude Code shows no message for some of the others.
        let is_shown =
            event.is_per_tool() || matches!(event, Event::SessionStart | Event::UserPromptSubmit | Event::Stop);
        let repeated = config.handlers_off().filter(|_| matches!(report.fact, Fact::Input(Sender::User)));
        for notice in config.notices().into_iter().filter(|_| is_shown && report.worker.is_none()) {
            if self.change(|seat| seat.is_new_notice(&notice)).unwrap_or(true) || Some(&notice) == repeated.as_ref() {
                self.tell_user(&notice);
                // `claude -p` shows no message of a hook's.
                if !self.seat.place.interactive && config.handlers_off().as_ref() == Some(&notice) {
                    self.notify(&notice);
                }
            }
        }
    }

    fn started(&mut self, start: Start) -> Result<()> {
        let store = &self.context.store;
        self.seat.nominations = self.context.backends().nominate();
        match start {
            Start::Clear => self.after_clear(),
            Start::Compact => {
                transcript::skip_to_end(&mut self.seat.session);
                self.feed(Input::Compacted).and_then(|()| self.after_compaction())
            }
            Start::Startup | Start::Resume | Start::Fork => {
                if store.take_gc_turn() {
                    let _ = os::detach(&mut context::background(store, "gc", "--json"));
                }
                clears::release_unconfirmed(store, &self.seat.session.id)?;
                (start != Start::Fork).then(|| self.after_resume()).transpose()?;
                self.survey()
            }
        }
    }

    fn prompt(&mut self, sender: Sender) -> Result<()> {
        let text = self.payload.prompt().unwrap_or_default();
        self.note_bootstrap(&text, sender);
        self.note_first_commit();
        let archived = match sender == Sender::Own || prompt::looks_machine_made(&text) {
            true => Ok(()),
            false => self.archive(EntryKind::Prompt, &text),
        };
        let place = &self.seat.place;
        let kind = match texts::errand_of(prompt::unwrapped(&text)) {
            Some(errand) => PromptKind::Errand(errand),
            None if prompt::is_handoff(&text) && !commands::has_own_handoff(&place.project, &place.claude_dir) => {
                PromptKind::Handoff
            }
            None => PromptKind::Other,
        };
        self.after_plan(true)?;
        (self.around.occasion, self.around.is_report) = (Occasion::Prompt, prompt::looks_machine_made(&text));
        self.look_at_budget();
        // What is open now is reviewed when it is ticked. The Stop reports a list that cannot be read.
        let _ = tasks::ticked(self.context, &self.seat);
        self.await_verdict()?;
        self.feed(Input::Prompt(sender, kind))?;
        archived.and(if sender == Sender::User { self.note_taken_over() } else { Ok(()) })
    }

    /// The commits after this one are the chain's.
    fn note_first_commit(&self) {
        let (store, session) = (&self.context.store, &self.seat.session);
        let chain =
            (session.counts.user_inputs + session.counts.other_inputs == 1).then(|| store.chain_of(&session.id));
        if let Some(chain) = chain.filter(|chain| store.first_commit(chain).is_none()) {
            let _ =
                store.note_first_commit(&chain, git::head(session.cwd.as_ref().unwrap_or(&self.seat.place.project)));
        }
    }

    fn boundary(&mut self, calls: &[ToolUse], delivered: u64) -> Result<()> {
        let mut batch = Batch { delivered, ..Batch::default() };
        if self.seat.watcher().open_ask().is_some() {
            let (inbox, tools) = (self.context.store.inbox(&self.seat.session.id), self.payload.batch());
            batch.several_with_work = calls.len() > 1 && calls.iter().any(|call| call.is_work);
            batch.write_result = tools.iter().find_map(|tool| tool.result_of_writing(&inbox));
            batch.started_worker = tools.iter().any(ToolCall::starts_agent);
        }
        self.after_batch()?;
        self.after_plan(true)?;
        self.measure(Occasion::Boundary)?;
        self.look_at_budget();
        self.await_verdict()?;
        self.feed(Input::Boundary(batch))
    }

    fn stop(&mut self) -> Result<()> {
        if self.end_awaited_turn() {
            return Ok(());
        }
        self.after_plan(false)?;
        self.measure(Occasion::Stop)?;
        tasks::warnings(self.context, &self.seat).iter().for_each(|warning| self.tell_once(warning));
        self.around.finished_tasks = self.review_tasks().unwrap_or_else(|error| {
            self.tell_user(&error.to_string());
            None
        });
        // The last reply of a headless run is its result, and no session follows that a reset could serve.
        let goes_on = self.around.finished_tasks.is_some() || !self.seat.workers.running().is_empty();
        self.around.is_over &= goes_on || !self.seat.place.is_headless_run();
        self.look_at_budget();
        self.await_verdict()?;
        self.feed(Input::Stop { continues_block: self.payload.continues_a_blocked_stop() })
    }

    /// If this very event dooms a running request, the supervisor is about to say so, and its word is what counts.
    fn await_verdict(&mut self) -> Result<()> {
        let (store, watcher) = (&self.context.store, self.seat.watcher());
        let ResetState::Resetting(id) = watcher.reset_state() else { return Ok(()) };
        let Some(receipt) = store.receipt(id).ok().filter(|receipt| receipt.end.is_none()) else { return Ok(()) };
        let verdict = reset::old_session(&receipt.request, &self.seat.telemetry(), Time::now());
        if receipt.request.launch.is_none() && matches!(verdict, Err(Verdict::Refuse(_))) {
            self.release()?;
            let decided = |now: &Receipt| now.end.is_some() || now.request.progress.stage() >= Stage::ClearSent;
            clock::poll(VERDICT_WAIT, || store.receipt(id).ok().filter(decided));
        }
        Ok(())
    }
}
