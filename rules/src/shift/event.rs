//! The lines of a shift's log.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::plan::TaskKey;
use crate::hash::Sha256;
use crate::place::ChainId;
use crate::restart::Restart;
use crate::{Time, text};

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        pub struct $name(pub String);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

names! {
    /// It follows from the path of the list, so each `start` on that list goes on in the same log.
    ShiftId,
    Commit,
    Branch,
    /// Names one worker's worktree, and its branch.
    Desk
}

impl Desk {
    pub(super) fn new(task: &TaskKey, now: Time) -> Self {
        let name = task.0.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        Self(format!("{}-{:.6}", name.trim_matches('-'), Sha256::of(format!("{task} {}", now.millis())).short()))
    }

    pub fn branch(&self) -> Branch {
        Branch(format!("ctxswitch/task/{self}"))
    }
}

/// What runs the workers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Host {
    /// A tmux server of our own.
    #[default]
    Tmux,
    /// Claude Code's background service.
    Service,
}

/// What one `start` has set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    /// The user's own file.
    pub list: PathBuf,
    /// Where `start` was run. Workers and the check run in the same folder of their worktrees.
    pub project: PathBuf,
    pub branch: Branch,
    pub workers: usize,
    /// The words of a command, and so is `setup`.
    pub check: Option<Vec<String>>,
    pub setup: Option<Vec<String>>,
    pub usd: Option<f64>,
    pub ends_at: Option<Time>,
    pub host: Host,
    /// What may be stored of the workers' options and account.
    pub restart: Restart,
    /// The tasks that are ticked on the branch, and not yet in the user's checkout.
    pub ticked: Vec<TaskKey>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ShiftEvent {
    /// With the tasks whose past no longer counts.
    Began(Box<Terms>, Vec<TaskKey>),
    Task(TaskKey, TaskEvent),
    /// The check has passed on this commit, and the branch is about to be moved to it.
    Passed(Move),
    Moved,
    /// The branch was no longer where that move began.
    Outrun,
    /// Its process has ended and its worktree has gone.
    Retired(Desk),
    /// What a worker has cost, when its process is ended.
    Spent(Desk, f64),
    /// The user has changed the task, or spoken to its worker, since that move was decided.
    Stale,
    /// What keeps the shift from going on for now, or `None` once that has passed.
    Held(Option<String>),
    Ending(EndCause),
    Ended,
    /// After `stop`.
    Resumed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskEvent {
    /// It gets a new worker. `title` is empty without `keep_prompts`.
    Assigned {
        desk: Desk,
        section: Sha256,
        title: String,
        title_hash: Sha256,
        wording: Sha256,
    },
    /// Its worker has come up, in a worktree that began at this commit.
    Started(ChainId, Commit),
    /// The user has cleared its worker's session, and another chain goes on there.
    Joined(ChainId),
    Offered,
    /// Its worker has gone on working, or must be started again.
    Recalled {
        must_wake: bool,
    },
    Reworded {
        title: String,
        title_hash: Sha256,
        wording: Sha256,
    },
    SetBack(Setback),
    /// Its worker has been sent back to work.
    Woken,
    /// A job has failed, and is tried again.
    Faulted(String),
    Parked(Park),
    /// Its process has been ended with the shift. Its worktree stays.
    Suspended,
    /// The user has replied to it while it is parked.
    RetryWanted,
    UndoWanted,
    UndoRefused(String),
}

/// Why a task that was offered has not landed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setback {
    pub kind: SetbackKind,
    /// The end of what git or the check has printed.
    pub output: String,
    /// Changes whenever the worktree does.
    pub work: Sha256,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SetbackKind {
    /// In these files.
    Conflict(Vec<String>),
    Check,
    /// A hook of the user's has refused the commit.
    Commit,
    /// Work is in a submodule or a nested repository, which no commit of ours can carry.
    OtherRepository,
}

impl fmt::Display for SetbackKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict(files) => write!(f, "it conflicts in {}", text::clip(&files.join(", "), 200)),
            Self::Check => f.write_str("the check failed"),
            Self::OtherRepository => f.write_str("its work is in a submodule or a nested repository"),
            Self::Commit => f.write_str("git refused its commit"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Park {
    SetBackTooOften,
    ChangedNothing,
    /// The user has ticked, struck or removed it.
    Struck,
    /// The user has ended its worker in mid-work.
    Closed,
    /// Its worker has died with no session to go on in.
    Unsaved,
    Undone,
    Fault(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Move {
    pub task: TaskKey,
    pub from: Commit,
    pub to: Commit,
    /// `None` takes the task out again.
    pub change: Option<Change>,
}

/// What a task's commit changes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// The commit of the worker's own branch that this has the contents of.
    pub offered: Commit,
    pub stat: DiffStat,
    /// What the user should look at before merging.
    pub flags: Vec<Flag>,
    /// Whether it ticks the task. An untracked list has no tick.
    pub ticks: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiffStat {
    pub files: usize,
    pub added: usize,
    pub removed: usize,
}

impl fmt::Display for DiffStat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} file{} +{} -{}", self.files, if self.files == 1 { "" } else { "s" }, self.added, self.removed)
    }
}

/// Each has the file that it is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "file", rename_all = "snake_case")]
pub enum Flag {
    ChangesCheck(String),
    DeletesTests(String),
    SkipsTests(String),
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ChangesCheck(file) => write!(f, "changes the check's own file {file}"),
            Self::DeletesTests(file) => write!(f, "deletes tests in {file}"),
            Self::SkipsTests(file) => write!(f, "turns off tests in {file}"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EndCause {
    /// Nothing is left that can be begun.
    Done,
    Budget,
    Time,
    Stopped,
    /// Workers cannot be started, for this reason.
    Unable(String),
}

impl fmt::Display for EndCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done => f.write_str("nothing more can be done"),
            Self::Budget => f.write_str("its budget is used up"),
            Self::Time => f.write_str("its time is up"),
            Self::Stopped => f.write_str("you stopped it"),
            Self::Unable(why) => write!(f, "a worker could not start: {why}"),
        }
    }
}
