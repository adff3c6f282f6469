//! The lines between the bridge and the mod. The backend's own types are not used, so that a change to them which a
//! running mod would misread fails a test.

use ctxswitch_core::{Activity, SessionId, Time, Token};
use serde::{Deserialize, Serialize};

pub const VERSION: &str = "1";

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToMod {
    Ask(Ask),
    Say(String),
}

#[derive(Deserialize)]
pub struct Ask {
    pub id: u64,
    pub expires: Time,
    pub request: Order,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Order {
    Probe,
    Clear {
        #[serde(flatten)]
        terms: Terms,
        /// The mark of a draft that need not hold the clear back.
        past_draft: Option<String>,
    },
    Submit {
        #[serde(flatten)]
        terms: Terms,
        text: String,
    },
    Goal {
        session: SessionId,
        text: String,
    },
    Notify {
        text: String,
    },
    #[serde(other)]
    Unknown,
}

/// What must still hold for a clear or a submit to be made.
#[derive(Deserialize)]
pub struct Terms {
    pub session: SessionId,
    pub token: Token,
    /// Whether to act while only background agents keep the session busy.
    #[serde(default)]
    pub past_agents: bool,
    /// The request's expiry on the scale of `clock_ms`. It takes the place of the wall time.
    pub expires_clock_ms: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FromMod {
    Reply { id: u64, reply: Reply },
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    State(State),
    Done {},
    Refused(&'static str),
    Error(String),
}

#[derive(Serialize)]
pub struct State {
    pub session: Option<SessionId>,
    pub status: Activity,
    /// Whether the main conversation runs a turn, or the mod is still carrying out a send.
    pub in_turn: bool,
    /// A reading of the mod's own clock, which is never set.
    pub clock_ms: u128,
    pub draft: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draft_mark: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub draft_age_ms: Option<u128>,
    pub interrupted: bool,
    pub token: Token,
}
