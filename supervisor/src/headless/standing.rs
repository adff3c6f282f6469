//! Between two turns of a run: whether the supervisor, or work in the background, will start another.

use std::time::{Duration, Instant};

use ctxswitch_rules::Turn;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Errand, Input, Need, RunState, Surroundings};
use ctxswitch_sys::env;

use crate::context::Context;

/// As long as a plain run waits for its agents, after its last turn.
const AGENT_WAIT: Duration = Duration::from_secs(600);
/// How long the report of the last task gets to start a turn.
const REPORT_WAIT: Duration = Duration::from_secs(1);

pub(super) enum Standing {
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

    pub fn standing(&mut self, context: &Context, seat: Result<Seat>, last: LastTurn) -> Standing {
        let (policy, idle) = (context.config.reset, last.idle);
        let patience =
            (policy.idle_deadline.duration() + policy.clear_deadline.duration()) * 2 + policy.ack_deadline.duration();
        let stranded =
            |why: &str| Standing::Stranded(format!("the agent was stopped, and could not be started again: {why}"));
        let mut seat = match seat {
            Ok(seat) => seat,
            Err(_) if !last.was_ended_by_us => return Standing::Over,
            Err(error) => {
                return if idle < policy.clear_deadline.duration() {
                    Standing::GoesOn
                } else {
                    stranded(&error.to_string())
                };
            }
        };
        let is_due = context.watch(&mut seat, Input::Look, Surroundings::default()).wake_at.is_some();
        match seat.watcher().run_state() {
            // Its StopFailure hook can come after its result.
            _ if last.has_failed && seat.session.turn == Turn::Running && idle < REPORT_WAIT * 2 => {
                return Standing::GoesOn;
            }
            RunState::NeedsUser(Need::ApiError) => return Standing::Over,
            RunState::NeedsUser(Need::Restart(why)) => return stranded(why),
            RunState::NeedsUser(Need::HandoffUnread) => return stranded("the new session does not read its handoff"),
            RunState::NeedsUser(Need::Braked(why)) => return Standing::Stranded(why.clone()),
            RunState::Owed(owed) if seat.paused || owed.errand == Errand::Retry => return Standing::GoesOn,
            _ if is_due && idle < patience => return Standing::GoesOn,
            _ if is_due || seat.session.awaited_bootstrap().is_some() => {
                return stranded("the reset has come to no end");
            }
            _ => {}
        }
        let will_report = match seat.workers.running().is_empty() {
            true => self.tasks > 0 && self.is_waited_for,
            false => idle < agent_wait(),
        };
        self.seen_at = will_report.then(Instant::now).or(self.seen_at);
        if self.seen_at.is_some_and(|seen| seen.elapsed() < REPORT_WAIT) { Standing::GoesOn } else { Standing::Over }
    }
}
