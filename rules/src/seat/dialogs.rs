//! The dialogs that are open in a seat. No hook says when one is answered, so each stays until something shows that.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fact::{Fact, Report, TaskId};
use crate::clock::Uptime;
use crate::hash::Sha256;
use crate::place::SeatId;

/// Claude Code's registry says `waiting` a moment after the hook.
const SHOW_WAIT: Duration = Duration::from_secs(5);
const MAX_OPEN: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct DialogId(pub String);

impl fmt::Display for DialogId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DialogKind {
    Permission,
    Question,
    Plan,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Asker {
    Agent,
    Worker(TaskId),
    /// Only a notification has told of the dialog.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialog {
    pub id: DialogId,
    pub asker: Asker,
    pub opened: Uptime,
    /// Whether an answer of ours has been tried on it.
    pub is_answered: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialogs {
    /// Oldest first, which is the order in which Claude Code shows them.
    open: Vec<Dialog>,
    /// How many calls the timer has denied, with no other call between.
    pub denied_in_a_row: u8,
}

impl Dialogs {
    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    pub fn get(&self, id: &DialogId) -> Option<&Dialog> {
        self.open.iter().find(|dialog| dialog.id == *id)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Dialog> {
        self.open.iter()
    }

    /// The one that the screen shows, as far as we know.
    pub fn shown(&self) -> Option<&Dialog> {
        self.open.iter().find(|dialog| !dialog.is_answered)
    }

    pub fn note_answered(&mut self, id: &DialogId) {
        self.open.iter_mut().filter(|dialog| dialog.id == *id).for_each(|dialog| dialog.is_answered = true);
    }

    /// Returns the dialog that this event has opened.
    pub fn apply(&mut self, report: &Report, seat: SeatId, now: Uptime) -> Option<DialogId> {
        let sender = report.worker.clone().map_or(Asker::Agent, Asker::Worker);
        let asker = match report.fact {
            Fact::Dialog => sender,
            Fact::DialogAnnounced if self.shown().is_none() => Asker::Unknown,
            Fact::BatchEnded(_) | Fact::Stopped(_) | Fact::Failed(_) | Fact::Interrupted | Fact::WorkerStopped => {
                self.open.retain(|dialog| {
                    dialog.asker != sender && (&dialog.asker, &sender) != (&Asker::Unknown, &Asker::Agent)
                });
                return None;
            }
            _ => return None,
        };
        self.open.retain(|dialog| dialog.asker != Asker::Unknown);
        self.open.drain(..self.open.len().saturating_sub(MAX_OPEN));
        let id = DialogId(Sha256::of(format!("{seat} {now:?} {}", self.open.len())).short()[..8].into());
        self.open.push(Dialog { id: id.clone(), asker, opened: now, is_answered: false });
        Some(id)
    }

    /// Claude Code says that nothing waits for the user.
    pub fn note_none_shown(&mut self, now: Uptime) {
        self.open.retain(|dialog| now < dialog.opened + SHOW_WAIT);
    }
}
