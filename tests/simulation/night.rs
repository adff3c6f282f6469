//! What stops a session that nobody watches: usage limits, quotas, dialogs, and subagents that spend.

use ctxswitch_rules::Delivery;
use ctxswitch_rules::drive::Command;
use ctxswitch_rules::seat::Fact;
use ctxswitch_rules::watcher::{Input, Need, RunState};

use super::hooks::{call, heard, of_subagent};
use super::script::{AtLimit, Guard, Happening, Route, Tool};
use super::world::World;

pub const QUESTION: &str = "Which database should it use?";
const MAX_SUBAGENT_STEPS_OVER_BUDGET: u32 = 1;

impl World {
    pub fn hit_usage_limit(&mut self) {
        let lasts = 4000 + self.span();
        (self.claude.limit_ends_at, self.ledger.user_ran_now) = (Some(self.now + lasts), false);
        self.claude.has_limit_menu = self.setup.at_limit == AtLimit::OpensMenu;
        self.plan(lasts, Happening::UsageLimitEnds);
    }

    pub fn end_usage_limit(&mut self) {
        match self.setup.at_limit {
            _ if self.claude.limit_ends_at.is_none_or(|at| at > self.now) => {}
            AtLimit::Continues if !self.ledger.pressed_esc => self.happen(Happening::Notification),
            AtLimit::GivesUp => drop(self.hook(heard(Fact::LimitWaitDropped))),
            _ => {}
        }
    }

    pub fn close_limit_menu(&mut self) -> Delivery {
        self.claude.has_limit_menu.then(|| self.ledger.states.insert("limit menu closed"));
        self.claude.has_limit_menu &= self.breaks(Guard::LimitMenu);
        Delivery::Sent
    }

    /// Only the mod sees it, and only at an empty box.
    pub fn esc_between_turns(&mut self) {
        let is_seen = self.setup.route == Route::Native && self.claude.input.is_empty() && !self.claude.picker;
        if std::mem::take(&mut self.claude.has_limit_menu) || !is_seen || !self.has_record() || self.disk.is_full {
            return;
        }
        let is_stopped = |world: &Self| {
            matches!(world.seat().watcher.run_state(), RunState::NeedsUser(Need::Interrupted | Need::ApiError))
        };
        let was_stopped = is_stopped(self);
        self.command(Command::Feed(Input::Escaped));
        if !was_stopped && is_stopped(self) {
            self.ledger.states.insert("wait cancelled");
            // It is now for the user to say how it goes on.
            self.ledger.is_braked.then(|| self.go_on());
            (self.ledger.reported, self.ledger.has_cancelled_wait, self.ledger.steps_over_budget) = (true, true, 0);
        }
    }

    /// Some dialogs raise only a notification.
    pub fn open_dialog(&mut self, tool: Tool) {
        (self.claude.has_dialog, self.claude.dialogs_opened) = (true, self.claude.dialogs_opened + 1);
        self.rng.bool().then(|| self.look_at_dialog());
        let fact = if self.rng.bool() { Fact::Dialog } else { Fact::DialogAnnounced };
        let is_heard = self.hook(heard(fact)).seat.is_some() && !self.disk.is_full;
        self.check_dialog_is_shown();
        // Where the timer cannot know of it, the user comes by.
        let is_left = self.setup.denies && is_heard && !self.seat().paused;
        let answer = Happening::ToolEnds(self.claude.turn, tool);
        if is_left {
            self.plan(30_000, answer)
        } else {
            self.soon(500, answer)
        }
        self.ledger.dialog_left_at = is_left.then_some(self.now);
    }

    pub fn close_dialog(&mut self, is_by_timer: bool) {
        is_by_timer.then(|| self.ledger.states.insert("denied"));
        let is_its_call = |next: &Happening| matches!(next, Happening::ToolEnds(turn, _) if *turn == self.claude.turn);
        let mut calls: std::collections::BTreeMap<_, _>;
        (calls, self.agenda) = std::mem::take(&mut self.agenda).into_iter().partition(|(_, next)| is_its_call(next));
        (self.claude.has_dialog, self.claude.is_denied, self.ledger.dialog_left_at) = (false, is_by_timer, None);
        calls.pop_last().into_iter().for_each(|(_, ends)| self.plan(5, ends));
    }

    /// Each of its calls costs a dollar, and it heeds no refusal.
    pub fn subagent_calls(&mut self) {
        let reply = self.hook(of_subagent(Fact::ToolBegan(call(Tool::Work))));
        self.check_subagent_is_braked(&reply);
        if self.setup.budget.is_none() || self.seat().session.id != self.session() {
            return;
        }
        self.ledger.spent += 1;
        self.agent.cost += u32::from(!self.breaks(Guard::SubagentCost));
        let reply = self.hook(of_subagent(Fact::BatchEnded(vec![call(Tool::Work)])));
        if reply.end_turn.is_some() {
            self.ledger.states.insert("subagent stopped");
            self.agenda.retain(|_, next| !matches!(next, Happening::SubagentEnds));
            self.claude.subagent = false;
            return self.happen(Happening::Notification);
        }
        let is_seen = reply.seat.is_some() && !self.ledger.has_disk_failed && !self.is_untraceable();
        self.ledger.subagent_steps_over_budget += u32::from(self.is_over_budget() && is_seen);
        let is_in_bounds = self.ledger.subagent_steps_over_budget <= MAX_SUBAGENT_STEPS_OVER_BUDGET;
        self.require(is_in_bounds, "brakes hold: a subagent spends on past the budget");
        self.soon(100, Happening::SubagentCalls);
    }
}
