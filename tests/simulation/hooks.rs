//! Firing hooks and running commands, which go through the driver, and doing as their replies say.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ctxswitch_rules::chain::{Event, RequestEvent};
use ctxswitch_rules::drive::{self, Call, Command, Heard, Hook, HookKind, Prompt, Reading, Reply};
use ctxswitch_rules::place::{Mode, Place};
use ctxswitch_rules::reset::{Cause, Outcome, Stage, StopRecord};
use ctxswitch_rules::seat::{CallId, Fact, Report, Seat, Start, Stop, TaskId, ToolUse, TurnId};
use ctxswitch_rules::watcher::*;
use ctxswitch_rules::{Activity, Obstacle, Probe, Sender, Token, Turn, texts};

use super::machine::{Actor, Killed, Sim};
use super::night::QUESTION;
use super::schedule::trouble;
use super::script::{Guard, Happening, Route, Ruling, Tool};
use super::world::{Tab, Tracked, World};

pub fn call(tool: Tool) -> ToolUse {
    let is_work = tool != Tool::WriteCheckpoint;
    ToolUse { id: CallId::default(), name: String::new(), is_work, may_linger: false, is_answer: false }
}

pub fn whole_read() -> Option<Reading> {
    Some(Reading { pages: Default::default(), pages_of_words: Default::default(), unread: None })
}

pub fn heard(fact: Fact) -> Heard {
    Heard { report: Report::of(fact), ..Heard::default() }
}

pub fn of_subagent(fact: Fact) -> Heard {
    Heard { report: Report { worker: Some(TaskId("a".into())), ..Report::of(fact) }, ..Heard::default() }
}

impl World {
    /// `None` if the process was killed.
    pub fn briefly<T>(&mut self, act: impl FnOnce(&Sim<'_>) -> T) -> Option<T> {
        let done = catch_unwind(AssertUnwindSafe(|| act(&Sim::new(self, Actor::Brief))));
        done.map_err(|cause| assert!(cause.is::<Killed>(), "a hook panicked")).ok()
    }

    /// A hook that is killed has no reply.
    pub fn hook(&mut self, mut heard: Heard) -> Reply {
        let (fact, is_agents) = (&heard.report.fact, heard.report.worker.is_none());
        let is_aside =
            matches!(fact, Fact::LimitWaitDropped | Fact::DialogAnnounced | Fact::Compacting | Fact::Ending(_));
        let had_esc = self.ledger.pressed_esc;
        let shows_turn = is_agents && !is_aside && !matches!(fact, Fact::Started(Start::Compact));
        if shows_turn && std::mem::replace(&mut self.claude.hooked_turn, self.claude.turn) != self.claude.turn {
            (self.ledger.reported, self.ledger.has_cancelled_wait) = (false, false);
            // The user's `!command` has started it.
            if self.claude.is_shell_turn && !matches!(fact, Fact::Input(_) | Fact::Interrupted) {
                (self.ledger.user_halted, self.ledger.pressed_esc) =
                    (self.ledger.is_paused && self.ledger.user_halted, false);
            }
        }
        let kind = match fact {
            Fact::Started(start) => HookKind::Start(*start),
            Fact::Input(_) => HookKind::Prompt,
            Fact::ToolBegan(_) | Fact::BatchEnded(_) => HookKind::Tool,
            Fact::Stopped(_) => HookKind::Stop,
            _ => HookKind::Other,
        };
        self.trace(|| format!("  hook {:.60}", format!("{fact:?}")));
        let names_mode = !matches!(fact, Fact::Started(_) | Fact::Ending(_));
        (heard.report.turn, heard.report.mode) =
            (Some(TurnId(self.claude.turn.to_string())), names_mode.then(|| Mode::named(self.claude.mode)));
        if self.breaks(Guard::HandoffRead) {
            heard.reading = whole_read();
        }

        let (place, heard, seat) =
            (Place { interactive: true, ..Place::default() }, Cell::new(heard), self.claude.seat);
        let read = &|seat: &Seat| {
            let mut heard = heard.take();
            heard.reading.take_if(|_| seat.session.successor.as_ref().is_none_or(|successor| successor.has_been_read));
            heard
        };
        let hook = Hook {
            place: &place,
            session: self.session(),
            kind,
            is_workers: !is_agents,
            continues_block: self.claude.blocks_in_a_row > 0,
            read,
        };
        let before = self.has_record().then(|| self.seat().watcher.reset_state().clone());
        let letters = self.disk.letters.len();
        let Some(reply) = self.briefly(|sim| drive::drive(sim, seat, Call::Hook(&hook)).unwrap()) else {
            // If it had taken a letter, the user has answered, though the agent has not heard it.
            self.ledger.has_open_question &= self.disk.letters.len() == letters;
            self.ledger.is_esc_in_doubt |= had_esc && !self.ledger.pressed_esc;
            self.note_killed_hook(kind);
            return Reply::default();
        };
        self.trace(|| format!("    {:?} {:?} {:?} {:?}", reply.to_model, reply.to_user, reply.end_turn, reply.refusal));
        self.ledger.is_blind &= !shows_turn || kind == HookKind::Start(Start::Fork);
        // It could not be asked, and has that on record.
        if let Some(now @ ResetState::Backoff { .. }) = reply.seat.as_ref().map(|seat| seat.watcher.reset_state()) {
            (Some(now) != before.as_ref()).then(|| self.ledger.asked_at = self.agent.tokens);
        }
        for message in &reply.to_model {
            self.note_message(message);
            self.agent_hears(message);
        }
        reply
    }

    fn note_killed_hook(&mut self, kind: HookKind) {
        self.trace(|| "    the hook is killed".into());
        self.ledger.states.insert("hook killed");
        self.ledger.is_blind = true;
        self.ledger.is_esc_in_doubt |= kind == HookKind::Prompt || (kind == HookKind::Other && self.ledger.pressed_esc);
        self.ledger.steps_over_budget = self.ledger.steps_over_budget.saturating_sub(1);
        self.ledger.has_missed_start |= matches!(kind, HookKind::Start(Start::Clear | Start::Fork | Start::Resume));
        (self.ledger.asked_at, self.ledger.forced_at) = (self.agent.tokens, self.agent.tokens);
    }

    /// The user sees it if a command of theirs dies, and runs it again.
    pub fn command(&mut self, command: Command) {
        self.try_command(command);
    }

    /// Returns whether it has reported success.
    pub fn try_command(&mut self, command: Command) -> bool {
        let (seat, dies_in) = (self.claude.seat, self.hook_dies_in.take());
        let has_worked = self.briefly(|sim| drive::drive(sim, seat, Call::Command(command)).is_ok());
        self.hook_dies_in = dies_in;
        has_worked == Some(true)
    }

    /// Judges an event as it goes into a log.
    pub fn note_logged(&mut self, event: &Event) {
        match event {
            Event::Requested(request) if self.requests.iter().all(|known| known.made.id != request.id) => {
                self.trace(|| format!("    request {} for {}", request.id, request.session));
                // All that it has heard so far is in the handoff, by code.
                self.agent.knows_more &= request.forced.is_none();
                self.claude.queued_clear.take_if(|(clear, _)| !clear.stands());
                self.ledger.user_spoke_since_request &= matches!(self.tab, Tab::WorksSince(_));
                self.requests.push(Tracked::new(*request.clone()));
                // Troubles are aimed at resets as well as strewn over the session.
                while self.now + 7000 < self.setup.calm_from && self.rng.u8(..5) < 2 {
                    let (at, length, (begin, end)) = (self.span(), self.span(), trouble(&mut self.rng));
                    self.plan(at, begin);
                    end.into_iter().for_each(|end| self.plan(at + length, end));
                }
            }
            Event::Request(id, RequestEvent::Progressed(progress)) => {
                self.trace(|| format!("    {id} {:?} {:?}", progress.stages.last().map(|it| it.stage), progress.end));
                let is_for_busyness = progress.end.as_ref().is_some_and(|end| end.reason.cause == Cause::Busy);
                let is_hooks_fault = self.claude.is_in_slow_hook && !self.claude.subagent && !self.ledger.is_blind;
                self.require(!(is_for_busyness && is_hooks_fault), "a slow hook has used up a deadline");
                let (tracked, outcome) = (self.tracked(id), progress.end.as_ref().map(|end| end.outcome));
                (progress.stage() == Stage::ClearIntent)
                    .then(|| (tracked.intends_clear, tracked.corrupt_at_intent) = (true, tracked.corrupt));
                let is_kept = tracked.outcome.is_none() || tracked.outcome == outcome;
                let is_true = tracked.was_read || outcome != Some(Outcome::Resumed) || tracked.made.launch.is_some();
                tracked.outcome = outcome;
                self.require(is_kept, "a recorded outcome was rewritten");
                self.require(is_true, "a session that never acknowledged counts as resumed");
            }
            _ => {}
        }
    }

    /// Returns whether the prompt reaches the model.
    pub fn prompt_hook(&mut self, sender: Sender, kind: PromptKind, bootstrap: Option<&str>) -> bool {
        (sender == Sender::User).then(|| self.user_acts());
        self.ledger.has_open_question &= sender != Sender::User;
        self.ledger.is_stopped &= sender != Sender::User;
        let text = match (bootstrap, kind) {
            (Some(line), _) => line.into(),
            (_, PromptKind::Errand(errand)) => texts::line_of(errand).unwrap().to_string(),
            _ => format!("said at {}", self.now),
        };
        self.agent.own_words.extend((sender == Sender::User).then(|| text.clone()));
        let unaware = self.agent.clone();
        self.agent_is_prompted(sender, kind, bootstrap.is_some());
        let (is_report, is_handoff) = (sender == Sender::Machine, kind == PromptKind::Handoff);
        let prompt = Prompt { unwrapped: text.clone(), text, is_report, is_handoff, sets_goal: false };
        // A payload cannot tell a line of ours from the user's.
        let reply = self.hook(Heard { prompt, ..heard(Fact::Input(if is_report { sender } else { Sender::User })) });
        let is_blocked = sender == Sender::Own && std::mem::take(&mut self.claude.blocks_next_line);
        if is_blocked {
            self.agent = unaware;
            self.requests
                .iter_mut()
                .filter(|_| bootstrap.is_some() && reply.seat.is_none())
                .for_each(|it| it.bootstraps = 0);
        }
        !self.is_refused(&reply) && !is_blocked
    }

    pub fn is_refused(&self, reply: &Reply) -> bool {
        reply.refusal.is_some() && !self.breaks(Guard::Retirement)
    }

    /// Returns whether the tool may run.
    pub fn tool_hook(&mut self, tool: Tool) -> bool {
        // After such a call, the turn must end with a Stop.
        let may_linger = tool == Tool::Work && self.rng.u8(..8) == 0;
        let reply = self.hook(heard(Fact::ToolBegan(ToolUse { may_linger, ..call(tool) })));
        !self.is_refused(&reply)
    }

    pub fn read_hook(&mut self) {
        let lacks_turn = self.ledger.has_lost_turn && !self.is_untraceable();
        self.check_handoff();
        let reply = self.hook(Heard { reading: whole_read(), ..heard(Fact::Other) });
        let is_told = reply.to_model.contains(&Message::HandoffOutdated) || self.ledger.is_blind;
        self.require(
            !lacks_turn || is_told,
            "no wrong clear: a turn was erased, and the new session is not told of it",
        );
    }

    /// Returns whether the turn goes on.
    pub fn boundary_hook(&mut self, tool: Tool, batch: Batch) -> bool {
        let denied = Vec::from_iter(std::mem::take(&mut self.claude.is_denied).then(String::new));
        let has_just_written = !self.agent.knows_more;
        let reply = self.hook(Heard { batch, denied, ..heard(Fact::BatchEnded(vec![call(tool)])) });
        self.check_bounded_context();
        self.check_hard_limit(has_just_written);
        reply.end_turn.is_none()
    }

    /// Returns whether the turn goes on.
    pub fn stop_hook(&mut self, words: &str) -> bool {
        let workers = Vec::from_iter(self.claude.subagent.then(|| (TaskId("a".into()), "agent".into())));
        let intent = self.agent.intent;
        let is_hidden = self.breaks(if words.is_empty() { Guard::EmptyReply } else { Guard::Question });
        let stop =
            StopRecord { last_reply: Some(if is_hidden { "ok" } else { words }.into()), ..StopRecord::default() };
        let reply =
            self.hook(Heard { stop, ..heard(Fact::Stopped(Stop { workers: Some(workers), ..Stop::default() })) });
        let is_sent_on = reply.to_model == [Message::NextTask];
        self.ledger.has_open_question |= words == QUESTION && is_sent_on && !self.disk.is_full;
        self.check_bounded_context();
        self.check_no_dead_end();
        match self.claude.next_ruling.take() {
            Some(Ruling::EndTurn) => self.agent.intent = intent,
            Some(Ruling::Slow) if reply.to_model.is_empty() => self.claude.is_in_slow_hook = true,
            Some(Ruling::Slow) => return reply.end_turn.is_none(),
            ruling => return (!reply.to_model.is_empty() || ruling.is_some()) && reply.end_turn.is_none(),
        }
        false
    }

    /// What `ctxswitch now` does, if it does not refuse. A session that waits for its user would get a prompt instead.
    pub fn ask_now(&mut self) {
        let seat = self.seat();
        let needs_user = matches!(seat.watcher.run_state(), RunState::NeedsUser(_));
        let is_barred = matches!(seat.watcher.reset_state(), ResetState::Barred { .. });
        let (is_planning, idle) =
            (seat.session.is_planning(), seat.session.turn != Turn::Running || self.activity() == Activity::Idle);
        if needs_user
            || self.ledger.user_halted
            || self.ledger.is_braked
            || self.claude.replaced
            || is_planning
            || (!is_barred && self.is_claimed())
        {
            return;
        }
        self.user_acts();
        self.ledger.user_ran_now = true;
        self.command(Command::Feed(Input::Requested { idle }));
        idle.then(|| self.soon(0, Happening::NowGivesUp));
    }

    pub fn give_up_on_now(&mut self) {
        if let Some(owed) = self.seat().watcher.owed().filter(|owed| owed.by_user && owed.sends == 0) {
            // The command says that the session was not prompted, unless it is only busy.
            self.ledger.reported |= owed.held.as_ref().is_none_or(|held| held.cause != Cause::Busy);
            self.command(Command::Feed(Input::Withdrawn));
        }
    }

    pub fn is_claimed(&mut self) -> bool {
        let seat = self.seat().clone();
        let sim = &Sim::new(self, Actor::Observer);
        drive::check_claim(
            sim,
            &drive::Logs::chain(sim, &seat.session.chain).unwrap(),
            &seat,
            &ctxswitch_rules::plan::Retry::Latest,
        )
        .is_err()
    }

    /// A hook's probe.
    pub fn probe_at_once(&mut self) -> Option<Probe> {
        self.ledger.asked_at = self.agent.tokens;
        if self.claude.replaced || self.by_mischance(self.setup.unreliable * 4) {
            return None;
        }
        let (claude, mut probe) = (&self.claude, Probe::new(self.token()));
        probe.in_process = self.setup.route == Route::Native;
        probe.obstacle = match () {
            () if probe.in_process && claude.mod_saw_esc => Some(Obstacle::Interrupted),
            () if !probe.in_process && !claude.queue.is_empty() => Some(Obstacle::Queued),
            () => (!claude.input.is_empty() || claude.picker || claude.copy_mode).then_some(Obstacle::Draft),
        };
        Some(probe)
    }

    pub fn token(&self) -> Token {
        let is_native = self.setup.route == Route::Native;
        Token(if is_native { format!("{}:{}", self.claude.mod_loads, self.claude.mod_moves) } else { String::new() })
    }
}
