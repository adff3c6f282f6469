//! How the engine learns what a session does.

use serde::{Deserialize, Serialize};

use crate::{RequestId, SessionId, Time};

/// Claude Code's own word on what it is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Activity {
    /// Nothing.
    Idle,
    /// Nothing but a background shell.
    Shell,
    /// A dialog waits for the user.
    Waiting,
    /// A turn, a hook or an agent is running. Any word that we do not know means this.
    #[serde(other)]
    Busy,
}

/// Where the main conversation stands.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Turn {
    /// No turn has run yet, or the last one stopped normally.
    #[default]
    Over,
    /// The agent is working.
    Running,
    /// The user ended the last turn.
    Interrupted,
    /// An API error ended the last turn.
    Failed,
}

/// Who sent an input.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sender {
    /// The user, or anyone who cannot be told from the user.
    User,
    /// A finished task, a schedule or another session.
    Machine,
    /// ctxswitch, with one of its fixed lines.
    Own,
}

/// What has become of a clear that Claude Code put in its queue, because a turn had just begun.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QueuedClear {
    /// It waits, and nothing of the user's waits with it.
    Alone,
    /// It waits among the user's own input, which taking it back would disturb.
    AmongInput,
    /// It has left the queue, and will not run.
    TakenBack,
    /// It has left the queue in order to run.
    Running,
}

impl QueuedClear {
    /// Whether it has cleared the session, or still will.
    pub fn stands(self) -> bool {
        self != Self::TakenBack
    }
}

/// Counts of what has happened in one session. Comparing two shows what happened between them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Prompts from the user.
    pub user_inputs: u64,
    /// Prompts from anything else.
    pub other_inputs: u64,
    /// Tool calls that can make a checkpoint stale.
    pub work: u64,
    /// Turns that have ended, in any way.
    pub stops: u64,
    /// Compactions begun.
    pub compactions: u64,
    /// Times that the user paused resets.
    pub pauses: u64,
}

/// One reading of a session. Build it with [`Telemetry::new`] and set what else is known.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Telemetry {
    /// The session that the process runs now.
    pub session: SessionId,
    /// The time of the newest evidence in this reading.
    pub as_of: Time,
    /// Where its turn stands.
    pub turn: Turn,
    /// What has happened so far.
    pub counts: Counts,
    /// Input that came after the checkpoint, or still waits, and that `counts` does not show.
    pub unseen_input: Option<Sender>,
    /// The tools that are running, by name.
    pub tools: Vec<String>,
    /// The agents that are running, by name.
    pub workers: Vec<String>,
    /// The background shells that are running, by id.
    pub shells: Vec<String>,
    /// Whether a dialog was opened and not seen to close.
    pub dialog: bool,
    /// Claude Code's own word, if it could be read.
    pub activity: Option<Activity>,
    /// Whether hooks of the last turn, or of the session's start, can still be running.
    pub may_run_hooks: bool,
    /// The request whose bootstrap this session has received.
    pub bootstrapped: Option<RequestId>,
    /// The latest request that was made for this process.
    pub latest_request: Option<RequestId>,
    /// Why `unseen_input` cannot be known, if the place that would show it cannot be read.
    pub input_unknown: Option<String>,
    /// Whether an API error has ended a turn, and that turn is still being tried again.
    pub is_retrying: bool,
    /// The clear that was typed after the checkpoint, if it was queued.
    pub queued_clear: Option<QueuedClear>,
}

impl Telemetry {
    /// A session in which nothing has happened.
    pub fn new(session: SessionId, as_of: Time) -> Self {
        Self {
            session,
            as_of,
            turn: Turn::Over,
            counts: Counts::default(),
            unseen_input: None,
            tools: Vec::new(),
            workers: Vec::new(),
            shells: Vec::new(),
            dialog: false,
            activity: None,
            may_run_hooks: false,
            bootstrapped: None,
            latest_request: None,
            input_unknown: None,
            is_retrying: false,
            queued_clear: None,
        }
    }
}

/// Why there is no reading.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TelemetryError {
    /// The process has ended.
    #[error("Claude Code has exited")]
    Exited,
    /// The records could not be read this time.
    #[error("{0}")]
    Unreadable(String),
}

/// What the session of one Claude Code process is doing.
pub trait SessionTelemetry {
    /// Reads afresh.
    fn read(&mut self) -> Result<Telemetry, TelemetryError>;
}

/// Whether a clear happened in one Claude Code process.
pub trait ClearEvidence {
    /// The session that replaced `old` through a clear at or after `since`. `None` means not known to have happened.
    fn successor(&mut self, old: &SessionId, since: Time) -> Option<SessionId>;
}
