//! Herdr's socket: one JSON request and one reply for each connection.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use ctxswitch_core::{BackendError, Delivery, Pid};
use ctxswitch_rules::error::CallFailure;
use ctxswitch_sys::os::{self, ExchangeError};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
#[serde(tag = "method", content = "params")]
pub enum Method<'a> {
    #[serde(rename = "pane.get")]
    Get { pane_id: &'a str },
    /// Without an id, this would describe the focused pane.
    #[serde(rename = "pane.process_info")]
    Processes { pane_id: &'a str },
    #[serde(rename = "pane.read")]
    Read { pane_id: &'a str, source: &'a str, format: &'a str },
    /// Not `agent.prompt`, which presses Enter by itself 300 ms later, whatever is on the screen by then.
    #[serde(rename = "pane.send_input")]
    Paste { pane_id: &'a str, text: &'a str },
    #[serde(rename = "pane.send_keys")]
    Keys { pane_id: &'a str, keys: [&'a str; 1] },
    /// Without a tab's id, this makes a new tab.
    #[serde(rename = "layout.apply")]
    OpenTab { workspace_id: Option<&'a str>, tab_label: &'a str, root: LayoutNode<'a>, focus: bool },
    #[serde(rename = "pane.focus")]
    Focus { pane_id: &'a str },
    #[serde(rename = "pane.close")]
    Close { pane_id: &'a str },
    #[serde(rename = "pane.report_metadata")]
    Label { pane_id: &'a str, source: &'a str, tokens: BTreeMap<&'a str, &'a str>, ttl_ms: u64 },
    #[serde(rename = "agent.list")]
    Agents {},
    #[serde(rename = "notification.show")]
    Notify { title: &'a str, body: &'a str },
}

#[derive(Deserialize)]
pub struct PaneReply {
    pub pane: PaneInfo,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum LayoutNode<'a> {
    Pane { command: &'a [String], cwd: &'a str },
}

#[derive(Deserialize)]
pub struct LayoutReply {
    pub layout: Layout,
}

#[derive(Deserialize)]
pub struct Layout {
    pub focused_pane_id: String,
}

#[derive(Deserialize)]
pub struct AgentsReply {
    pub agents: Vec<PaneInfo>,
}

#[derive(Deserialize)]
pub struct PaneInfo {
    pub pane_id: String,
    pub workspace_id: String,
    pub agent_status: Status,
    pub agent_session: Option<AgentSession>,
    pub scroll: Option<Scroll>,
}

/// Herdr guesses this from the title and the screen, so it can hold a send back but never proves idleness.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Idle,
    /// Idle, and not yet looked at.
    Done,
    Blocked,
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
pub struct AgentSession {
    pub value: String,
}

#[derive(Deserialize)]
pub struct Scroll {
    pub offset_from_bottom: u64,
}

#[derive(Deserialize)]
pub struct ProcessReply {
    pub process_info: Processes,
}

#[derive(Deserialize)]
pub struct Processes {
    pub shell_pid: Option<Pid>,
    #[serde(default)]
    pub foreground_processes: Vec<Process>,
}

#[derive(Deserialize)]
pub struct Process {
    pub pid: Pid,
}

#[derive(Deserialize)]
pub struct ReadReply {
    pub read: Text,
}

#[derive(Deserialize)]
pub struct Text {
    pub text: String,
}

/// An error's id need not be the request's, so ids are not compared.
#[derive(Deserialize)]
struct Reply<T> {
    result: Option<T>,
    error: Option<Rejection>,
}

#[derive(Deserialize)]
struct Rejection {
    code: String,
    message: String,
}

pub struct Client<'a> {
    pub socket: &'a str,
    pub deadline: Instant,
}

impl Client<'_> {
    pub fn call<T: DeserializeOwned>(&self, call: Method<'_>) -> Result<T, CallFailure> {
        #[derive(Serialize)]
        struct Call<'a> {
            id: &'a str,
            #[serde(flatten)]
            call: Method<'a>,
        }
        let unanswered = |error: &dyn std::fmt::Display| CallFailure::Unanswered(format!("Herdr: {error}"));
        let request = serde_json::to_string(&Call { id: "ctxswitch", call }).map_err(|error| unanswered(&error))?;
        let budget = self.deadline.saturating_duration_since(Instant::now());
        let line = os::exchange(Path::new(self.socket), &request, budget).map_err(|error| match error {
            ExchangeError::NotSent(error) => {
                CallFailure::Rejected(BackendError::from_io(format_args!("the Herdr socket {}", self.socket), &error))
            }
            error => unanswered(&error),
        })?;
        match serde_json::from_slice(&line).map_err(|error| unanswered(&error))? {
            Reply { error: Some(Rejection { code, message }), .. } => Err(match code.as_str() {
                "pane_not_found" => CallFailure::Rejected(BackendError::NotHosted(message)),
                "invalid_request" | "invalid_params" | "invalid_key" | "server_unavailable" => {
                    CallFailure::Rejected(BackendError::Unavailable(format!("Herdr: {message}")))
                }
                _ => unanswered(&format_args!("{code}: {message}")),
            }),
            Reply { result, .. } => result.ok_or_else(|| unanswered(&"the reply is empty")),
        }
    }

    pub fn send(&self, call: Method<'_>) -> Delivery {
        self.call::<IgnoredAny>(call).map_or_else(Delivery::from, |_| Delivery::Sent)
    }
}
