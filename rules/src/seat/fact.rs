//! What one hook event means, free of Claude Code's format.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Sender;
use crate::hash::Sha256;
use crate::limit::Tokens;
use crate::place::{Mode, Model};

/// Names the turn that an event belongs to. A queued prompt carries the id of the turn it was typed over.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnId(pub String);

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallId(pub String);

/// A background shell or an agent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskId(pub String);

#[derive(Debug, Clone, Default)]
pub struct Report {
    pub turn: Option<TurnId>,
    /// The subagent that it happened in.
    pub worker: Option<TaskId>,
    pub mode: Option<Mode>,
    pub model: Option<Model>,
    pub window: Option<Tokens>,
    pub transcript: Option<PathBuf>,
    pub cwd: Option<PathBuf>,
    pub fact: Fact,
}

impl Report {
    pub fn of(fact: Fact) -> Self {
        Self { fact, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    Startup,
    Clear,
    Compact,
    /// A copy of another session, under a new id.
    Fork,
    /// A resume, or anything else that brings its context with it.
    #[serde(other)]
    Resume,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolUse {
    pub id: CallId,
    pub name: String,
    /// False for bookkeeping, which cannot make a checkpoint stale.
    pub is_work: bool,
    /// Whether it can leave something running or scheduled that only a Stop lists.
    #[serde(default)]
    pub may_linger: bool,
    /// Whether it gives the agent's final answer, so that no reply need follow.
    #[serde(default)]
    pub is_answer: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Stop {
    /// `None` if this Claude Code does not list them.
    pub workers: Option<Vec<(TaskId, String)>>,
    pub shells: Vec<TaskId>,
    /// Whether some of those are teammates, which no transcript follows.
    pub has_teammates: bool,
    pub schedules: Vec<Sha256>,
}

/// An API error that has ended a turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ApiFailure {
    /// Claude Code's word for it.
    pub kind: String,
    pub message: String,
    pub outlook: Outlook,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outlook {
    /// An overload, a server error, a rate limit or the network.
    Passes,
    /// A subscription's limit, for which Claude Code may wait by itself.
    UsageLimit,
    ContextFull,
    /// The request itself was refused. If the next one is too, the conversation is taken to be the cause.
    Refused,
    /// Nothing says whether it will pass, as with one 401 or a reply that was too long. It gets a few tries.
    Doubtful,
    /// No credit, a safeguard's refusal, or the like.
    NeedsUser,
}

impl Outlook {
    pub fn is_cured_by_reset(self) -> bool {
        matches!(self, Self::ContextFull | Self::Refused)
    }
}

/// How a process has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// By `/exit` or the like.
    Quit,
    /// It was told to end, or its terminal was closed. That may have been the user.
    Signal,
    /// With no last word.
    Crash,
    Reboot,
}

#[derive(Debug, Clone, Default)]
pub enum Fact {
    Started(Start),
    Input(Sender),
    ToolBegan(ToolUse),
    BatchEnded(Vec<ToolUse>),
    Dialog,
    /// A notification says that a dialog waits. Some dialogs raise nothing else.
    DialogAnnounced,
    /// Claude Code will not go on by itself after its usage limit.
    LimitWaitDropped,
    Stopped(Stop),
    Interrupted,
    Failed(ApiFailure),
    /// The process is about to end.
    Ending(Ending),
    Compacting,
    /// The report's `worker` began a run; with its kind.
    WorkerStarted(String),
    /// The report's `worker` ended its run.
    WorkerStopped,
    /// A call came back, leaving this agent running in the background.
    WorkerLaunched(TaskId),
    /// This call ran the agent to its end.
    WorkerCompleted(TaskId, CallId),
    /// This call stopped the agent.
    WorkerKilled(TaskId, CallId),
    Instructions(PathBuf),
    #[default]
    Other,
}
