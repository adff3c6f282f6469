//! What a chain is doing, in one word.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::live::Live;
use super::question::{holds_task_up, question_in};
use crate::watcher::{Errand, Need, ResetState, RunState};
use crate::{Activity, Turn};

/// What a chain is doing, as its user would put it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// It has had no work yet, or waits for something in the background.
    #[default]
    Idle,
    Working,
    Dialog,
    /// An API error is being retried.
    Retrying,
    /// By Esc, an error, a budget, or something in the way.
    Stopped,
    /// For the end of a window of the user's subscription.
    Waiting,
    Question,
    /// Its turn has ended, and nothing shows that the work has.
    Replied,
    /// There is evidence: a `done` checkpoint, its tasks ticked, a goal met, or a run that succeeded.
    Finished,
    /// The user has ended its process, or left it for another chain.
    Closed,
    Died,
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Phase {
    /// `last_words` are those of the agent's latest turn.
    pub(super) fn of(live: &Live, last_words: Option<&str>) -> Self {
        let (seat, session, watcher) = (&live.seat, &live.seat.session, &live.seat.watcher);
        let is_resetting =
            matches!(watcher.reset_state(), ResetState::Resetting(_)) || session.awaited_bootstrap().is_some();
        match watcher.run_state() {
            RunState::Gone => Self::Closed,
            _ if live.has_dialog() => Self::Dialog,
            _ if watcher.awaited_quota().is_some() && !seat.paused => Self::Waiting,
            // Its tool call is not cut off.
            _ if seat.is_stopped && live.activity == Some(Activity::Busy) && session.turn == Turn::Running => {
                Self::Working
            }
            RunState::NeedsUser(Need::Answer) => Self::Question,
            RunState::NeedsUser(_) => Self::Stopped,
            RunState::Owed(owed) if owed.errand == Errand::Retry && session.turn == Turn::Failed => Self::Retrying,
            RunState::Owed(owed)
                if (session.turn != Turn::Running || owed.overdue) && (seat.paused || owed.is_held_back()) =>
            {
                Self::Stopped
            }
            RunState::Working | RunState::Owed(_) => Self::Working,
            RunState::Idle if is_resetting || session.turn == Turn::Running || !seat.workers.running().is_empty() => {
                Self::Working
            }
            RunState::Idle if session.counts.stops == 0 || matches!(watcher.reset_state(), ResetState::Retired(_)) => {
                Self::Idle
            }
            RunState::Idle if !live.is_worker && last_words.and_then(question_in).is_some() => Self::Question,
            // A worker that has merely replied has offered its task, so a request for a decision must not pass for that.
            RunState::Idle if live.is_worker && last_words.is_some_and(holds_task_up) => Self::Question,
            RunState::Idle if live.is_accomplished => Self::Finished,
            RunState::Idle if !(seat.schedules.is_empty() && seat.shells.is_empty()) => Self::Idle,
            RunState::Idle => Self::Replied,
        }
    }

    /// Whether the agent has had its say, and nothing is due.
    pub fn is_at_rest(self) -> bool {
        matches!(self, Self::Question | Self::Replied | Self::Finished)
    }

    /// Whether work is held up in it.
    pub fn is_stall(self) -> bool {
        matches!(self, Self::Dialog | Self::Retrying | Self::Stopped | Self::Waiting | Self::Question | Self::Died)
    }
}
