//! The hook events that a pretend session fires, and the replies that it gets.

use std::io;
use std::path::Path;
use std::process::Output;

use ctxswitch_core::SessionId;
use ctxswitch_rules::handoff::TYPED_WORDS;
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

/// A name, and the fields that only this event has.
pub type Event = (&'static str, Value);

pub fn new_session() -> io::Result<SessionId> {
    uuid::Uuid::new_v4().to_string().try_into().map_err(io::Error::other)
}

/// The events of one tool call, in order.
pub fn tool_call(name: &str, input: &Value, response: &Value) -> [Event; 3] {
    let call = json!({"tool_name": name, "tool_use_id": uuid::Uuid::new_v4().to_string(), "tool_input": input});
    let mut finished = call.clone();
    finished["tool_response"] = response.clone();
    [("PreToolUse", call), ("PostToolUse", finished.clone()), ("PostToolBatch", json!({"tool_calls": [finished]}))]
}

/// The Read of the whole handoff that `prompt` names, if it names one, and of the user's words beside it.
pub fn reading_handoff(prompt: &str) -> Option<Vec<Event>> {
    const NAME: &str = "handoff.md";
    let path = prompt.get(..prompt.rfind(NAME)? + NAME.len())?;
    let path = path.char_indices().map(|(start, _)| &path[start..]).find(|rest| Path::new(rest).is_absolute())?;
    let read = |path: &Path| {
        let lines = file::read_text(path, 1 << 20).map_or(0, |text| text.split('\n').count());
        let page = json!({"type": "text", "file": {"startLine": 1, "numLines": lines, "totalLines": lines}});
        tool_call("Read", &json!({"file_path": path}), &page)
    };
    let words = Some(Path::new(path).with_file_name(TYPED_WORDS)).filter(|words| words.exists());
    Some(std::iter::once(Path::new(path)).chain(words.as_deref()).flat_map(read).collect())
}

pub fn stop_fields(background: &[BackgroundTask]) -> Value {
    json!({"last_assistant_message": "ok", "background_tasks": background, "session_crons": []})
}

/// An entry in a Stop's list.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BackgroundTask {
    pub id: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(flatten)]
    details: Map<String, Value>,
}

impl BackgroundTask {
    const AGENT: &str = "subagent";

    pub fn agent(id: &str, agent_type: &str) -> Self {
        let details = [("status", "running"), ("agent_type", agent_type)].map(|(key, text)| (key.into(), text.into()));
        Self { id: id.into(), kind: Self::AGENT.into(), details: details.into_iter().collect() }
    }

    pub fn is_agent(&self) -> bool {
        self.kind == Self::AGENT
    }
}

/// What a hook printed, and how it exited.
pub struct HookReply(pub Output);

/// What a reply asks Claude Code to do with the turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ruling {
    Nothing,
    /// There are words for the model, which keep a turn going past its Stop.
    AddContext,
    Block,
    EndTurn,
}

impl HookReply {
    pub fn ruling(&self) -> Ruling {
        let reply: Value = serde_json::from_slice(&self.0.stdout).unwrap_or_default();
        if reply["continue"] == false {
            Ruling::EndTurn
        } else if reply["decision"] == "block" || self.0.status.code() == Some(2) {
            Ruling::Block
        } else if reply["hookSpecificOutput"]["additionalContext"].is_string() {
            Ruling::AddContext
        } else {
            Ruling::Nothing
        }
    }

    /// Null if it printed nothing, and an error if it failed.
    pub fn into_json(self) -> io::Result<Value> {
        let Output { status, stdout, stderr } = self.0;
        if !status.success() {
            return Err(io::Error::other(format!("{status}: {}", String::from_utf8_lossy(&stderr))));
        }
        Ok(if stdout.is_empty() { Value::Null } else { serde_json::from_slice(&stdout)? })
    }
}
