//! Between two turns of a run: whether the supervisor, or work in the background, will start another.

use std::time::{Duration, Instant};

use ctxswitch_core::seat::Seat;
use ctxswitch_core::watcher::{Input, Need, RunState, Surroundings};
use ctxswitch_sys::env;

use crate::context::Context;

/// As long as a plain run waits for its agents, after its last turn.
const AGENT_WAIT: Duration = Duration::from_secs(600);
/// How long the report of the last task gets to start a turn.
const REPORT_WAIT: Duration = Duration::from_secs(1);

pub(super) enum Standing {
    GoesOn,
    Over,
    /// The agent was stopped for a reset, and will not be started again.
    Stranded(String),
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

    /// `idle` is the time since the last turn.
    pub fn standing(&mut self, context: &Context, mut seat: Seat, idle: Duration) -> Standing {
        let is_due = context.watch(&mut seat, Input::Look, Surroundings::default()).wake_at.is_some();
        let policy = context.config.reset;
        let patience =
            (policy.idle_deadline.duration() + policy.clear_deadline.duration()) * 2 + policy.ack_deadline.duration();
        match seat.watcher().run_state() {
            RunState::NeedsUser(Need::Restart(why)) => return Standing::Stranded(why.clone()),
            RunState::Owed(_) if seat.paused => return Standing::GoesOn,
            _ if is_due && idle < patience => return Standing::GoesOn,
            _ if is_due || seat.session.awaited_bootstrap().is_some() => {
                return Standing::Stranded("the reset has come to no end".into());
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
