//! Sessions and processes that come and go: clears, `/resume`, forks, crashes, reboots and starting again.

use ctxswitch_rules::Sender;
use ctxswitch_rules::chain::{Chain, Event};
use ctxswitch_rules::drive::{self, Action, Asked, Logs};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::place::{Mode, SeatId};
use ctxswitch_rules::restart::Restart;
use ctxswitch_rules::seat::{Ending, Fact, Start};
use ctxswitch_rules::watcher::{Errand, PromptKind};
use ctxswitch_rules::{Pid, SessionId};

use super::hooks::heard;
use super::machine::Sim;
use super::script::{Guard, Happening, Route};
use super::world::{Agent, Claude, Intent, MODES, Tracked, World};

impl World {
    pub fn new_session_id(&mut self) -> SessionId {
        self.sessions_begun += 1;
        format!("s{}", self.sessions_begun).parse().unwrap()
    }

    /// The process goes on with another session, whose agent this is. The task's progress is in the files, and stays.
    fn switch_to(&mut self, session: SessionId, agent: Agent, start: Start) {
        let agent = Agent { steps_left: self.agent.steps_left, spins_left: self.agent.spins_left, ..agent };
        let left = (std::mem::replace(&mut self.claude.session, session), std::mem::replace(&mut self.agent, agent));
        self.saved.insert(left.0, left.1);
        (self.claude.queued_clear, self.claude.busy, self.claude.heard_at, self.claude.interrupted_at) =
            (None, true, None, None);
        (self.ledger.asked_at, self.ledger.forced_at, self.ledger.has_missed_start) =
            (self.agent.tokens, self.agent.tokens, false);
        self.claude.fails_next_reply.take_if(|outlook| outlook.is_cured_by_reset());
        self.claude.failure.take_if(|_| start != Start::Fork);
        (self.claude.limit_ends_at, self.claude.has_limit_menu, self.ledger.awaits_retry) = (None, false, false);
        self.soon(0, Happening::SessionStarts(start));
    }

    /// `is_ours` says whether the new session is to go on with the work.
    pub fn clear(&mut self, is_ours: bool) {
        self.ledger.cleared_from = Some(self.seat().session.id.clone());
        // The user's own clear cannot be told from ours while that is on its way, and is then followed by the handoff.
        let is_awaited = |latest: &&Tracked| {
            latest.made.session == self.seat().session.id && (latest.intends_clear || latest.outcome.is_none())
        };
        let handoff = self.requests.last().filter(|it| is_ours || is_awaited(it)).map(|latest| latest.made.id.clone());
        // Such a session has begun a chain of its own.
        self.is_untraceable().then(|| (self.agent.earlier_words, self.ledger.resets_in_vain) = (Vec::new(), 0));
        let earlier_words =
            if is_ours { [&self.agent.earlier_words[..], &self.agent.own_words].concat() } else { Vec::new() };
        let (has_unread_handoff, has_no_task, session) = (is_ours, !is_ours, self.new_session_id());
        let agent = Agent {
            intent: Intent::Clueless,
            has_unread_handoff,
            has_no_task,
            has_note: std::mem::take(&mut self.claude.has_note),
            chose_to_stop: has_no_task,
            handoff,
            earlier_words,
            ..Agent::default()
        };
        if is_ours {
            self.ledger.resets_in_vain += 1;
        } else {
            (self.ledger.spent, self.ledger.chain_began, self.ledger.has_open_question) =
                (0, self.sessions_begun, false);
        }
        self.switch_to(session, agent, Start::Clear);
    }

    /// Whether a command that the user types acts at once.
    pub fn is_at_rest(&self) -> bool {
        !self.claude.busy && self.claude.queue.is_empty() && !self.has_clear_queued()
    }

    /// The user picks the session that the latest reset of this chain has replaced, and then tells it to go on.
    pub fn go_back(&mut self) {
        let is_of_chain = |id: &&SessionId| id.as_str()[1..].parse::<u32>().unwrap() >= self.ledger.chain_began;
        let earlier = self.ledger.cleared_from.as_ref().filter(is_of_chain).filter(|id| **id != self.claude.session);
        let Some((id, agent)) =
            earlier.and_then(|id| Some((id.clone(), self.saved.get(id).filter(|it| it.tokens > 0)?.clone())))
        else {
            return;
        };
        self.ledger.states.insert("went back");
        self.user_acts();
        (self.ledger.was_clear_queued, self.ledger.has_lost_turn) = (false, false);
        self.switch_to(
            id,
            Agent { intent: Intent::Work, chose_to_stop: true, has_no_task: true, has_unread_handoff: false, ..agent },
            Start::Resume,
        );
        self.soon(3000, Happening::Type(Box::new(Happening::Prompt)));
    }

    pub fn fork(&mut self) {
        if self.agent.tokens > 0 {
            self.ledger.states.insert("forked");
            self.agent.was_untraceable = self.is_untraceable();
            let session = self.new_session_id();
            self.switch_to(session, Agent { copy_of: Some(self.session()), ..self.agent.clone() }, Start::Fork);
        }
    }

    /// Shift+Tab, which fires no hook. The mod reports it.
    pub fn set_mode(&mut self, mode: &'static str) {
        (self.claude.mode, self.claude.keyed_at_wall, self.ledger.is_mode_logged) = (mode, self.wall(), false);
        self.report_mode();
    }

    pub fn report_mode(&mut self) {
        let (seat, mode) = (self.claude.seat, Mode::named(self.claude.mode));
        if self.setup.route == Route::Native && !self.breaks(Guard::ModeChange) {
            self.disk.file(seat).into_iter().for_each(|file| file.seat.followed_mode = Some(mode.clone()));
            self.rung = true;
        }
    }

    /// `ending` is what its SessionEnd hook says, if that runs.
    pub fn exit(&mut self, ending: Option<Ending>) {
        self.agent.was_untraceable = self.is_untraceable();
        ending.map(|ending| self.hook(heard(Fact::Ending(ending))));
        // A turn that another hook has sent on from its Stop is not known to run until its next hook.
        let is_in_turn =
            self.claude.in_turn && self.claude.hooked_turn == self.claude.turn && self.claude.blocks_in_a_row == 0;
        let is_in_mid_work = is_in_turn || !(self.agent.chose_to_stop || self.ledger.reported);
        self.ledger.was_cut_short = ending.is_none()
            && is_in_mid_work
            && self.agent.tokens > 0
            && !(self.is_braked() || self.agent.was_untraceable || self.ledger.is_blind || self.ledger.has_disk_failed);
        self.agent.chose_to_stop &= !self.claude.in_turn;
        (self.claude.exited, self.claude.replaced, self.claude.in_turn, self.rung) =
            (true, true, false, self.supervised.is_some());
    }

    pub fn crash(&mut self, loses_power: bool) {
        self.ledger.states.insert(if loses_power { "rebooted" } else { "crashed" });
        self.exit(None);
        if loses_power {
            (self.supervised, self.rung, self.kill_due, self.booted_at) = (None, false, true, self.now);
            self.disk.lose_power(&mut self.rng);
        }
        self.ledger.is_mode_known = !loses_power || self.ledger.is_mode_logged;
        let runs_resume = self.rng.u8(..4) > 0;
        runs_resume.then(|| self.soon(6000, Happening::Resume));
    }

    /// `ctxswitch resume --all`.
    pub fn resume_all(&mut self) {
        let (chains, dies_in) =
            (Vec::from_iter(self.disk.logs.values().map(|log| log.chain.id.clone())), self.hook_dies_in.take());
        for id in chains {
            self.briefly(|sim| {
                drive::resume(sim, &id, Asked::default(), &|chain, restart| sim.start_again(chain, restart))
            });
        }
        self.hook_dies_in = dies_in;
        // The same command ends a `stop`.
        self.ledger.is_stopped &= !self.is_starting;
    }

    pub fn start_process(&mut self, session: SessionId, agent: Agent, mode: &'static str) {
        let old = &self.claude;
        let seat = SeatId { pid: Pid(old.seat.pid.0 + 1), start: 0 };
        let new = Claude {
            turn: old.turn + 1,
            is_api_down: old.is_api_down,
            keyed_at_wall: old.keyed_at_wall,
            mode,
            ..Claude::new(seat, old.session.clone())
        };
        (self.claude, self.is_starting, self.ledger.was_cut_short) = (new, false, false);
        // The user has asked for it, or has asked for that to be done for them.
        (self.ledger.user_halted, self.ledger.pressed_esc, self.ledger.effort) = (false, false, 0);
        (self.ledger.was_clear_queued, self.ledger.is_paused, self.ledger.steps_over_budget) = (false, false, 0);
        (self.ledger.resets_in_vain, self.ledger.dialog_left_at) = (0, None);
        // A session that is resumed has its own last turn.
        self.ledger.has_lost_turn &= agent.tokens == 0;
        self.agenda.retain(|_, happening| !happening.belongs_to_process());
        let start = if self.saved.contains_key(&session) || session == self.claude.session {
            Start::Resume
        } else {
            Start::Startup
        };
        self.switch_to(session, agent, start);
        self.take_input(Some((Sender::Own, PromptKind::Errand(Errand::Resume))), None);
    }
}

impl Sim<'_> {
    /// Opens a tab for a chain that the driver has chosen to start again.
    pub fn start_again(&self, chain: &Chain, restart: &Restart) -> Result<Action> {
        let mode = drive::mode_for_restart(self, chain, restart, None).map_or(Mode::named("default"), |(_, mode)| mode);
        let (mut session, mut world) = (chain.current.clone(), self.step());
        let saved = if session == world.claude.session { Some(&world.agent) } else { world.saved.get(&session) };
        let agent = saved.unwrap_or(&world.agent).clone();
        // A session that has said nothing cannot be resumed, so another takes its place.
        let replaced = chain.creator_of(&session).filter(|_| agent.tokens == 0 && agent.own_words.is_empty());
        if let Some(request) = replaced {
            session = world.new_session_id();
            drop(world);
            self.log(&chain.id, Event::SessionPromised(session.clone(), request.clone()))?;
            world = self.step();
        }
        let (is_only_copy, is_wider) =
            (world.claude.exited && !world.is_starting, mode.width() > Mode::named(world.claude.mode).width());
        let is_mode_known = world.ledger.is_mode_known;
        world.require(is_only_copy, "a second copy of a chain was started");
        world.require(!(is_wider && is_mode_known), "no wider: it is started in a mode that allows more than it had");
        world.ledger.states.insert("started again");
        world.is_starting = true;
        world.soon(
            0,
            Happening::ProcessStarts(session, agent.into(), MODES.into_iter().find(|name| mode.is(name)).unwrap()),
        );
        Ok(Action::Started { attach: None })
    }
}
