//! All that the dashboard shows. Its texts are as they were found, and are made inert when they are drawn.

use std::path::PathBuf;

use ctxswitch_rules::answer::OpenDialog;
use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::shift::{Branch, TaskKey, TaskState};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Board {
    pub entries: Vec<Entry>,
    /// Warnings that are about no one entry.
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Target {
    /// A worker has its task, with its shift's project.
    Chain {
        id: ChainId,
        task: Option<(TaskKey, PathBuf)>,
    },
    Shift {
        branch: Branch,
        project: PathBuf,
    },
}

/// In the order in which they are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    NeedsYou,
    AtRest,
    Running,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub target: Target,
    pub rank: Rank,
    pub name: String,
    pub state: String,
    pub since: String,
    pub cost: Option<String>,
    /// Its size against its limit, in words.
    pub context: Option<String>,
    pub limit: Option<Tokens>,
    /// The size of its context over time.
    pub sizes: Vec<Tokens>,
    pub resets: u32,
    pub branch: Option<String>,
    pub task: Option<String>,
    pub question: Option<String>,
    pub dialog: Option<OpenDialog>,
    pub last_words: Option<String>,
    pub alerts: Vec<String>,
    /// A shift's.
    pub tasks: Vec<TaskLine>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TaskLine {
    pub state: TaskState,
    pub text: String,
    pub why: Option<String>,
}

impl Target {
    /// What a command is given for it.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Chain { id, .. } => id.0.as_str(),
            Self::Shift { branch, .. } => &branch.0,
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Chain { id, .. }, Self::Chain { id: other, .. }) => id == other,
            _ => self == other,
        }
    }
}

impl Entry {
    pub fn new(target: Target, rank: Rank, name: &str, state: &str) -> Self {
        let (since, cost, context, limit, sizes, resets, branch) = Default::default();
        let (task, question, dialog, last_words, alerts, tasks) = Default::default();
        let (name, state) = (name.into(), state.into());
        Self {
            target,
            rank,
            name,
            state,
            since,
            cost,
            context,
            limit,
            sizes,
            resets,
            branch,
            task,
            question,
            dialog,
            last_words,
            alerts,
            tasks,
        }
    }
}
