use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Resumed,
    NotCleared,
    ClearUncertain,
    ClearedNotResumed,
    InterruptedUncertain,
}

impl Outcome {
    /// Whether the session may have been left in a state that somebody must look at.
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::Resumed | Self::NotCleared)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Acknowledged,
    /// The session in a new tab was seen working.
    HandedOver,
    LaunchFailed,
    TrustDialog,
    UserInput,
    MachineInput,
    /// A turn, a tool call or a compaction came after the checkpoint.
    LaterWork,
    Interrupted,
    Paused,
    ApiError,
    SessionChanged,
    Exited,
    NoStop,
    Busy,
    WorkerRunning,
    ShellRunning,
    Draft,
    Dialog,
    /// A scrolled view, copy mode, or a screen that was not recognised.
    Obscured,
    NoTelemetry,
    BackendUnavailable,
    PaneChanged,
    NoStrictEvidence,
    /// The checkpoint or the handoff is not what was recorded.
    Altered,
    SendRefused,
    ClearUnconfirmed,
    BootstrapUnseen,
    NoAck,
    Storage,
    HelperFailed,
    HelperDied,
}

impl Cause {
    /// Whether every reset waits for this, for as long as the model or a hook takes.
    pub fn passes_by_itself(self) -> bool {
        use Cause::{BootstrapUnseen, Busy, ClearUnconfirmed, NoAck, NoStop, NoTelemetry, WorkerRunning};
        matches!(self, NoStop | Busy | WorkerRunning | NoTelemetry | ClearUnconfirmed | BootstrapUnseen | NoAck)
    }

    /// Whether a wait for this is not over in a moment, so that the user is shown it at once.
    pub fn is_lasting(self) -> bool {
        matches!(self, Self::Draft | Self::Dialog | Self::WorkerRunning | Self::ShellRunning)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reason {
    pub cause: Cause,
    pub detail: String,
}

impl Reason {
    pub fn new(cause: Cause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into() }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub outcome: Outcome,
    pub reason: Reason,
    pub at: Time,
}
