//! What a chain's log says of one of its sessions.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::limit::Tokens;
use crate::seat::TurnId;
use crate::{RequestId, SessionId, Time};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionEvent {
    Began(Parentage),
    /// It was launched to take over, and did none of the work.
    Dropped,
    TranscriptFound(PathBuf),
    /// With the limit that held then, if that is known.
    Measured(Usage, Option<Tokens>),
    /// Claude Code writes a session's whole cost only when that ends.
    CostSettled(f64),
    Inherited(Inherited),
    UserSaid(Said),
    /// The reply that ended a turn.
    AgentSaid(Option<String>),
    /// A reply to the user that an ask would otherwise push out of sight.
    AnswerKept(String),
    DialogOpened(String),
    /// A `done` or `waiting` checkpoint, which may lead to no request.
    Declared(String),
}

/// What a session came from.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parentage {
    /// The request whose handoff it has. A fork has that of the session which it copies.
    pub created_by: Option<RequestId>,
    /// For a fork: the session whose replies and whose cost are part of its own.
    pub copy_of: Option<SessionId>,
    /// For one that began empty when a plan was approved: the session in which that plan was made.
    pub planned_in: Option<SessionId>,
}

/// What a copy that begins a chain of its own has from its original, and so has not spent itself.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Inherited {
    /// Claude Code's totals for the copy start at these.
    pub usd: f64,
    pub tokens: u64,
    /// The replies before this are the original's.
    pub at: Time,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// The size of its context.
    pub tokens: Option<Tokens>,
    /// Claude Code's own estimate.
    pub cost_usd: Option<f64>,
    pub tool_calls: u64,
}

impl Usage {
    /// A cost never falls, and zero is what a session reports before it knows.
    pub fn with_cost(self, usd: Option<f64>) -> Self {
        Self { cost_usd: self.cost_usd.into_iter().chain(usd).filter(|usd| *usd > 0.0).reduce(f64::max), ..self }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SaidKind {
    Prompt,
    /// Given with `/handoff`, which only the user can type.
    Note,
    /// Sent with `ctxswitch reply`, and given to the agent by a hook.
    Reply,
    /// To a question of the agent's.
    Answer,
    /// One that the user approved.
    Plan,
    /// A mark: the agent declared the work before it done.
    Done,
    /// A mark: something did not fit.
    Full,
}

/// The user's words, as a hook heard them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Said {
    pub at: Time,
    pub kind: SaidKind,
    pub text: String,
    /// The turn during which it was typed, if it is such a prompt.
    pub during: Option<TurnId>,
    /// The commit that was checked out then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

#[derive(Debug, Clone)]
pub struct ChainSession {
    pub id: SessionId,
    pub parentage: Parentage,
    pub transcript: Option<PathBuf>,
    pub usage: Usage,
    /// For a fork: what its original had cost by then, if that has gone on since.
    pub copied_usd: Option<f64>,
    pub inherited: Option<Inherited>,
    /// The latest request that was made for it. That request has its claim.
    pub claimant: Option<RequestId>,
    /// Oldest first.
    pub said: Vec<Said>,
    pub last_reply: Option<String>,
    pub kept_answer: Option<String>,
    /// What its latest dialog asked.
    pub dialog: Option<String>,
    pub declared: Vec<String>,
}

impl ChainSession {
    pub(super) fn new(id: SessionId) -> Self {
        let (parentage, usage, inherited, said, declared) = Default::default();
        let (transcript, copied_usd, claimant, last_reply, kept_answer, dialog) = Default::default();
        Self {
            id,
            parentage,
            transcript,
            usage,
            copied_usd,
            inherited,
            claimant,
            said,
            last_reply,
            kept_answer,
            dialog,
            declared,
        }
    }
}
