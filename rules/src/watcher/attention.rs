//! What the Watcher has to say to the user about a session.

use serde::Serialize;

use super::asking::{IGNORES_ASKS, QUICK_REPEATS};
use super::signals::Seen;
use super::state::{Errand, Need, ResetState, RunState, Watcher};
use crate::budget::Brake;
use crate::error::Error;
use crate::{Turn, text};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Attention {
    pub problem: String,
    pub remedy: String,
    #[serde(skip)]
    pub concern: Concern,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Concern {
    /// It says no more than that a question or a dialog waits.
    Answer,
    /// It says why the last ask failed.
    FailedAsk,
    Other,
}

impl Attention {
    pub fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { problem: problem.into(), remedy: remedy.into(), concern: Concern::Other }
    }

    pub fn for_answer(problem: &str, remedy: &str) -> Self {
        Self { concern: Concern::Answer, ..Self::new(problem, remedy) }
    }

    /// With an obstacle to the next reset, which says more than why the last ask failed.
    pub fn with_obstacle(self, obstacle: Self) -> Self {
        match self.concern {
            Concern::FailedAsk => obstacle,
            _ => Self::new(
                format!("{}; {}", self.problem, obstacle.problem),
                format!("{} {}", self.remedy, obstacle.remedy),
            ),
        }
    }
}

impl std::fmt::Display for Attention {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}. {}", self.problem, self.remedy)
    }
}

impl From<Attention> for Error {
    fn from(attention: Attention) -> Self {
        Self::refused(attention.problem, attention.remedy)
    }
}

impl Watcher {
    /// `None` if nothing is amiss.
    pub fn attention(&self, seen: &Seen<'_>) -> Option<Attention> {
        match (self.about_run(seen), self.about_reset(seen)) {
            (Some(run), Some(reset)) => Some(Attention::new(format!("{}; {}", run.problem, reset.problem), run.remedy)),
            (run, reset) => run.or(reset),
        }
    }

    fn about_run(&self, seen: &Seen<'_>) -> Option<Attention> {
        let session = seen.session;
        let unread = || {
            let id = &session.successor.as_ref()?.request;
            let remedy = match session.is_halted_by_user() {
                // After Esc, the mod takes no line from `recover` either.
                true => "Tell it to.".into(),
                false => format!("Tell it to, or run `ctxswitch recover {id}`."),
            };
            Some(Attention::new("it has not read its handoff", remedy))
        };
        let braked = |why: &Brake| Attention::new(why.problem(), why.remedy() + ".");
        let error = || {
            let said = format!(
                "stopped by an API error ({}): {}",
                session.failure.as_deref().unwrap_or("unknown"),
                self.api_message
            );
            said.trim_end_matches([':', ' ']).to_owned()
        };
        Some(match &self.run {
            _ if seen.is_stopped && session.turn == Turn::Running => {
                Attention::new("you have stopped it, and it makes no further call", Brake::User.remedy() + ".")
            }
            RunState::NeedsUser(Need::Braked(why)) => braked(why),
            _ if self.braking.is_some() => braked(&self.braking.as_ref()?.why),
            _ if self.is_silent() => Attention::new(
                "its turn has shown no sign of life for a long time",
                "Look at it. It is not interrupted.",
            ),
            RunState::Owed(owed) if owed.errand == Errand::Retry && session.turn == Turn::Failed => {
                let remedy = match &owed.held {
                    _ if !owed.may_go_out(seen) => "Send it a prompt, or run `ctxswitch unpause`.".into(),
                    Some(held) if !self.waits_only_for_api() => format!("No retry goes out while {held}."),
                    _ => "It is retried by itself, unless you run `ctxswitch pause`.".into(),
                };
                Attention::new(error(), remedy)
            }
            RunState::NeedsUser(Need::ApiError) => Attention::new(error(), "Deal with that, and send it a prompt."),
            RunState::NeedsUser(Need::Restart(why)) => {
                Attention::new(format!("the agent is stopped: {why}"), "Send it a prompt.")
            }
            RunState::Owed(owed) if !owed.may_go_out(seen) && owed.errand != Errand::Goal => Attention::new(
                "the agent stopped for a reset, and you have paused or interrupted the session since",
                "Send it a prompt, or run `ctxswitch unpause`.",
            ),
            RunState::Owed(owed) if owed.is_held_back() => Attention::new(
                format!("the agent is stopped: {}", owed.held.as_ref()?),
                "It goes on once that has gone.",
            ),
            _ if session.has_unread_handoff() && (self.nudges > 0 || session.counts.stops > 0) => unread()?,
            RunState::NeedsUser(Need::Answer) => Attention::for_answer("the agent is waiting for you", "Answer it."),
            RunState::NeedsUser(Need::NoProgress) => Attention::new(
                "tasks are open, and the agent finishes none",
                "Look at its last reply, and send it a prompt.",
            ),
            _ => return None,
        })
    }

    fn about_reset(&self, seen: &Seen<'_>) -> Option<Attention> {
        Some(match &self.reset {
            ResetState::Barred { request, .. } => Attention::new(
                format!("it is not reset again while the clear of request {request} may still arrive"),
                "That ends with its next turn. Delete any /clear that is left in its input box.",
            ),
            ResetState::Retired(request) => Attention::new(
                format!("it is retired: request {request} gave its work to a session in another tab"),
                "Close it, or send it a prompt to use it again.",
            ),
            ResetState::Draining { .. } if seen.session.turn != Turn::Running && !seen.workers.is_empty() => {
                Attention::new(
                    format!("the reset waits for {}", seen.workers.join(", ")),
                    "The wait ends at `idle_deadline`.",
                )
            }
            _ if seen.session.works_in_spite_of_esc()
                && seen.session.turn == Turn::Running
                && seen.tokens() >= seen.limit =>
            {
                Attention::new("it works on over the limit, and is not reset after your Esc", "Send it a prompt.")
            }
            ResetState::Asked(ask) if ask.repeats >= QUICK_REPEATS && !ask.is_written() => {
                Attention::new(IGNORES_ASKS, "Tell it to write one, or set `limit.hard`.")
            }
            ResetState::Backoff { until: Some(_), trouble: Some(trouble) } => {
                Attention { concern: Concern::FailedAsk, ..Attention::new(trouble, self.next_ask()) }
            }
            ResetState::Backoff { until: None, trouble } => Attention::new(
                trouble.as_deref().unwrap_or("no further checkpoint will be asked for"),
                format!("`ctxswitch now {}` asks again.", text::head(self.session.as_str(), 8)),
            ),
            _ => return None,
        })
    }
}
