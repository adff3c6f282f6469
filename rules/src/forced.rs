//! A reset that goes ahead without a checkpoint.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a session is reset without the agent's checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Forced {
    /// The API refuses the context as too long.
    ContextFull,
    /// The API refuses the conversation at every request, for some other reason.
    Refused,
    /// The API began to refuse it after the agent had written its checkpoint, and before its turn could end.
    FullAfterCheckpoint,
    /// It has reached `limit.hard`.
    HardLimit,
    /// Each task of the list starts in a fresh context.
    NextTask,
}

impl Forced {
    pub fn is_for_error(self) -> bool {
        matches!(self, Self::ContextFull | Self::Refused | Self::FullAfterCheckpoint)
    }
}

impl fmt::Display for Forced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self {
            Self::ContextFull => "the context was full",
            Self::Refused => "the API refused the conversation",
            Self::FullAfterCheckpoint => {
                return f.write_str("the context was full or refused before the agent could end its turn");
            }
            Self::HardLimit => "the context reached `limit.hard`",
            Self::NextTask => return f.write_str("the next task starts afresh"),
        };
        write!(f, "there was no checkpoint: {why}")
    }
}
