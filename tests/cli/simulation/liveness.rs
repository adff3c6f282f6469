//! The eight invariants of liveness. Each is judged by what is true in the world, and not by what is on record.

use ctxswitch_rules::Sender;
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::seat::{ContextSize, Fact, Report, Start};
use ctxswitch_rules::watcher::{Batch, Effect, Input, Message, Need, Occasion, PromptKind, ResetState, RunState};

use super::world::{GROWTH, HARD_LIMIT, LIMIT, Route, Tab, World};

/// The longest step of a repeated ask and the longest backoff, each with the reply that crosses it.
const MAX_GROWTH_UNASKED: u64 = 2 * (40_000 + GROWTH);
const MAX_EFFORT: u32 = 30;
const MAX_STEPS_OVER_BUDGET: u32 = 5;
/// How long a supervisor that was killed takes to find out that the new tab works.
const HANDOVER_LAG: i64 = 3500;

impl World {
    /// Invariants 1, 2 and 6, once nothing more is going to happen.
    pub fn check_end(&mut self) {
        let (claude, watcher) = (&self.claude, self.seat.watcher());
        if claude.exited || matches!(self.tab, Tab::WorksSince(_)) {
            return;
        }
        let is_braked = self.ledger.is_braked
            || matches!(watcher.run_state(), RunState::NeedsUser(Need::Braked(_))) && self.is_over_budget();

        // Esc has kept the bootstrap back, and `status` shows the request that has failed by it.
        let was_interrupted = self.seat.session.awaited_bootstrap().is_some()
            && *watcher.run_state() == RunState::NeedsUser(Need::Interrupted);
        if self.is_untraceable() || was_interrupted {
            return;
        }
        let is_stranded = !self.agent.chose_to_stop && !is_braked && !self.ledger.user_halted && !self.seat.paused;
        let is_covered = claude.replaced || claude.picker || claude.copy_mode;
        let way_is_clear = !is_covered && (self.setup.route == Route::Native || claude.input.is_empty());
        let has_tried = match watcher.run_state() {
            RunState::NeedsUser(Need::ApiError) => !self.ledger.awaits_retry,
            RunState::NeedsUser(Need::Restart(_) | Need::HandoffUnread) => true,
            _ => false,
        };
        // Its Stop hook failed before it could nudge, and the request's outcome has told the user.
        let was_told_instead = self.seat.session.has_unread_handoff() && self.ledger.reported;
        let needs_attention = self.seat.attention(LIMIT.at).is_some() || was_told_instead || self.ledger.user_halted;
        self.require(
            !self.agent.has_unread_handoff || needs_attention,
            "handoff read: it is unread, and nothing says so",
        );
        self.require(
            !(is_stranded && way_is_clear) || has_tried || was_told_instead,
            "restart: the way is clear, and no turn has come",
        );
        self.require(
            !is_stranded || self.ledger.reported,
            "no orphan: the agent is stopped, and the user does not know",
        );
    }

    /// With no SessionStart, a session in which the model has spoken looks like one that the user has resumed. The
    /// request's outcome has told the user.
    pub fn is_untraceable(&self) -> bool {
        self.ledger.has_missed_start
            && self.agent.tokens > 0
            && self.seat.session.successor.is_none()
            && self.folders.last().is_some_and(|folder| folder.receipt().needs_user())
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
            self.seat.watcher().reset_state(),
            ResetState::Resetting(_) | ResetState::Retired(_) | ResetState::Barred { behind_turn: Some(_), .. }
        );
        let is_held = self.seat.paused || self.ledger.pressed_esc || self.claude.is_planning;
        if is_held || is_handing_over || !self.setup.rearm || self.is_over_budget() {
            self.ledger.asked_at = self.agent.tokens;
        }
        let unasked = self.agent.tokens.saturating_sub(self.ledger.asked_at.max(self.seat.limit(LIMIT.at).0));
        self.require(unasked <= MAX_GROWTH_UNASKED, "bounded context: it has grown far, and was not asked");
    }

    /// Invariant 3 too: past `limit.hard`, a reset is tried although the agent has written nothing.
    pub fn check_hard_limit(&mut self) {
        let is_watching =
            matches!(self.seat.watcher().reset_state(), ResetState::Asked(_) | ResetState::Backoff { .. });
        if !is_watching
            || self.seat.paused
            || self.ledger.pressed_esc
            || self.claude.is_planning
            || self.claude.subagent
            || self.inbox.is_some()
            || self.is_over_budget()
        {
            self.ledger.forced_at = self.agent.tokens;
        }
        let untried = self.agent.tokens.saturating_sub(self.ledger.forced_at.max(HARD_LIMIT));
        self.require(!self.setup.has_hard_limit || untried <= 3 * GROWTH, "hard limit: it has grown far past it");
    }

    /// Invariant 7 too, at each step of work. A request that is under way may finish first, and has its own deadlines.
    pub fn check_budget(&mut self) {
        let is_resetting = self.folders.last().is_some_and(|folder| folder.is_held);
        self.ledger.steps_over_budget += u32::from(self.is_over_budget() && !is_resetting);
        self.require(self.ledger.steps_over_budget <= MAX_STEPS_OVER_BUDGET, "budget: the work goes on past it");
    }

    /// Invariant 4, tried on copies of the record.
    pub fn check_no_dead_end(&mut self) {
        let state = self.seat.watcher().reset_state().clone();
        if matches!(state, ResetState::Barred { .. } | ResetState::Retired(_) | ResetState::Resetting(_)) {
            return;
        }
        let is_for_ever = self.is_claimed() && !self.ledger.has_disk_failed && self.tab == Tab::None;
        self.require(!is_for_ever, "no dead end: a request that nothing follows still claims the session");
        if self.seat.paused || self.seat.session.halted || self.seat.session.is_planning() || self.is_over_budget() {
            return;
        }
        let asks = |effects: &[Effect]| {
            effects.iter().any(|effect| matches!(effect, Effect::PrepareAsk(_) | Effect::Force { .. }))
        };
        let handoff = Input::Prompt(Sender::User, PromptKind::Handoff);
        let after_handoff = asks(&self.watch(&mut self.seat.clone(), handoff, Occasion::Prompt).list);

        let mut seat = self.seat.clone();
        seat.apply(&Report::new(self.session(), Fact::Started(Start::Compact)), self.wall());
        self.watch(&mut seat, Input::Compacted, Occasion::Other);
        [GROWTH, 10_000_000]
            .into_iter()
            .for_each(|size| seat.session.measure(ContextSize { tokens: Tokens(size), at: self.wall() }));
        let after_compaction = asks(&self.watch(&mut seat, Input::Boundary(Batch::default()), Occasion::Boundary).list);
        self.require(after_handoff && after_compaction, "no dead end: /handoff or a compaction leads to no ask");
    }

    /// Invariant 5, when the old session has done some work.
    pub fn check_one_worker(&mut self) {
        let has_successor = matches!(self.tab, Tab::WorksSince(since) if self.now > since + HANDOVER_LAG);
        self.require(!has_successor || self.ledger.user_spoke_since_request, "one worker: two sessions do the task");
    }

    /// Invariant 7, at each line, clear or blocked Stop of ours.
    pub fn note_effort(&mut self) {
        self.ledger.effort += 1;
        self.require(self.ledger.effort <= MAX_EFFORT, "bounded effort: it goes on with no progress");
    }

    /// Invariant 8, at each send.
    pub fn check_user_wins(&mut self) {
        self.require(!self.ledger.user_halted, "the user wins: something was sent after Esc or pause");
    }
}
