//! What the stream of a trial has shown so far.

use std::path::Path;
use std::time::{Duration, Instant};

use ctxswitch_claude::stream::{Exchange, RunResult};
use ctxswitch_rules::SessionId;

use super::exercise::ANSWER;

#[derive(Default)]
pub struct Progress {
    pub first_session: Option<SessionId>,
    pub model: Option<String>,
    /// Whether the first session has called for a Write of the answer, which then shows nothing of a reset.
    pub answered_early: bool,
    /// The one result that `run` gives for both sessions. There is none if it was stopped in mid-turn.
    pub result: Option<RunResult>,
    /// Whether the first session's latest call is a step of the task, and not its checkpoint.
    is_at_task: bool,
    /// When the first session got the result of its last step, and when the second called for its first.
    last_step_ended: Option<Instant>,
    next_step_began: Option<Instant>,
}

impl Progress {
    /// A call that names a file under `state` is for the reset. Any other is a step of the task.
    pub fn note(&mut self, exchange: &Exchange, at: Instant, state: &Path) {
        let is_first = *self.first_session.get_or_insert_with(|| exchange.session.clone()) == exchange.session;
        self.model = exchange.model.clone().or(self.model.take());
        for call in &exchange.calls {
            let is_step = !call.file.starts_with(state);
            if is_first {
                self.is_at_task = is_step;
                self.answered_early |= call.tool == "Write" && call.file.ends_with(ANSWER);
            } else if is_step {
                self.next_step_began.get_or_insert(at);
            }
        }
        if is_first && self.is_at_task && !exchange.results.is_empty() {
            self.last_step_ended = Some(at);
        }
    }

    /// How long the task stood still for the reset, the model's time included.
    pub fn pause(&self) -> Option<Duration> {
        Some(self.next_step_began?.saturating_duration_since(self.last_step_ended?))
    }
}
