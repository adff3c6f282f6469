//! From an event that is on record to the Watcher's input.

use std::time::Duration;

use ctxswitch_claude::event::{Event, Notification};
use ctxswitch_claude::tool::ToolCall;
use ctxswitch_claude::{commands, prompt, tool, transcript};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::journal::Happening;
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::reset::{self, Receipt, Stage, StopRecord, Verdict};
use ctxswitch_rules::seat::{Fact, Outlook, Report, Start, ToolUse};
use ctxswitch_rules::watcher::{Batch, Errand, Input, Occasion, PromptKind, ResetState};
use ctxswitch_rules::{Sender, Time, text, texts};
use ctxswitch_store::EntryKind;
use ctxswitch_sys::{clock, os};

use super::call::Hook;
use crate::context::{self};
use crate::{clears, git, tasks};

/// A request that runs looks at least every 125 ms, unless it is in a backend call.
const VERDICT_WAIT: Duration = Duration::from_secs(6);

const MAX_LAST_WORDS: usize = 1200;

impl Hook<'_> {
    /// `delivered` is the session's count from before this event.
    pub(super) fn act(&mut self, report: &Report, is_new_session: bool, delivered: u64) -> Result<()> {
        if is_new_session {
            self.restore_chain();
        }
        if report.worker.is_some() {
            self.look_at_budget();
            matches!(report.fact, Fact::Dialog)
                .then(|| self.remember(|said| said.dialog = Some(self.payload.tool().question())));
            return if matches!(report.fact, Fact::ToolBegan(_)) { self.feed(Input::WorkerToolBegan) } else { Ok(()) };
        }
        let taken_up = self.take_up_chain(&report.fact);
        let acted = self.act_on(&report.fact, delivered);
        taken_up.and(acted).and(self.update_handoff())
    }

    fn act_on(&mut self, fact: &Fact, delivered: u64) -> Result<()> {
        match (fact, &self.payload.hook_event_name) {
            (Fact::Started(start), _) => self.started(*start),
            (Fact::Input(sender), _) => self.prompt(*sender),
            (Fact::ToolBegan(_), _) => self.feed(Input::ToolBegan),
            (Fact::BatchEnded(calls), _) => self.boundary(calls, delivered),
            (Fact::Stopped(_), _) => self.stop(),
            (Fact::Dialog, _) => {
                self.remember(|said| said.dialog = Some(self.payload.tool().question()));
                Ok(())
            }
            (Fact::Interrupted, _) => self.feed(Input::Interrupted),
            (Fact::Failed(failure), _) => {
                transcript::measure(&mut self.seat.session);
                self.journal(Happening::Error { text: format!("{}: {}", failure.kind, failure.message) });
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
                    Some(Notification::PermissionPrompt) => {
                        let dialog = self
                            .context
                            .store
                            .last_said(&self.seat.session.id)
                            .dialog
                            .filter(|_| self.seat.session.dialog);
                        self.context.announce(&Notice::waiting(
                            &self.seat,
                            "a dialog is waiting for you",
                            dialog.as_deref().map(tool::without_arguments),
                        ));
                    }
                    Some(Notification::AgentNeedsInput) => {
                        self.context.announce(&Notice::waiting(&self.seat, "an agent is waiting for your input", None))
                    }
                    Some(Notification::Other) | None => {}
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Each notice is shown once a session, and goes to the sinks once a process.
    pub(super) fn tell_about_config(&mut self, report: &Report) {
        let (config, event) = (&self.context.config, &self.payload.hook_event_name);
        // Claude Code shows no message for some of the others.
        let is_shown =
            event.is_per_tool() || matches!(event, Event::SessionStart | Event::UserPromptSubmit | Event::Stop);
        for notice in config.notices().into_iter().filter(|_| is_shown && report.worker.is_none()) {
            if self.change(|seat| seat.is_new_notice(&format!("{} {notice}", report.session))).unwrap_or(true) {
                self.tell_user(&notice);
            }
            // Nobody may be looking, and `claude -p` shows no message of a hook's.
            if config.alarms().contains(&notice) && self.change(|seat| seat.is_new_notice(&notice)).unwrap_or(false) {
                self.notify(&notice);
            }
        }
    }

    fn started(&mut self, start: Start) -> Result<()> {
        let store = &self.context.store;
        self.seat.nominations = self.context.backends().nominate();
        match start {
            Start::Clear => self.after_clear(),
            Start::Compact => {
                self.journal(Happening::Compaction);
                transcript::skip_to_end(&mut self.seat.session);
                self.feed(Input::Compacted).and_then(|()| self.after_compaction())
            }
            Start::Startup | Start::Resume | Start::Fork => {
                if store.take_gc_turn() {
                    let _ = os::detach(&mut context::background(store, "gc", "--json"));
                }
                clears::release_unconfirmed(store, &self.seat)?;
                (start != Start::Fork).then(|| self.warn_if_superseded());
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
        match kind {
            PromptKind::Errand(Errand::Retry) => self.journal(Happening::Retry),
            PromptKind::Errand(errand @ (Errand::Resume | Errand::CarryOn)) => {
                self.journal(Happening::Restart { after_crash: errand == Errand::Resume })
            }
            _ => {}
        }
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
        let StopRecord { last_reply, .. } = self.stop_record();
        self.remember(|said| said.words = last_reply.map(|words| text::abridge(&words, MAX_LAST_WORDS)));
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
