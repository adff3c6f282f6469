//! What the supervisor crate does within a hook, with the world in place of the disk.

use std::time::Duration;

use ctxswitch_rules::checkpoint::{Checkpoint, Status};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::place::Mode;
use ctxswitch_rules::plan::{ResetPlan, Retry};
use ctxswitch_rules::reset::{
    self, Cause, CheckpointSnapshot, Deadline, FirstPrompt, Forced, Launch, OldSession, Receipt, TabRoute,
};
use ctxswitch_rules::seat::{CallId, ContextSize, Fact, FileStamp, Report, Seat, Start, Stop, TaskId, ToolUse, TurnId};
use ctxswitch_rules::watcher::*;
use ctxswitch_rules::{Activity, Pane, QueuedClear, Sender, Token, Turn};

use super::schedule::trouble;
use super::world::{DEADLINE, Folder, Guard, HARD_LIMIT, Happening, LIMIT, Route, Ruling, Tab, Tool, World};

/// What a hook's reply does to Claude Code.
#[derive(Default)]
pub struct Reply {
    pub tells_model: bool,
    pub ends_turn: bool,
    pub refuses: bool,
}

fn call(tool: Tool) -> ToolUse {
    ToolUse { id: CallId::default(), name: String::new(), is_work: tool != Tool::WriteCheckpoint }
}

impl World {
    pub fn fold(&mut self, fact: Fact, worker: Option<TaskId>) {
        let shows_turn = worker.is_none() && !matches!(fact, Fact::Compacting | Fact::Started(Start::Compact));
        if shows_turn && std::mem::replace(&mut self.claude.hooked_turn, self.claude.turn) != self.claude.turn {
            self.ledger.reported = false;
            // The user's `!command` has started it.
            if self.claude.is_shell_turn && !matches!(fact, Fact::Input(_) | Fact::Interrupted) {
                (self.ledger.user_halted, self.ledger.pressed_esc) =
                    (self.seat.paused && self.ledger.user_halted, false);
            }
        }
        let is_start = matches!(fact, Fact::Started(_));
        if !is_start {
            self.adopt_unreported_clear();
        }
        let turn = Some(TurnId(self.claude.turn.to_string()));
        let mode = (!is_start).then(|| Mode(if self.claude.is_planning { "plan" } else { "default" }.into()));
        self.seat.apply(&Report { worker, turn, mode, ..Report::new(self.session(), fact) }, self.wall());
    }

    /// A request may have cleared the session on record, and another runs in which the model has not yet spoken.
    pub fn adopt_unreported_clear(&mut self) {
        let on_record = &self.seat.session.id;
        let is_waiting = self.folders.last().is_some_and(|folder| {
            folder.request.session == *on_record && folder.request.launch.is_none() && folder.may_have_cleared()
        });
        if is_waiting && *on_record != self.session() && self.agent.tokens == 0 {
            self.session_start_hook();
        }
    }

    /// One step of the Watcher in `seat`, which is the world's own or a copy of it.
    pub fn watch(&self, seat: &mut Seat, input: Input, occasion: Occasion) -> Effects {
        let is_tick = input == Input::Tick;
        let receipt = |folder: &Folder| match folder.request.launch {
            Some(_) if !is_tick => Receipt::of(folder.request.clone()),
            _ => folder.receipt(),
        };
        let watcher = seat.watcher();
        let followed =
            watcher.follows(&seat.session).and_then(|id| self.folders.iter().rfind(|folder| folder.request.id == *id));
        let finished =
            if self.breaks(Guard::Progress) { self.now as usize } else { 20 - self.agent.steps_left as usize };
        let around = Surroundings {
            occasion,
            is_over: seat.is_over(&LIMIT, |_| None),
            inbox: self.inbox.as_ref().map(|written| FileStamp { inode: written.serial, size: 0, modified: (0, 0) }),
            request: followed.map(|folder| Ok(receipt(folder))),
            activity: is_tick.then(|| self.activity()),
            finished_tasks: (self.setup.keep_going && self.agent.steps_left > 0).then_some(finished),
            is_over_hard: self.setup.has_hard_limit
                && self.agent.tokens >= HARD_LIMIT
                && !self.breaks(Guard::HardLimit),
            budget_reached: (self.is_over_budget() && !self.breaks(Guard::Budget)).then(|| "used up. Raise it".into()),
            usage_limit: Some(UsageLimit {
                is_awaited: self.claude.awaits_usage_limit && !self.breaks(Guard::UsageLimit),
                resets_in: Duration::ZERO,
                reset_ago: Duration::ZERO,
            }),
            is_clear_queued: self.queued_clear_as_seen().is_some_and(QueuedClear::stands)
                || self.has_queued_clear_run(),
            ..Surroundings::default()
        };
        let rearm = self.setup.rearm && !self.breaks(Guard::Rearm);
        let retry =
            RetryPolicy { enabled: !self.breaks(Guard::Retry), first_wait: DEADLINE / 8, give_up: DEADLINE * 40 };
        let in_place = !self.setup.launches;
        let policy =
            Policy { watches_limit: true, rearm, drain_deadline: DEADLINE, in_place, retry, fresh_tasks: false };
        let input = if input == Input::Compacted && self.breaks(Guard::Compaction) { Input::Look } else { input };
        seat.watch(input, &around, LIMIT.at, &policy, self.uptime())
    }

    /// Feeds the Watcher and does what it says. What is for the supervisor alone comes back.
    pub fn feed(&mut self, input: Input, occasion: Occasion, reply: &mut Reply) -> Effects {
        let mut seat = self.seat.clone();
        let mut effects = self.watch(&mut seat, input.clone(), occasion);
        self.seat = seat;
        let watcher = self.seat.watcher();
        self.trace(|| {
            format!(
                "  {input:?} -> {}, {}: {:?}",
                watcher.reset_state().name(),
                watcher.run_state().name(),
                effects.list
            )
        });
        self.ledger.states.extend([watcher.reset_state().name(), watcher.run_state().name()]);
        for effect in std::mem::take(&mut effects.list) {
            let mut result = None;
            match effect {
                Effect::PrepareAsk(because) => result = Some(Input::Prepared(because, self.prepare_ask())),
                Effect::Examine => {
                    let status = self.inbox.take().and_then(|written| written.status);
                    result = Some(Input::Examined(status.ok_or(vec!["invalid".into()])));
                }
                Effect::Schedule { declared, carried_workers } => {
                    let scheduled = self.schedule(declared, None, carried_workers);
                    reply.ends_turn = matches!(scheduled, Input::Scheduled(_));
                    result = Some(scheduled);
                }
                Effect::Force { why, carried_workers } => {
                    let before = self.seat.session.clone();
                    (occasion == Occasion::Boundary).then(|| self.seat.session.cut_turn());
                    let scheduled = self.schedule(None, Some(why), carried_workers);
                    reply.ends_turn = matches!(scheduled, Input::Scheduled(_));
                    // All that it has heard so far is in the handoff, by code.
                    self.agent.knows_more &= !reply.ends_turn;
                    (!reply.ends_turn).then(|| self.seat.session = before);
                    self.ledger.forced_at = self.agent.tokens;
                    result = Some(scheduled);
                }
                Effect::Send(_) => effects.list.push(effect),
                Effect::DropCheckpoint => self.inbox = None,
                Effect::ReleaseClaim(id) => self.folder(&id).never_cleared |= !self.disk_full,
                Effect::TellModel(message) => {
                    self.note_message(&message);
                    self.agent_hears(&message);
                    reply.tells_model = true;
                }
                Effect::Notify(_) | Effect::NotifyOfBrake(_) | Effect::WarnOnce(_) => {
                    self.ledger.reported |= !self.breaks(Guard::Notices)
                }
                Effect::EndTurn(_) => reply.ends_turn = true,
                Effect::Refuse(_) => reply.refuses = !self.breaks(Guard::Retirement),
                Effect::KeepReply | Effect::MarkDone | Effect::TellUser(_) => {}
            }
            if let Some(result) = result {
                let occasion = if matches!(result, Input::Scheduled(_)) { Occasion::Other } else { occasion };
                effects.wake_at = self.feed(result, occasion, reply).wake_at;
            }
        }
        effects
    }

    pub fn hook(&mut self, input: Input, occasion: Occasion) -> Reply {
        let (mut reply, before) = (Reply::default(), self.seat.watcher());
        let is_per_tool = matches!(input, Input::ToolBegan | Input::Boundary(_));
        let wake_at = self.feed(input, occasion, &mut reply).wake_at;
        self.rung |= !is_per_tool || (wake_at.is_some() && self.seat.watcher() != before);
        reply
    }

    fn measure(&mut self) {
        let reading = ContextSize { tokens: Tokens(self.agent.tokens), at: self.wall() };
        self.seat.session.measure(reading);
    }

    /// The old session's transcript goes on showing that, while no hook has yet told of the new session.
    fn has_queued_clear_run(&self) -> bool {
        self.ledger.was_clear_queued
            && self.ledger.cleared_from.as_ref() == Some(&self.seat.session.id)
            && !self.breaks(Guard::QueuedClear)
    }

    pub fn session_start_hook(&mut self) {
        self.fold(Fact::Started(Start::Clear), None);
        if let Some(folder) = self.folders.last().filter(|folder| folder.may_have_cleared()) {
            let was_queued = self.ledger.was_clear_queued && !self.breaks(Guard::QueuedClear);
            let rewrites = !self.breaks(Guard::LateWork);
            let successor = self.seat.adopt_clear(&folder.receipt(), was_queued);
            if let Some(successor) = successor.filter(|successor| successor.is_outdated && rewrites) {
                successor.note_rewritten();
                self.ledger.has_lost_turn = false;
            }
        }
        self.rung = true;
    }

    /// Returns whether the prompt reaches the model.
    pub fn prompt_hook(&mut self, sender: Sender, kind: PromptKind, is_bootstrap: bool) -> bool {
        (sender == Sender::User).then(|| self.user_acts());
        self.fold(Fact::Input(sender), None);
        let has_lost_turn = self.ledger.has_lost_turn && !self.is_untraceable();
        self.require(!has_lost_turn, "no wrong clear: a turn was erased, and the new session is not told what it did");
        let counts_as_read = self.breaks(Guard::HandoffRead);
        if let Some(successor) = self.seat.session.successor.as_mut().filter(|_| is_bootstrap) {
            (successor.submitted, successor.has_been_read) = (true, counts_as_read);
        }
        let unaware = self.agent.clone();
        self.agent_is_prompted(sender, kind, is_bootstrap);
        let refuses = self.hook(Input::Prompt(sender, kind), Occasion::Prompt).refuses;
        let is_blocked = sender == Sender::Own && std::mem::take(&mut self.claude.blocks_next_line);
        if is_blocked {
            self.agent = unaware;
        }
        !refuses && !is_blocked
    }

    /// Returns whether the tool may run.
    pub fn tool_hook(&mut self, tool: Tool) -> bool {
        self.fold(Fact::ToolBegan(call(tool)), None);
        !self.hook(Input::ToolBegan, Occasion::Other).refuses
    }

    pub fn read_hook(&mut self) {
        if let Some(successor) = self.seat.session.successor.as_mut().filter(|successor| successor.submitted) {
            successor.has_been_read = true;
            let id = successor.request.clone();
            self.folder(&id).acknowledged = true;
        }
    }

    /// Returns whether the turn goes on.
    pub fn boundary_hook(&mut self, tool: Tool, batch: Batch) -> bool {
        self.fold(Fact::BatchEnded(vec![call(tool)]), None);
        self.measure();
        let reply = self.hook(Input::Boundary(batch), Occasion::Boundary);
        self.check_bounded_context();
        self.check_hard_limit();
        !reply.ends_turn
    }

    /// Returns whether the turn goes on.
    pub fn stop_hook(&mut self) -> bool {
        let workers = Vec::from_iter(self.claude.subagent.then(|| (TaskId("a".into()), "agent".into())));
        self.fold(Fact::Stopped(Stop { workers: Some(workers), ..Stop::default() }), None);
        self.measure();
        let intent = self.agent.intent;
        let reply = self.hook(Input::Stop { continues_block: self.claude.blocks_in_a_row > 0 }, Occasion::Stop);
        self.check_bounded_context();
        self.check_no_dead_end();
        match self.claude.next_ruling.take() {
            Some(Ruling::EndTurn) => self.agent.intent = intent,
            ruling => return (reply.tells_model || ruling.is_some()) && !reply.ends_turn,
        }
        false
    }

    /// What `ctxswitch now` does, if it does not refuse. A session that waits for its user would get a prompt instead.
    pub fn ask_now(&mut self) {
        let needs_user = matches!(self.seat.watcher().run_state(), RunState::NeedsUser(_));
        if needs_user || self.ledger.user_halted || self.ledger.is_braked {
            return;
        }
        let is_barred = matches!(self.seat.watcher().reset_state(), ResetState::Barred { .. });
        if self.claude.replaced || self.seat.session.is_planning() || (self.is_claimed() && !is_barred) {
            return;
        }
        let idle = !(self.seat.session.turn == Turn::Running && self.activity() == Activity::Busy);
        self.user_acts();
        self.ledger.user_ran_now = true;
        self.hook(Input::Requested { idle }, Occasion::Other);
        idle.then(|| self.soon(0, Happening::NowGivesUp));
    }

    pub fn give_up_on_now(&mut self) {
        if let Some(owed) = self.seat.watcher().owed().filter(|owed| owed.by_user && owed.sends == 0) {
            // The command says that the session was not prompted, unless it is only busy.
            self.ledger.reported |= owed.held.as_ref().is_none_or(|held| held.cause != Cause::Busy);
            self.hook(Input::Withdrawn, Occasion::Other);
        }
    }

    pub fn is_claimed(&self) -> bool {
        let claim = self.folders.iter().rfind(|folder| folder.request.session == self.seat.session.id);
        claim.is_some_and(|folder| folder.receipt().end.is_none() || folder.may_have_cleared())
    }

    /// Checks the claim, and probes.
    fn prepare_ask(&mut self) -> Result<Reach, String> {
        self.ledger.asked_at = self.agent.tokens;
        self.inbox = None;
        if self.setup.route == Route::Native && self.claude.mod_saw_esc {
            return Err("the mod takes no line after Esc".into());
        }
        if self.is_claimed() || self.claude.replaced || self.by_mischance(self.setup.unreliable * 4) {
            return Err("it cannot be claimed or reached".into());
        }
        let in_process = self.setup.route == Route::Native;
        Ok(Reach { has_queued_input: !in_process && !self.claude.queue.is_empty(), in_process })
    }

    pub fn token(&self) -> Token {
        let is_native = self.setup.route == Route::Native;
        Token(if is_native { format!("{}:{}", self.claude.mod_loads, self.claude.mod_moves) } else { String::new() })
    }

    fn schedule(&mut self, declared: Option<Status>, forced: Option<Forced>, carried_workers: Vec<String>) -> Input {
        let inbox = self.inbox.take();
        let reach = self.prepare_ask();
        self.inbox = inbox;
        match reach {
            Err(why) => return Input::NotScheduled(NotScheduled::Failed(why)),
            Ok(reach) if reach.has_queued_input => return Input::NotScheduled(NotScheduled::InputQueued),
            Ok(_) if self.disk_full => return Input::NotScheduled(NotScheduled::Failed("the disk is full".into())),
            Ok(_) => {}
        }
        let (deadline, backend) = (Deadline::new(DEADLINE).unwrap(), "sim".parse().unwrap());
        let launch = self.setup.launches.then(|| Launch {
            opens_nothing: false,
            left_project: None,
            asker: reset::Asker::Session,
            is_foreign: false,
            project: "/".into(),
            session: "launched".parse().unwrap(),
            claude: "claude".into(),
            config_dir: None,
            prompt: FirstPrompt::Bootstrap,
            route: TabRoute { launcher: "sim".parse().unwrap(), beside: None },
            timeout: deadline,
            old: OldSession::End,
        });
        let is_clean = self.claude.input.is_empty() && !self.claude.picker && !self.claude.copy_mode;
        let pane = (self.setup.route != Route::Native).then(|| Pane { socket: String::new(), id: String::new() });
        let plan = ResetPlan {
            seat: &self.seat,
            checkpoint: &Checkpoint::parse(&crate::common::checkpoint(().into())).unwrap(),
            route: reset::Route { backend, pane, passed_over: Vec::new() },
            policy: reset::Policy {
                idle_deadline: deadline,
                clear_deadline: deadline,
                ack_deadline: deadline,
                ..Default::default()
            },
            snapshot: CheckpointSnapshot {
                counts: self.seat.session.counts,
                token: self.token(),
                clean_at: is_clean.then(|| self.wall()),
                carried_workers,
            },
            note: None,
            retry: Retry::Latest,
            stop: None,
            launch,
            declared,
            forced,
        };
        let mut request = plan.request(None, self.wall());
        // A position in the transcript, which the model keeps as a time.
        request.transcript_length = Some(self.now as u64);
        let id = request.id.clone();
        self.claude.queued_clear.take_if(|(clear, _)| !clear.stands());
        self.ledger.user_spoke_since_request &= matches!(self.tab, Tab::WorksSince(_));
        self.seat.note_request(id.clone());
        self.folders.push(Folder {
            request,
            is_held: true,
            never_cleared: false,
            corrupt: false,
            corrupt_at_intent: false,
            clear_entered: false,
            is_taken_back: false,
            bootstraps: 0,
            acknowledged: false,
        });
        // Troubles are aimed at resets as well as strewn over the session.
        while self.now + 7000 < self.setup.calm_from && self.rng.u8(..5) < 2 {
            let (at, length, (begin, end)) = (self.span(), self.span(), trouble(&mut self.rng));
            self.plan(at, begin);
            end.into_iter().for_each(|end| self.plan(at + length, end));
        }
        Input::Scheduled(id)
    }
}
