//! A reset that goes ahead without a checkpoint.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why a session is reset without the agent's checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Forced {
    /// The API refuses the context as too long.
    ContextFull,
    /// The context became too long after the agent had written its checkpoint, and before it could end its turn.
    FullAfterCheckpoint,
    /// It has reached `limit.hard`.
    HardLimit,
    /// Each task of the list starts in a fresh context.
    NextTask,
}

impl fmt::Display for Forced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let why = match self {
            Self::ContextFull => "the context was full",
            Self::FullAfterCheckpoint => {
                return f.write_str("the context was full before the agent could end its turn");
            }
            Self::HardLimit => "the context reached `limit.hard`",
            Self::NextTask => "the next task starts afresh",
        };
        write!(f, "there was no checkpoint: {why}")
    }
}
