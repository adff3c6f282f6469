//! What the session does when Enter is pressed: it calls the real hooks, as Claude Code would.

use std::io;
use std::process::Command;
use std::time::Duration;

use serde_json::json;

use crate::errand::Errand;
use crate::events;
use crate::pane::{PaneFiles, PaneState};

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
            state.session = Some(events::new_session()?);
            events.push(("SessionStart", json!({"source": "clear"})));
        } else {
            events.push(("UserPromptSubmit", json!({"prompt": input})));
            events.extend(self.reads_handoff.then(|| events::reading_handoff(input)).into_iter().flatten().flatten());
            events.push(("Stop", events::stop_fields(&[])));
        }
        // It starts once the pane's state names it, so an Enter happens wholly or not at all, even if its sender dies.
        let name = state.reaction.insert(uuid::Uuid::new_v4().to_string()).clone();
        let payloads = events.into_iter().map(|(event, fields)| self.files.payload(state, event, fields).to_string());
        let (hook, delay, done) = (self.hook.to_vec(), self.delay, self.files.reacted());
        let errand = Errand::React { state: self.files.state(), name, delay, hook, payloads: payloads.collect(), done };
        let mut process = Command::new(&self.hook[0]);
        process.env("CLAUDE_PID", self.files.pid.to_string());
        errand.start_apart(process.envs(state.project.iter().map(|project| ("CLAUDE_PROJECT_DIR", project))))
    }
}
