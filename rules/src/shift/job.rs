//! What a shift has done for it, and what comes of that. A job can take minutes, and several run at once.

use super::event::{Change, Commit, Desk, Move, Setback};
use super::plan::{Planned, TaskKey};
use super::record::{Attempt, Retiring};
use crate::place::ChainId;
use crate::watcher::Errand;

#[derive(Debug, Clone, PartialEq)]
pub enum Job {
    /// Make a worktree at the tip, and start a worker there, unless one has come up there already.
    Start { task: TaskKey, desk: Desk, planned: Planned },
    /// Send a worker this line, and start its process again if that has gone.
    Wake { task: TaskKey, attempt: Attempt, errand: Errand },
    /// Put the work on top of the tip, and run the check on that. The branch is not moved.
    Try { task: TaskKey, desk: Desk, planned: Planned, last: Option<Setback> },
    /// Likewise for a commit that takes this one out.
    Revert { task: TaskKey, desk: Desk, commit: Commit },
    /// If it `is_stale`, only find out whether the move was made.
    Move { planned: Move, desk: Desk, is_stale: bool },
    /// End a worker's processes.
    Suspend { task: TaskKey, attempt: Attempt },
    /// That, and commit what it has left and remove its worktree.
    Retire(Retiring),
}

/// What a running job holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobKey {
    pub desk: Desk,
    /// Tasks land one at a time.
    pub holds_branch: bool,
}

impl Job {
    pub fn key(&self) -> JobKey {
        let (desk, holds_branch) = match self {
            Self::Try { desk, .. } | Self::Revert { desk, .. } | Self::Move { desk, .. } => (desk, true),
            Self::Start { desk, .. } => (desk, false),
            Self::Wake { attempt, .. } | Self::Suspend { attempt, .. } | Self::Retire(Retiring { attempt, .. }) => {
                (&attempt.desk, false)
            }
        };
        JobKey { desk: desk.clone(), holds_branch }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    Done,
    Started(ChainId, Commit),
    /// The check has passed on `to`.
    Passed {
        from: Commit,
        to: Commit,
        change: Change,
    },
    SetBack(Setback),
    /// The worker has changed nothing, at all or since its last setback.
    Unchanged,
    /// The worker has died before Claude Code had saved anything of its session.
    Unsaved,
    /// The branch is no longer where the move began.
    Outrun,
    /// It cannot be done now, through no fault of the task's.
    Held(String),
    Aborted,
    Failed(String),
}
