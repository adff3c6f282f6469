//! What the session does when Enter is pressed: it calls the real hooks, as Claude Code would.

use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use ctxswitch_core::text;
use ctxswitch_sys::os;
use serde_json::json;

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
        let word = |path: std::path::PathBuf| text::shell_word(&path.to_string_lossy());
        let mut script = format!(
            "n=0; until grep -q {name} {}; do [ $((n += 1)) -lt 500 ] || exit; sleep 0.01; done; sleep {}\n",
            word(self.files.state()),
            self.delay.as_secs_f64()
        );
        for (event, fields) in events {
            let payload = text::shell_word(&self.files.payload(state, event, fields).to_string());
            script += &format!("printf %s {payload} | {}\n", text::shell_line(self.hook));
        }
        script += &format!("printf %s {name} > {}\n", word(self.files.reacted()));
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", &script]).env("CLAUDE_PID", self.files.pid.to_string());
        shell.envs(state.project.iter().map(|project| ("CLAUDE_PROJECT_DIR", project)));
        os::detach(shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()))
    }
}
