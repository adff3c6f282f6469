//! The invariants of liveness, and those of words, brakes and `status`. Each is judged by what is true in the world, and
//! not by what is on record.

use ctxswitch_rules::chain::{Phase, Standing};
use ctxswitch_rules::drive::{self, Logs, Reply};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::reset::Outcome;
use ctxswitch_rules::seat::{ContextSize, Fact, Report, Seat, Start};
use ctxswitch_rules::watcher::*;
use ctxswitch_rules::{Sender, Turn, Uptime};

use super::machine::{Actor, Sim};
use super::script::{Guard, Route};
use super::world::{DEADLINE, GROWTH, HARD_LIMIT, Intent, LIMIT, NO_PROGRESS, Tab, World};

/// The longest step of a repeated ask and the longest backoff, each with the reply that crosses it.
const MAX_GROWTH_UNASKED: u64 = 2 * (40_000 + GROWTH);
const MAX_EFFORT: u32 = 45;
const MAX_STEPS_OVER_BUDGET: u32 = 5;
/// How long a supervisor that was killed takes to find out that the new tab works.
const HANDOVER_LAG: i64 = 3500;

impl World {
    /// What `status` says of the chain of the latest process.
    fn standing(&mut self) -> Standing {
        let (id, seat, now) = (self.claude.seat, self.seat().clone(), self.wall());
        let sim = &Sim::new(self, Actor::Observer);
        let live = drive::recall_seat(sim, id, now)
            .ok()
            .filter(|_| drive::Seats::is_alive(sim, id))
            .map(|seat| drive::live(sim, &seat));
        let chain = sim.chain(&seat.session.chain).unwrap();
        chain.standing(live.as_ref(), drive::cut_short(sim, &chain), || None)
    }

    /// Whether the user wants it to stop here.
    pub fn is_braked(&self) -> bool {
        let is_halted = matches!(self.seat().watcher.run_state(), RunState::NeedsUser(Need::Braked(_)));
        let is_for_quota = self.ledger.quota_ends_at.is_some() && !self.is_over_quota();
        let has_halted = self.ledger.is_braked && !is_for_quota;
        has_halted
            || self.is_over_budget()
            || self.is_over_quota()
            || (is_halted && self.seat().watcher.awaited_quota().is_none())
    }

    /// Before each reply, which is when a session has waited longest.
    pub fn check_healthy_is_not_flagged(&mut self) {
        let is_flagged = self.setup.is_healthy && self.standing().needs_user;
        self.require(!is_flagged, "status is true: a healthy session needs the user");
    }

    pub fn check_dialog_is_shown(&mut self) {
        let is_shown = !self.has_record() || self.disk.seats.last().unwrap().is_torn || self.standing().needs_user;
        // If the hook that began the turn was killed, a dialog that fires none passes for the menu of a usage limit.
        let is_shown = is_shown || (self.ledger.is_blind && self.seat().may_show_limit_menu());
        self.require(is_shown, "status is true: a dialog is open, and it does not need the user");
    }

    /// Invariants 1, 2 and 6, and the truth of `status`, once nothing more is going to happen.
    pub fn check_end(&mut self) {
        if matches!(self.tab, Tab::WorksSince(_)) || self.violation.is_some() {
            return;
        }
        let standing = self.standing();
        self.trace(|| format!("at the end: {} {:?} {:?}", standing.phase, standing.attention, self.seat().watcher));
        let is_shown = standing.phase == Phase::Died || !self.ledger.was_cut_short || self.ledger.user_halted;
        self.require(is_shown, "status is true: it was cut short, and is not shown as dead");
        let is_asking = standing.needs_user && standing.question.is_some();
        let is_elsewhere = self.is_untraceable() || self.ledger.has_missed_start;
        let is_answer_waiting = self.disk.letters.iter().any(|(to, _)| *to == self.seat().session.chain);
        self.require(
            !self.ledger.has_open_question || is_asking || is_elsewhere || is_answer_waiting,
            "status is true: its question is not shown",
        );
        let has_evidence = standing.phase != Phase::Finished || self.ledger.has_written_done;
        self.require(has_evidence, "status is true: it is shown as finished, with no evidence");
        if self.claude.exited {
            return;
        }
        self.check_replies_have_arrived();
        let (seat, is_busy) = (self.seat().clone(), self.claude.subagent);
        let (claude, watcher) = (&self.claude, &seat.watcher);
        let is_braked = self.is_braked();

        // Esc has kept the bootstrap back, and `status` shows the request that has failed by it.
        let was_interrupted = seat.session.awaited_bootstrap().is_some()
            && *watcher.run_state() == RunState::NeedsUser(Need::Interrupted);
        // One that is not waiting for us is then no worse off than without us.
        let is_own_stop = self.agent.intent == Intent::Work || self.agent.has_no_task || self.agent.steps_left == 0;
        let is_unknown = self.ledger.is_blind && (is_own_stop || watcher.needs_user());
        if self.is_untraceable() || was_interrupted || is_unknown || self.ledger.has_cancelled_wait {
            return;
        }
        let chose_to_stop = self.agent.chose_to_stop || self.ledger.has_open_question || is_asking;
        let is_stranded = !chose_to_stop && !is_braked && !self.ledger.user_halted && !seat.paused;
        // A subagent that never reports makes it look busy, unless both it and the end of the turn are on record.
        let is_unrecorded = claude.subagent
            && (seat.workers.running().is_empty() || self.ledger.is_blind || seat.session.turn == Turn::Running);
        let is_covered = claude.replaced || claude.picker || claude.copy_mode || is_unrecorded;
        let way_is_clear = !is_covered && (self.setup.route == Route::Native || claude.input.is_empty());
        let has_tried = match watcher.run_state() {
            RunState::NeedsUser(Need::ApiError) => !self.ledger.awaits_retry || claude.is_api_down,
            RunState::NeedsUser(Need::Restart(_) | Need::HandoffUnread) => true,
            _ => false,
        };
        // Its Stop hook failed before it could nudge, and the request's outcome has told the user.
        let was_told_instead = seat.session.has_unread_handoff() && self.ledger.reported;
        let was_told_once = self.ledger.was_ever_reported
            && (self.ledger.is_blind || *watcher.run_state() == RunState::NeedsUser(Need::HandoffUnread));
        let needs_attention = standing.attention.is_some() || was_told_instead || self.ledger.user_halted;
        self.require(
            !self.agent.has_unread_handoff || needs_attention,
            "handoff read: it is unread, and nothing says so",
        );
        self.require(
            !(is_stranded && way_is_clear) || has_tried || was_told_instead,
            "restart: the way is clear, and no turn has come",
        );
        self.require(
            !is_stranded || self.ledger.reported || was_told_once,
            "no orphan: the agent is stopped, and the user does not know",
        );
        self.require(
            standing.phase != Phase::Working || is_busy,
            "status is true: it is shown as working, and never will",
        );
        self.require(
            standing.phase != Phase::Finished || !is_stranded,
            "status is true: it is shown as finished, and is not",
        );
        self.require(!is_stranded || standing.needs_user, "status is true: it is stopped, and does not need the user");
    }

    /// With no SessionStart, a session in which the model has spoken looks like one that the user has resumed. The
    /// request's outcome has told the user.
    pub fn is_untraceable(&self) -> bool {
        self.agent.was_untraceable
            || self.ledger.has_missed_start
                && self.agent.tokens > 0
                && self.seat().session.successor.is_none()
                && self.requests.iter().any(|it| {
                    Some(&it.made.id) == self.agent.handoff.as_ref() && it.outcome.is_none_or(Outcome::is_failure)
                })
    }

    /// The new session reads its handoff.
    pub fn check_handoff(&mut self) {
        let Some(id) = self.agent.handoff.clone() else { return };
        self.tracked(&id).was_read = true;
        let carried = self
            .disk
            .logs
            .values()
            .find(|log| log.chain.remembers(&id))
            .map(|log| log.chain.memory_at(Some(&id)).words);
        let is_whole = carried.is_some_and(|it| {
            it.incomplete || self.agent.earlier_words.iter().all(|said| it.words.iter().any(|word| word.text == *said))
        });
        // One that could not be brought up to date says so, and what was typed behind the clear comes again.
        let is_outdated = self.seat().session.successor.as_ref().is_some_and(|it| it.is_outdated);
        self.require(
            is_whole || (is_outdated && self.ledger.has_disk_failed),
            "no word lost: the handoff lacks a prompt, and does not say so",
        );
    }

    /// At each clear of ours.
    pub fn check_no_progress(&mut self) {
        (self.ledger.resets_in_vain >= NO_PROGRESS).then(|| self.ledger.states.insert("no progress"));
        self.require(self.ledger.resets_in_vain <= NO_PROGRESS + 1, "no progress: it is reset again and again");
    }

    pub fn check_subagent_is_braked(&mut self, reply: &Reply) {
        let must_be_refused = self.ledger.is_braked && self.is_over_budget() && reply.seat.is_some();
        self.require(!must_be_refused || reply.refusal.is_some(), "brakes hold: a subagent works on past the budget");
    }

    pub fn note_message(&mut self, message: &Message) {
        self.ledger.is_braked |= *message == Message::Brake;
        if matches!(message, Message::Ask { .. } | Message::Reminder | Message::Rejection(_)) {
            self.ledger.asked_at = self.agent.tokens;
        }
    }

    /// Invariant 3.
    pub fn check_bounded_context(&mut self) {
        let is_handing_over = matches!(
            self.seat().watcher.reset_state(),
            ResetState::Resetting(_) | ResetState::Retired(_) | ResetState::Barred { behind_turn: Some(_), .. }
        );
        let is_halted = self.ledger.pressed_esc || (self.ledger.is_esc_in_doubt && self.seat().session.halted);
        let is_held = self.seat().paused || is_halted || self.claude.is_planning();
        if is_held
            || self.has_clear_queued()
            || is_handing_over
            || !self.setup.rearm
            || self.is_over_budget()
            || self.is_over_quota()
        {
            self.ledger.asked_at = self.agent.tokens;
        }
        let unasked = self.agent.tokens.saturating_sub(self.ledger.asked_at.max(self.seat().limit(LIMIT.at).0));
        self.require(unasked <= MAX_GROWTH_UNASKED, "bounded context: it has grown far, and was not asked");
    }

    /// Invariant 3 too: past `limit.hard`, a reset is tried although the agent has written nothing.
    pub fn check_hard_limit(&mut self, has_just_written: bool) {
        let is_watching =
            matches!(self.seat().watcher.reset_state(), ResetState::Asked(_) | ResetState::Backoff { .. });
        if !is_watching
            || self.seat().paused
            || self.ledger.pressed_esc
            || self.claude.is_planning()
            || self.claude.subagent
            || !self.seat().workers.running().is_empty()
            || self.is_over_quota()
            // A checkpoint that is refused leaves the inbox at once.
            || self.inbox.is_some()
            || self.seat().watcher.open_ask().is_some_and(|_| self.agent.intent != Intent::Work && has_just_written)
            || self.is_over_budget()
        {
            self.ledger.forced_at = self.agent.tokens;
        }
        let untried = self.agent.tokens.saturating_sub(self.ledger.forced_at.max(HARD_LIMIT));
        self.require(!self.setup.has_hard_limit || untried <= 3 * GROWTH, "hard limit: it has grown far past it");
    }

    /// Invariant 7 too, at each step of work. A request that is under way may finish first, and has its own deadlines.
    pub fn check_budget(&mut self) {
        let is_resetting = self.requests.last().is_some_and(|latest| self.disk.is_held(latest.made.id.as_str()));
        // Such a session begins a chain of its own.
        self.is_untraceable().then(|| self.ledger.spent = self.agent.cost);
        let is_over = self.is_over_budget() || self.is_over_quota();
        self.ledger.steps_over_budget =
            if is_over { self.ledger.steps_over_budget + u32::from(!is_resetting) } else { 0 };
        self.require(self.ledger.steps_over_budget <= MAX_STEPS_OVER_BUDGET, "brakes hold: the work goes on past it");
    }

    /// Invariant 4, tried on copies of the record.
    pub fn check_no_dead_end(&mut self) {
        let Some(seat) = self.has_record().then(|| self.seat().clone()) else { return };
        let state = seat.watcher.reset_state();
        if matches!(state, ResetState::Barred { .. } | ResetState::Retired(_) | ResetState::Resetting(_))
            || seat.session.id != self.session()
        {
            return;
        }
        let is_ended = self.requests.last().is_some_and(|latest| !self.disk.is_held(latest.made.id.as_str()));
        let is_for_ever = is_ended
            && !(self.ledger.has_disk_failed || self.ledger.has_missed_start)
            && self.tab == Tab::None
            && self.is_claimed();
        self.require(!is_for_ever, "no dead end: a request that nothing follows still claims the session");

        if seat.paused
            || seat.session.halted
            || seat.session.is_planning()
            || self.is_braked()
            || self.ledger.is_braked
            || seat.watcher.quota_in_force().is_some()
        {
            return;
        }
        let retry = RetryPolicy { enabled: true, first_wait: DEADLINE, give_up: DEADLINE };
        let policy = Policy {
            watches_limit: true,
            rearm: self.setup.rearm,
            drain_deadline: DEADLINE,
            in_place: true,
            retry,
            fresh_tasks: false,
            is_headless: false,
        };
        let asks = |seat: &mut Seat, input, occasion| {
            let around = Surroundings { occasion, is_over: true, ..Surroundings::default() };
            let effects = seat.watch(input, &around, LIMIT.at, &policy, Uptime::default());
            effects.list.iter().any(|effect| matches!(effect, Effect::PrepareAsk(_)))
        };
        let after_handoff = asks(&mut seat.clone(), Input::Prompt(Sender::User, PromptKind::Handoff), Occasion::Prompt);
        let mut seat = seat;
        seat.apply(&Report::of(Fact::Started(Start::Compact)), self.wall());
        (!self.breaks(Guard::Compaction)).then(|| asks(&mut seat, Input::Compacted, Occasion::Other));
        seat.session.measure(ContextSize { tokens: Tokens(10_000_000), at: self.wall() });
        let after_compaction = asks(&mut seat, Input::Boundary(Batch::default()), Occasion::Boundary);
        self.require(after_handoff && after_compaction, "no dead end: /handoff or a compaction leads to no ask");
    }

    /// Invariant 5, when the old session has done some work.
    pub fn check_one_worker(&mut self) {
        let has_successor = matches!(self.tab, Tab::WorksSince(since) if self.now > since + HANDOVER_LAG);
        self.require(
            !has_successor || self.ledger.user_spoke_since_request || self.ledger.is_blind,
            "one worker: two sessions do the task",
        );
    }

    /// Invariant 7, at each line, clear or blocked Stop of ours.
    pub fn note_effort(&mut self) {
        self.ledger.effort += 1;
        self.require(self.ledger.effort <= MAX_EFFORT, "bounded effort: it goes on with no progress");
    }

    /// Invariant 8, at each send.
    pub fn check_user_wins(&mut self) {
        let is_known = self.ledger.is_paused || !self.ledger.is_esc_in_doubt;
        self.require(!(self.ledger.user_halted && is_known), "the user wins: something was sent after Esc or pause");
    }
}
