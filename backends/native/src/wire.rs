//! The lines between a client and the bridge, and between the bridge and the mod. `mod/register.js` is the other
//! half of this file.

use ctxswitch_core::{Activity, SessionId, Time, Token};
use serde::{Deserialize, Serialize};

/// Raised with any change that an older peer would misread.
pub const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Request {
    Probe,
    Clear { session: SessionId, token: Token },
    Submit { session: SessionId, token: Token, text: String },
    Goal { session: SessionId, text: String },
    Notify { text: String },
}

/// What a client sends.
#[derive(Debug, Serialize, Deserialize)]
pub struct BridgeCall {
    pub version: u32,
    /// The mod does not act after this, when the client has stopped listening.
    pub expires: Time,
    pub request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    State(State),
    Done {},
    /// It certainly did not happen.
    Refused(String),
    Error(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct State {
    pub session: SessionId,
    pub status: Activity,
    pub draft: bool,
    pub interrupted: bool,
    pub token: Token,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ToMod {
    /// The `/handoff` in the queue has been acted on, and must not run again when its turn comes.
    HandoffTaken,
    Ask {
        id: u64,
        expires: Time,
        request: Request,
    },
    Say(String),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FromMod {
    Reply {
        id: u64,
        reply: Reply,
    },
    /// This text was submitted, stashed or discarded.
    LeftBox(String),
}
