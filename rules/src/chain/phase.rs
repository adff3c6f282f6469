//! What a chain is doing, in one word.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Turn;
use crate::seat::Seat;
use crate::watcher::{Errand, Need, ResetState, RunState};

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
    Question,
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
    pub(super) fn of(seat: &Seat, has_dialog: bool, last_words: Option<&str>) -> Self {
        let (session, watcher) = (&seat.session, &seat.watcher);
        let is_resting = matches!(watcher.reset_state(), ResetState::Resting(..));
        let is_resetting =
            matches!(watcher.reset_state(), ResetState::Resetting(_)) || session.awaited_bootstrap().is_some();
        match watcher.run_state() {
            RunState::Gone => Self::Closed,
            _ if has_dialog => Self::Dialog,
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
            RunState::Idle if last_words.and_then(question_in).is_some() => Self::Question,
            RunState::Idle if !is_resting && !seat.schedules.is_empty() => Self::Idle,
            RunState::Idle => Self::Finished,
        }
    }

    /// Whether work is held up in it.
    pub fn is_stall(self) -> bool {
        matches!(self, Self::Dialog | Self::Retrying | Self::Stopped | Self::Question | Self::Died)
    }
}

/// The question that a reply ends with, and any few lines of choices after it.
pub fn question_in(reply: &str) -> Option<&str> {
    const MAX_LINES_AFTER: usize = 6;
    let asks = |line: &&str| {
        let ends_sentence = |(at, mark): (usize, &str)| {
            !line[at + mark.len()..].starts_with(|c: char| mark == "?" && !c.is_whitespace() && !"*_)\"".contains(c))
        };
        !line.starts_with(['#', '>', '|'])
            && line
                .match_indices(['?', '？', '؟'])
                .any(|found| ends_sentence(found) && line[..found.0].split('`').count() % 2 == 1)
    };
    let lines = reply.trim_end().rsplit('\n').take_while(|line| !line.starts_with("```"));
    // One that is answered on its own line, with more to follow, was not put to the user.
    let is_left_open = |line: &str| line.trim_end_matches(['*', '_', ' ', '\r']).ends_with(['?', '？', '؟', ':', ')']);
    let mut lines = lines.filter(|line| !line.trim().is_empty()).take(MAX_LINES_AFTER + 1).enumerate();
    let (_, line) = lines.find(|(after, line)| asks(line) && (*after == 0 || is_left_open(line)))?;
    reply.rfind(line).map(|start| reply[start..].trim())
}
