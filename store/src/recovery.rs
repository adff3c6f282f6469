//! What was done for a session after its request had failed.

use ctxswitch_rules::format::Format;
use ctxswitch_rules::{SessionId, Time};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// The clear happened and the new session had its bootstrap. Nothing was sent.
    AlreadySubmitted,
    /// Written before the send, and left so if the submission was not seen.
    Attempted,
    /// The send certainly did nothing.
    Refused,
    Submitted,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recovery {
    pub format: Format,
    pub at: Time,
    pub new_session: SessionId,
    pub finding: Finding,
}
