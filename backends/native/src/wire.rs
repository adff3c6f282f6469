//! The lines between a client and the bridge, and between the bridge and the mod. `mod/register.js` is the other
//! half of this file.

use std::path::PathBuf;

use ctxswitch_rules::budget::{Percent, QuotaWindow};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::place::Mode;
use ctxswitch_rules::seat::{CallId, TaskId};
use ctxswitch_rules::{Activity, SessionId, Time, Token};
use serde::{Deserialize, Serialize};

/// Raised with any change that an older peer would misread.
pub const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Order {
    Probe,
    Clear {
        session: SessionId,
        token: Token,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        note: Option<String>,
        #[serde(flatten)]
        terms: Terms,
    },
    Submit {
        session: SessionId,
        token: Token,
        text: String,
        /// Submitted in place of `text`, as the user's own prompt.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        users_words: Option<String>,
        #[serde(flatten)]
        terms: Terms,
    },
    Goal {
        session: SessionId,
        text: String,
    },
    Notify {
        text: String,
    },
    /// Pins this text under the input box, or takes it away.
    Status {
        text: Option<String>,
    },
    /// Where a hook next tells the model `shown`, which the user sees too, the model gets `whole`.
    Expand {
        shown: String,
        whole: String,
    },
    Usage {
        with_cost: bool,
    },
    /// The oldest call that waits at a dialog, of this subagent if one is named.
    WaitingCall {
        agent: Option<TaskId>,
    },
    /// Allows that call, or denies it with these words.
    Settle {
        call: CallId,
        denial: Option<String>,
    },
    CloseLimitMenu,
    /// What the session's permissions say to this tool on this file.
    Access {
        tool: String,
        file: PathBuf,
    },
}

impl Order {
    /// Whether it speaks for the user, which no agent may.
    pub fn is_users(&self) -> bool {
        matches!(self, Self::Settle { .. } | Self::Submit { users_words: Some(_), .. })
    }
}

/// What an older mod or bridge ignores. It then refuses whatever these would have allowed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Terms {
    /// The `draft_mark` of a draft that a clear may pass.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub past_draft: Option<String>,
    /// Whether `busy` is no objection while the main conversation runs no turn.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub past_agents: bool,
    /// `expires` on the scale of the mod's `clock_ms`. It takes the place of that wall time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_clock_ms: Option<u64>,
}

/// What a client sends.
#[derive(Debug, Serialize, Deserialize)]
pub struct BridgeCall {
    pub version: u32,
    /// The mod does not act after this, when the client has stopped listening.
    pub expires: Time,
    pub request: Order,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    State(State),
    Usage(Usage),
    Access(Permission),
    Call(WaitingCall),
    Done {},
    /// It certainly did not happen.
    Refused(String),
    Error(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct WaitingCall {
    pub id: CallId,
    pub tool: String,
    /// As JSON.
    pub input: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub tokens: Option<Tokens>,
    pub window: Option<Tokens>,
    /// Where auto-compact starts, or the window if that is off.
    pub compacts_at: Option<Tokens>,
    pub cost_usd: Option<f64>,
    #[serde(default)]
    pub rate_limits: Vec<RateLimit>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RateLimit {
    pub percent_used: Option<Percent>,
    /// In ISO 8601.
    pub resets_at: Option<String>,
}

impl Usage {
    /// A limit that never ends is no window.
    pub fn quota(&self) -> Vec<QuotaWindow> {
        let window = |it: &RateLimit| {
            Some(QuotaWindow { used: it.percent_used?, ends_at: Time::parse(it.resets_at.as_ref()?)? })
        };
        self.rate_limits.iter().filter_map(window).collect()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Permission {
    pub decision: Decision,
    pub reason: Option<String>,
    /// The rule that has decided, if one has.
    pub rule: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct State {
    pub session: SessionId,
    pub status: Activity,
    pub draft: bool,
    pub interrupted: bool,
    /// `LOAD:MOVES`: a name for this load of the mod, and how many prompts and turns it has seen.
    pub token: Token,
    /// It changes whenever the draft does.
    #[serde(default)]
    pub draft_mark: Option<String>,
    /// How long the draft has been as it is, on a clock that is never set.
    #[serde(default)]
    pub draft_age_ms: Option<u64>,
    /// Whether the main conversation runs a turn, or the mod is still carrying out a send.
    #[serde(default)]
    pub in_turn: bool,
    /// A reading of the mod's own clock, which is never set.
    #[serde(default)]
    pub clock_ms: Option<u64>,
    /// Whether a clear can put a note into the new session.
    #[serde(default)]
    pub takes_note: bool,
}

impl State {
    pub fn has_seen_nothing(&self) -> bool {
        self.token.0.ends_with(":0")
    }
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ToMod {
    /// The `/handoff` in the queue has been acted on, and must not run again when its turn comes.
    HandoffTaken,
    Ask {
        id: u64,
        expires: Time,
        request: Order,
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
    /// The permission mode, at the start and at each change.
    Mode(Mode),
    /// The user has pressed Esc at an empty box, between turns.
    Escaped,
}
