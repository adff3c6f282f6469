//! The rows that we act on, and those that we send.

use ctxswitch_rules::budget::{Percent, QuotaWindow};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::{Pid, Time};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::result::RunResult;
use crate::lossy;
use crate::settings::Registration;
use crate::transcript::Usage;
use crate::version::Version;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId(pub String);

/// Names a message that we send, so that it can be taken back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct MessageId(pub String);

pub enum Row {
    /// One of the hooks that we registered, with its payload.
    Hook(RequestId, Box<RawValue>),
    OtherRequest(RequestId),
    /// To a question of ours. `None` for an error.
    Answer(RequestId, Option<Box<RawValue>>),
    /// Opens each turn.
    Init(Option<Version>),
    /// How many shells, monitors and agents now run in the background.
    Tasks(usize),
    /// How much of a subscription's windows is used.
    Quota(Vec<QuotaWindow>),
    /// Ends each turn.
    Result(RunResult),
    /// A clear has begun.
    Reset,
    /// A plain run would have no such row.
    Plumbing,
    Other,
}

#[derive(Deserialize)]
struct Head<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    subtype: Option<&'a str>,
    claude_code_version: Option<&'a str>,
    tasks: Option<Vec<IgnoredAny>>,
    rate_limit_info: Option<RateLimit>,
    request_id: Option<RequestId>,
    request: Option<Body>,
    response: Option<Body>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RateLimit {
    /// From 0 to 1.
    utilization: Option<f64>,
    /// In seconds since 1970.
    resets_at: Option<f64>,
    #[serde(default)]
    unified_windows: std::collections::BTreeMap<String, RateLimit>,
}

impl RateLimit {
    fn windows(&self) -> Vec<QuotaWindow> {
        let window = |it: &Self| {
            Some(QuotaWindow {
                used: Percent(it.utilization? * 100.0),
                ends_at: Time::from_millis((it.resets_at? * 1e3) as i64),
            })
        };
        self.unified_windows.values().chain([self]).filter_map(window).collect()
    }
}

#[derive(Deserialize)]
struct Body {
    subtype: String,
    request_id: Option<RequestId>,
    input: Option<Box<RawValue>>,
    response: Option<Box<RawValue>>,
}

impl Row {
    pub fn parse(line: &str) -> Self {
        let Ok(head) = serde_json::from_str::<Head<'_>>(line) else { return Self::Other };
        match (head.kind, head.request_id, head.request.or(head.response)) {
            ("control_request", Some(id), Some(Body { subtype, input: Some(payload), .. }))
                if subtype == "hook_callback" =>
            {
                Self::Hook(id, payload)
            }
            ("control_request", Some(id), _) => Self::OtherRequest(id),
            ("control_response", _, Some(Body { request_id: Some(id), response, .. })) => Self::Answer(id, response),
            ("conversation_reset", ..) => Self::Reset,
            ("rate_limit_event", ..) => Self::Quota(head.rate_limit_info.iter().flat_map(RateLimit::windows).collect()),
            ("control_cancel_request" | "keep_alive" | "command_lifecycle", ..) => Self::Plumbing,
            ("system", ..) if head.subtype == Some("init") => {
                Self::Init(head.claude_code_version.and_then(Version::parse))
            }
            ("system", ..) if head.subtype == Some("background_tasks_changed") => {
                Self::Tasks(head.tasks.map_or(0, |all| all.len()))
            }
            ("result", ..) => lossy::object(line).map_or(Self::Other, |fields| Self::Result(RunResult(fields))),
            _ => Self::Other,
        }
    }
}

pub enum Question<'a> {
    /// Registers hooks that are answered on the stream, so that no settings file is needed. See [`Initialized`].
    Initialize(&'a [Registration]),
    /// See [`ContextUsage`].
    Context,
    /// See [`CostUsage`].
    Cost,
    /// Takes a message out of the queue. See [`Cancelled`].
    Cancel(&'a MessageId),
    /// Ends the process at once, with whatever runs in the background.
    End,
}

impl Question<'_> {
    pub fn row(&self, id: &RequestId) -> String {
        let hook = |Registration { event, matcher, timeout_seconds }: &Registration| {
            let mut group = json!({"hookCallbackIds": ["ctxswitch"], "timeout": timeout_seconds});
            matcher.iter().for_each(|matcher| group["matcher"] = json!(matcher));
            (event.to_string(), json!([group]))
        };
        let request = match self {
            Self::Initialize(hooks) => {
                json!({"subtype": "initialize", "hooks": Map::from_iter(hooks.iter().map(hook))})
            }
            Self::Context => json!({"subtype": "get_context_usage", "detail": "summary"}),
            Self::Cost => json!({"subtype": "get_usage"}),
            Self::Cancel(message) => json!({"subtype": "cancel_async_message", "message_uuid": message}),
            Self::End => json!({"subtype": "end_session"}),
        };
        json!({"type": "control_request", "request_id": id, "request": request}).to_string()
    }
}

#[derive(Deserialize)]
pub struct Cancelled {
    /// False if it had left the queue already.
    pub cancelled: bool,
}

#[derive(Deserialize)]
pub struct Initialized {
    pub pid: Option<Pid>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContextUsage {
    pub api_usage: Option<Usage>,
    pub auto_compact_threshold: Option<Tokens>,
}

#[derive(Deserialize)]
pub struct CostUsage {
    session: SessionCost,
}

#[derive(Deserialize)]
struct SessionCost {
    total_cost_usd: f64,
}

impl CostUsage {
    /// Since the last clear.
    pub fn usd(&self) -> f64 {
        self.session.total_cost_usd
    }
}

pub fn user_message(text: &str, id: Option<&MessageId>) -> String {
    let mut row = json!({"type": "user", "message": {"role": "user", "content": text}});
    if let Some(id) = id {
        row["uuid"] = json!(id);
    }
    row.to_string()
}

/// `reply` is what a command hook would print.
pub fn answer(id: &RequestId, reply: Option<&str>) -> String {
    let reply: Value = reply.and_then(|reply| serde_json::from_str(reply).ok()).unwrap_or(json!({}));
    json!({"type": "control_response", "response": {"subtype": "success", "request_id": id, "response": reply}})
        .to_string()
}

pub fn refusal(id: &RequestId) -> String {
    let response = json!({"subtype": "error", "request_id": id, "error": "nobody can answer in a headless run"});
    json!({"type": "control_response", "response": response}).to_string()
}
