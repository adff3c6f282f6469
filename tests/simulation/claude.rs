//! A model of Claude Code and its terminal, with the user's hands on it. It notes each broken invariant of safety.

use ctxswitch_rules::chain::{Event, RequestEvent};
use ctxswitch_rules::drive::Command;
use ctxswitch_rules::reset::Stage;
use ctxswitch_rules::seat::{Ending, Fact, Start};
use ctxswitch_rules::watcher::PromptKind;
use ctxswitch_rules::{QueuedClear, Sender, texts};

use super::hooks::{heard, of_subagent};
use super::script::{Guard, Happening, Route};
use super::world::{LAG, Queued, Tab, World};

impl World {
    /// Lets time pass until `until`, or until `stops` says so after a happening.
    pub fn pass_until(&mut self, until: i64, stops: impl Fn(&Self) -> bool) {
        while !stops(self) {
            let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= until) else {
                return self.now = self.now.max(until);
            };
            let ((at, _), happening) = entry.remove_entry();
            self.now = self.now.max(at);
            if self.now < self.claude.stalled_until {
                self.plan(self.claude.stalled_until - self.now, happening);
            } else if !self.claude.exited || happening.outlives_process() {
                self.happen(happening);
            }
        }
    }

    pub fn pass(&mut self, millis: i64) {
        self.pass_until(self.now + millis, |_| false);
    }

    pub fn is_our_text(text: &str) -> bool {
        text == "/clear"
            || (texts::looks_like_bootstrap(text) && text.ends_with('.'))
            || texts::errand_of(text).is_some()
    }

    pub fn press_enter(&mut self, delay: i64) {
        let claude = &self.claude;
        let is_ours = Self::is_our_text(&claude.input)
            && !claude.picker
            && !claude.has_dialog
            && !claude.replaced
            && !claude.has_limit_menu;
        let is_clear = claude.input == "/clear";
        self.require(is_ours, "Enter was pressed on something other than our text alone");
        self.note_send(is_clear);
        if is_clear && self.now >= self.claude.stalled_until && self.by_mischance(5) {
            // A background task reports after our last look.
            self.happen(Happening::Notification);
            (self.rng.u8(..3) == 0).then(|| self.soon(delay, Happening::Type(Box::new(Happening::Prompt))));
            self.claude.is_overtaken = true;
        }
        if self.now >= self.claude.stalled_until {
            // It was typed first, so it is taken first.
            self.agenda.insert((self.now + delay, 0), Happening::Entered);
            self.claude.stalled_until = self.now + delay;
        }
    }

    /// The moment at which we can no longer take a send back.
    pub fn note_send(&mut self, is_clear: bool) {
        self.check_user_wins();
        // The end of a quota's window is worth one line, which meets the limit again at worst.
        let is_limited =
            self.claude.limit_ends_at.is_some_and(|at| self.now < at) && self.ledger.quota_ends_at.is_none();
        let is_unbidden = is_limited && !self.ledger.user_ran_now && !self.ledger.is_blind;
        self.require(!is_unbidden, "usage limit: something was sent while Claude Code waits");
        if let Some(latest) = self.requests.last_mut().filter(|_| is_clear) {
            latest.clear_entered = true;
            let intends = |event: &Event| matches!(event, Event::Request(id, RequestEvent::Progressed(it)) if *id == latest.made.id && it.stage() == Stage::ClearIntent);
            let is_on_record = self.disk.has_synced(intends);
            self.require(is_on_record, "a clear was sent, and the durable record allows another");
        }
    }

    /// A session is about to be cleared or ended by us.
    pub fn check_clear(&mut self) {
        let latest = self.requests.last().unwrap();
        let (request, corrupt) = (&latest.made, latest.corrupt_at_intent);
        let (is_its_own, is_carried) =
            (request.session == self.session(), !request.snapshot.carried_workers.is_empty());
        // A typed clear waits behind queued input, and then erases it. The mod's goes before it.
        let erases_queue = !self.claude.queue.is_empty() && self.setup.route != Route::Native;
        self.require(is_its_own, "a session was cleared twice, or the wrong one was");
        self.require(!self.agent.knows_more && !erases_queue, "input that the agent had not seen was erased");
        self.require(!self.claude.busy && (is_carried || !self.claude.subagent), "a busy session was cleared");
        self.require(!corrupt, "a session was cleared without a sound checkpoint");
    }

    pub fn take_our_text(&mut self, text: &str) {
        self.trace(|| format!("  sent {text}"));
        self.note_effort();
        if text == "/clear" && std::mem::take(&mut self.claude.is_overtaken) {
            self.claude.queued_clear = Some((QueuedClear::Alone, self.now));
        } else if text == "/clear" {
            self.check_clear();
            self.take_our_clear();
        } else if texts::looks_like_bootstrap(text) {
            let own = self.agent.handoff.clone().filter(|id| text.contains(id.as_str()));
            let is_first = own.is_some_and(|id| std::mem::replace(&mut self.tracked(&id).bootstraps, 1) == 0);
            self.require(is_first, "a bootstrap went twice, or to the wrong session");
            self.take_input(Some((Sender::Own, PromptKind::Other)), Some(text.into()));
        } else {
            self.take_input(
                Some((Sender::Own, texts::errand_of(text).map_or(PromptKind::Other, PromptKind::Errand))),
                None,
            );
        }
    }

    fn take_our_clear(&mut self) {
        self.ledger.was_clear_queued = self.has_clear_queued();
        self.clear(true);
        self.check_no_progress();
        self.ledger.reported = false;
    }

    fn unqueue_clear(&mut self) {
        if self.has_clear_queued() {
            self.ledger.states.insert("taken back");
            self.claude.queued_clear = Some((QueuedClear::TakenBack, self.now));
            self.requests.last_mut().into_iter().for_each(|latest| latest.is_taken_back = true);
        }
    }

    pub fn has_clear_queued(&self) -> bool {
        self.claude.queued_clear.is_some_and(|(clear, _)| clear.stands())
    }

    /// What the transcript shows of it by now.
    pub fn queued_clear_as_seen(&self) -> Option<QueuedClear> {
        let (clear, since) = self.claude.queued_clear.filter(|_| !self.breaks(Guard::QueuedClear))?;
        let is_typed = |queued: &Queued| {
            queued.at + LAG <= self.now && queued.hook.is_none_or(|(sender, _)| sender == Sender::User)
        };
        match (clear, since + LAG <= self.now) {
            (QueuedClear::Alone, false) => None,
            (QueuedClear::Alone, true) if self.claude.queue.iter().any(is_typed) => Some(QueuedClear::AmongInput),
            (_, false) => Some(QueuedClear::Alone),
            (clear, true) => Some(clear),
        }
    }

    pub fn take_input(&mut self, mut hook: Option<(Sender, PromptKind)>, bootstrap: Option<String>) {
        self.claude.mod_moves += u32::from(hook.is_some());
        // A typed prompt fires its hook when it is queued. Anything else does when its turn comes.
        let joins_turn = self.claude.in_turn && hook == Some((Sender::User, PromptKind::Other));
        let is_torn = self.disk.seats.last().is_some_and(|file| file.is_torn);
        let passes_for_opening =
            joins_turn && (self.claude.hooked_turn != self.claude.turn || self.ledger.is_blind || is_torn);
        // One that waits behind a clear fires it again in the next session.
        let is_behind_clear = self.has_clear_queued();
        if let Some((sender, kind)) =
            if is_behind_clear { hook.filter(|_| joins_turn) } else { hook.take_if(|_| joins_turn) }
        {
            self.prompt_hook(sender, kind, None);
        }
        let (joins_turn, passes_for_opening) =
            (joins_turn && !is_behind_clear, passes_for_opening || self.ledger.is_blind);
        self.claude.queue.push_back(Queued { at: self.now, hook, bootstrap, joins_turn, passes_for_opening });
        if !self.claude.busy {
            self.happen(Happening::TurnBegins);
        }
    }

    pub fn hear_input(&mut self) {
        (self.claude.heard_at, self.agent.knows_more) = (Some(self.now), true);
    }

    pub fn end_turn(&mut self) {
        (self.claude.in_turn, self.claude.has_dialog) = (false, false);
        self.soon(0, Happening::Settles);
    }

    pub fn user_acts(&mut self) {
        if std::mem::take(&mut self.ledger.is_braked) {
            self.go_on();
        }
        (self.ledger.user_halted, self.ledger.user_spoke_since_request, self.ledger.effort) = (false, true, 0);
        (self.ledger.pressed_esc, self.claude.mod_saw_esc, self.ledger.steps_over_budget) = (false, false, 0);
        self.ledger.resets_in_vain = 0;
    }

    fn set_input(&mut self, text: String) {
        (self.claude.input, self.claude.input_changed_at) = (text, self.now);
    }

    pub fn happen(&mut self, happening: Happening) {
        use Happening::*;
        self.trace(|| format!("{happening:?}, {:?}, box {:?}", self.agent.intent, self.claude.input));

        let submits = matches!(
            happening,
            Erase | Prompt | Handoff | ShellCommand | LocalCommand | ManualClear | GoBack | Rewind | Fork
        );
        (submits || matches!(happening, Type(_)))
            .then(|| (self.claude.keyed_at, self.claude.keyed_at_wall) = (self.now, self.wall()));
        if submits && std::mem::take(&mut self.claude.input).is_empty() {
            return;
        }
        // The user must close it to type.
        self.claude.has_limit_menu &= !(submits || matches!(happening, Type(_)));
        match happening {
            Type(then) => {
                self.set_input(format!("{}x", self.claude.input));
                self.soon(300, *then);
            }
            Erase => {}
            Prompt | Handoff => {
                let kind = if matches!(happening, Handoff) { PromptKind::Handoff } else { PromptKind::Other };
                self.take_input(Some((Sender::User, kind)), None);
            }
            ShellCommand => self.take_input(None, None),
            Notification => {
                self.ledger.effort = 0;
                self.take_input(Some((Sender::Machine, PromptKind::Other)), None);
            }
            LocalCommand | Rewind if !self.claude.busy => {
                if matches!(happening, Rewind) && self.agent.tokens > 60_000 {
                    self.ledger.states.insert("rewound");
                    self.agent.tokens -= 40_000;
                }
                self.claude.busy = true;
                self.hear_input();
                self.soon(LAG, Settles);
            }
            GoBack if self.is_at_rest() && !self.setup.launches => self.go_back(),
            Fork if self.is_at_rest() && !self.setup.launches => self.fork(),
            Crash | Reboot if !self.setup.launches => self.crash(matches!(happening, Reboot)),
            Resume => self.resume_all(),
            ProcessStarts(session, agent, mode) => self.start_process(session, *agent, mode),
            ManualClear if self.is_at_rest() => {
                (self.ledger.was_clear_queued, self.ledger.has_lost_turn) = (false, false);
                self.user_acts();
                self.clear(false);
            }
            Esc if self.claude.in_turn => {
                (self.ledger.user_halted, self.ledger.pressed_esc, self.ledger.is_esc_in_doubt) = (true, true, false);
                (self.claude.mod_saw_esc, self.claude.interrupted_at) = (!self.breaks(Guard::Esc), Some(self.now));
                // What was queued goes back into the box.
                self.claude.queue.clear();
                self.unqueue_clear();
                self.end_turn();
                if !self.breaks(Guard::Esc) {
                    self.hook(heard(Fact::Interrupted));
                }
            }
            Esc => self.esc_between_turns(),
            LocalCommand | ManualClear | GoBack | Rewind | Fork | Crash | Reboot => {}
            // It takes no key before its first hook, and no command finds it.
            Pause(_) | Answers(_) | Replies | Stops | LetsGoOn | Now | NowGivesUp | Tear | Mode(_)
                if !self.has_record() => {}
            // What could be neither logged nor kept is lost.
            Tear if self.ledger.has_disk_failed => {}
            Pause(paused) => {
                (self.ledger.user_halted, self.ledger.is_paused) =
                    (paused || self.ledger.pressed_esc || self.ledger.is_stopped, paused);
                (!self.breaks(Guard::Pause)).then(|| self.command(Command::Pause(paused)));
            }
            Answers(speaker) => self.answer_dialog(speaker),
            Replies => self.send_reply(),
            Stops => self.stop_work(),
            LetsGoOn => self.let_go_on(),
            Now => self.ask_now(),
            NowGivesUp => self.give_up_on_now(),
            Picker(open) => self.claude.picker = open,
            CopyMode(on) => self.claude.copy_mode = on,
            Mode(mode) => self.set_mode(mode),
            NextToolAsks => {
                self.ledger.states.insert("dialog");
                self.claude.asks_next_tool = true;
            }
            SubagentStarts(reports) if !self.claude.subagent && self.agent.tokens > 0 => {
                self.claude.subagent = true;
                self.hook(of_subagent(Fact::WorkerStarted("agent".into())));
                self.soon(0, SubagentCalls);
                let lasts = self.span() * 2;
                reports.then(|| self.plan(lasts, SubagentEnds));
            }
            SubagentCalls if self.claude.subagent => self.subagent_calls(),
            SubagentStarts(_) | SubagentCalls => {}
            SubagentEnds => {
                self.claude.subagent = false;
                self.hook(of_subagent(Fact::WorkerStopped));
                self.happen(Notification);
            }
            ApiError(outlook) => self.claude.fails_next_reply = Some(outlook),
            Outage(is_down) => self.claude.is_api_down = is_down,
            UsageLimitEnds => self.end_usage_limit(),
            EmptyReply => self.claude.early_reply = Some(""),
            Question => self.claude.early_reply = Some(super::night::QUESTION),
            QuotaUsed => {
                // A window's end is the server's time, which our clock does not move back.
                let ends_at = self.wall() + std::time::Duration::from_secs(8);
                self.ledger.quota_ends_at = self.ledger.quota_ends_at.max(Some(ends_at));
            }
            // Claude Code compacts before a request, and so never while a tool runs.
            Compaction
                if self.claude.in_turn
                    && self
                        .agenda
                        .values()
                        .any(|next| matches!(next, ToolEnds(turn, _) if *turn == self.claude.turn)) =>
            {
                self.plan(10, Compaction)
            }
            Compaction if self.claude.in_turn => {
                self.hook(heard(Fact::Compacting));
                (self.agent.tokens, self.ledger.asked_at, self.ledger.forced_at) =
                    (self.agent.tokens.min(40_000), 0, 0);
                self.claude.fails_next_reply.take_if(|outlook| outlook.is_cured_by_reset());
                (!self.breaks(Guard::Compaction)).then(|| self.hook(heard(Fact::Started(Start::Compact))));
            }
            Compaction => {}
            StopHookFails => self.claude.fails_next_stop_hook = true,
            StartHookFails => self.claude.fails_next_start_hook = true,
            LineIsBlocked => self.claude.blocks_next_line = true,
            OtherStopHook(ruling) => self.claude.next_ruling = Some(ruling),
            ModReloads => (self.claude.mod_loads, self.claude.mod_moves) = (self.claude.mod_loads + 1, 0),
            PaneReplaced => self.claude.replaced = self.setup.route != Route::Native,
            Exit => self.exit(Some(Ending::Quit)),
            Tear => {
                self.ledger.states.insert("torn");
                self.claude.queue.iter_mut().for_each(|queued| queued.passes_for_opening = true);
                self.disk.seats.last_mut().unwrap().is_torn = true;
            }
            Corrupt => self.requests.iter_mut().for_each(|tracked| tracked.corrupt = true),
            DiskFull(full) => (self.disk.is_full, self.ledger.has_disk_failed) = (full, true),
            ClockSteps(millis) => self.wall_offset += millis,
            Kill(calls) => {
                (self.supervisor_dies_in, self.rung) =
                    (Some(calls), self.rung || (calls < 3 && self.supervised.is_some()))
            }
            KillHook(calls) => self.hook_dies_in = Some(calls),

            SessionStarts(start) => {
                self.ledger.has_missed_start =
                    start == Start::Clear && std::mem::take(&mut self.claude.fails_next_start_hook);
                self.ledger.is_blind |= self.ledger.has_missed_start;
                if !self.ledger.has_missed_start {
                    self.hook(heard(Fact::Started(start)));
                    (start != Start::Clear).then(|| self.report_mode());
                }
                self.soon(0, Settles);
            }
            TurnBegins if !self.claude.busy && self.has_clear_queued() => {
                self.ledger.states.insert("cleared behind a turn");
                self.take_our_clear();
                self.ledger.has_lost_turn = true;
            }
            TurnBegins if !self.claude.busy && !self.claude.queue.is_empty() => self.begin_turn(),
            AgentMoves(turn) if self.claude.in_turn && turn == self.claude.turn => self.agent_moves(),
            ToolEnds(turn, tool) if self.claude.in_turn && turn == self.claude.turn => self.tool_ends(tool),
            TurnBegins | AgentMoves(_) | ToolEnds(..) => {}
            // The registry flickers to idle before a queued turn.
            Settles => {
                (self.claude.busy, self.claude.is_in_slow_hook) = (false, false);
                let flicker = self.rng.i64(3..51);
                self.plan(flicker, TurnBegins);
            }
            Pasted(text) if !self.claude.picker => {
                self.set_input(format!("{}{text}", self.claude.input));
                if self.by_mischance(50) {
                    self.happen(Picker(true));
                    self.soon(300, Picker(false));
                }
            }
            Pasted(_) => {}
            Erased(characters) => self.set_input(self.claude.input.chars().skip(characters).collect()),
            Entered => {
                let text = std::mem::take(&mut self.claude.input);
                self.take_our_text(&text);
            }
            // With nothing in the queue, Up brings the last line from the history.
            Unqueued => {
                self.unqueue_clear();
                self.set_input("/clear".into());
            }
            TabWorks if self.tab == Tab::Starting => self.tab = Tab::WorksSince(self.now),
            TabWorks => {}
        }
    }

    fn begin_turn(&mut self) {
        self.claude.has_limit_menu = false;
        let claude = &mut self.claude;
        (claude.busy, claude.in_turn, claude.blocks_in_a_row, claude.interrupted_at) = (true, true, 0, None);
        (claude.turn, claude.mod_moves) = (claude.turn + 1, claude.mod_moves + 1);
        (claude.limit_ends_at, claude.failure, self.ledger.awaits_retry) = (None, None, false);
        claude.is_shell_turn = claude.queue.iter().all(|queued| queued.hook.is_none());
        // No hook could tell that a line was blocked if other input opens the same turn.
        claude.blocks_next_line &= claude.queue.len() == 1;
        let mut is_heard = false;

        for queued in std::mem::take(&mut self.claude.queue) {
            is_heard |=
                queued.hook.is_none_or(|(sender, kind)| self.prompt_hook(sender, kind, queued.bootstrap.as_deref()));
        }
        if !is_heard {
            return self.end_turn();
        }
        self.hear_input();
        self.soon(30, Happening::AgentMoves(self.claude.turn));
    }
}
