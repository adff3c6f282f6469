//! Between two turns of a run: whether the supervisor, or work in the background, will start another.

use std::time::{Duration, Instant};

use ctxswitch_rules::chain::Live;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Errand, Need, RunState};
use ctxswitch_rules::{Time, Turn, drive};
use ctxswitch_sys::env;

use crate::context::Context;

/// As long as a plain run waits for its agents, after its last turn.
const AGENT_WAIT: Duration = Duration::from_secs(600);
/// How long the report of the last task gets to start a turn.
const REPORT_WAIT: Duration = Duration::from_secs(1);

pub(super) enum Outlook {
    GoesOn,
    Over,
    /// We have stopped the agent, and it will not be started again.
    Stranded(String),
}

#[derive(Clone, Copy)]
pub(super) struct LastTurn {
    /// The time since it ended.
    pub idle: Duration,
    pub has_failed: bool,
    pub was_ended_by_us: bool,
}

#[derive(Default)]
pub(super) struct Background {
    pub tasks: usize,
    /// Whether this version of Claude Code would wait for shells, and not only for agents.
    pub is_waited_for: bool,
    seen_at: Option<Instant>,
}

fn agent_wait() -> Duration {
    match env::text("CLAUDE_CODE_PRINT_BG_WAIT_CEILING_MS").and_then(|millis| millis.parse().ok()) {
        Some(0) => Duration::MAX,
        millis => millis.map_or(AGENT_WAIT, Duration::from_millis),
    }
}

impl Background {
    pub fn note_tasks(&mut self, count: usize) {
        self.seen_at = (count < self.tasks).then(Instant::now).or(self.seen_at);
        self.tasks = count;
    }

    pub fn outlook(&mut self, context: &Context, seat: Result<Seat>, last: LastTurn) -> Outlook {
        let (policy, idle) = (context.config.reset, last.idle);
        let patience =
            (policy.idle_deadline.duration() + policy.clear_deadline.duration()) * 2 + policy.ack_deadline.duration();
        let stranded =
            |why: &str| Outlook::Stranded(format!("the agent was stopped, and could not be started again: {why}"));
        let seat = match seat {
            Ok(seat) => seat,
            Err(_) if !last.was_ended_by_us => return Outlook::Over,
            Err(error) => {
                return if idle < policy.clear_deadline.duration() {
                    Outlook::GoesOn
                } else {
                    stranded(&error.to_string())
                };
            }
        };
        let Live { seat, has_wake_up: is_due, .. } = drive::live(context, &seat);
        match seat.watcher.run_state() {
            // Its StopFailure hook can come after its result.
            _ if last.has_failed && seat.session.turn == Turn::Running && idle < REPORT_WAIT * 2 => {
                return Outlook::GoesOn;
            }
            RunState::NeedsUser(Need::ApiError) => return Outlook::Over,
            RunState::NeedsUser(Need::Restart(why)) => return stranded(why),
            RunState::NeedsUser(Need::HandoffUnread) => return stranded("the new session does not read its handoff"),
            _ if seat.watcher.awaited_quota().is_some() => return Outlook::GoesOn,
            RunState::NeedsUser(Need::Braked(why)) => return Outlook::Stranded(why.to_string()),
            RunState::Owed(owed) if seat.paused || owed.errand == Errand::Retry => return Outlook::GoesOn,
            _ if is_due && idle < patience => return Outlook::GoesOn,
            _ if is_due || seat.session.awaited_bootstrap().is_some() => {
                return stranded("the reset has come to no end");
            }
            _ => {}
        }
        let will_report = match seat.workers.running().is_empty() {
            true => self.tasks > 0 && self.is_waited_for,
            false => idle < agent_wait(),
        };
        // Whatever it reported would be refused.
        let spent = context.config.budget.reached(seat.session.chain_tally(), None, &[], Time::now());
        if let Some(why) = spent.filter(|_| will_report) {
            return Outlook::Stranded(why.to_string());
        }
        self.seen_at = will_report.then(Instant::now).or(self.seen_at);
        if self.seen_at.is_some_and(|seen| seen.elapsed() < REPORT_WAIT) { Outlook::GoesOn } else { Outlook::Over }
    }
}
