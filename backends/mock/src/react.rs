//! What the session does with submitted input: it calls the real hooks, as Claude Code would.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use ctxswitch_core::{SessionId, text};
use ctxswitch_sys::{file, os};
use serde_json::{Value, json};

use crate::pane::{PaneFiles, PaneState};

pub fn new_session() -> io::Result<SessionId> {
    uuid::Uuid::new_v4().to_string().try_into().map_err(io::Error::other)
}

/// A hook payload: `fields` over what every event has.
pub fn payload(files: &PaneFiles, state: &PaneState, event: &str, fields: Value) -> Value {
    let mut payload = json!({
        "session_id": state.session,
        "transcript_path": state.session.as_ref().map(|session| files.transcript(session)),
        "cwd": state.project,
        "hook_event_name": event,
        "permission_mode": "default",
        "context_window": {"context_window_size": 1_000_000},
    });
    for (key, value) in fields.as_object().into_iter().flatten() {
        payload[key] = value.clone();
    }
    payload
}

/// The events of one tool call, in order.
pub fn tool_events(name: &str, input: &Value, response: &Value) -> [(&'static str, Value); 3] {
    let call = json!({"tool_name": name, "tool_use_id": uuid::Uuid::new_v4().to_string(), "tool_input": input});
    let mut finished = call.clone();
    finished["tool_response"] = response.clone();
    [("PreToolUse", call), ("PostToolUse", finished.clone()), ("PostToolBatch", json!({"tool_calls": [finished]}))]
}

pub fn stop_fields() -> Value {
    json!({"last_assistant_message": "ok", "background_tasks": [], "session_crons": []})
}

pub struct Reaction<'a> {
    pub files: &'a PaneFiles,
    pub hook: &'a [String],
    pub reads_handoff: bool,
    pub delay: Duration,
}

impl Reaction<'_> {
    /// Acts on `input` in a process of its own, because a session does not die with whoever typed into it.
    pub fn start(&self, state: &mut PaneState, input: &str) -> io::Result<()> {
        let mut events = Vec::new();
        if input == "/clear" {
            state.session = Some(new_session()?);
            events.push(("SessionStart", json!({"source": "clear"})));
        } else {
            events.push(("UserPromptSubmit", json!({"prompt": input})));
            let named = input.find('/').and_then(|start| Some(&input[start..input.rfind("handoff.md")? + 10]));
            if let Some(path) = named.filter(|_| self.reads_handoff) {
                let lines = file::read_text(Path::new(path), 1 << 20).map_or(0, |text| text.split('\n').count());
                let page = json!({"type": "text", "file": {"startLine": 1, "numLines": lines, "totalLines": lines}});
                events.extend(tool_events("Read", &json!({"file_path": path}), &page));
            }
            events.push(("Stop", stop_fields()));
        }
        // It starts once the pane's state names it, so an Enter happens wholly or not at all, even if its sender dies.
        let name = state.reaction.insert(uuid::Uuid::new_v4().to_string()).clone();
        let word = |path: std::path::PathBuf| text::shell_word(&path.to_string_lossy());
        let mut script = format!(
            "n=0; until grep -q {name} {}; do [ $((n += 1)) -lt 500 ] || exit; sleep 0.01; done; sleep {}\n",
            word(self.files.state()),
            self.delay.as_secs_f64()
        );
        for (event, fields) in events {
            let payload = text::shell_word(&payload(self.files, state, event, fields).to_string());
            script += &format!("printf %s {payload} | {}\n", text::shell_line(self.hook));
        }
        script += &format!("printf %s {name} > {}\n", word(self.files.reacted()));
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script]).env("CLAUDE_PID", self.files.pid.to_string());
        shell.envs(state.project.iter().map(|project| ("CLAUDE_PROJECT_DIR", project)));
        os::detach(shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()))
    }
}
