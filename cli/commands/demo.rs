use std::time::Duration;

use clap::Args;
use ctxswitch_mock::Rig;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::reset::Stage;
use ctxswitch_store::{Storage, Store};
use ctxswitch_sys::clock;
use serde_json::json;

use super::globals::Globals;
use super::status::receipt::{self, Shown};
use crate::output::{self, BOLD, Exit};

/// Run one whole reset on a pretend session in a temporary folder, through the real hooks and supervisor
#[derive(Args)]
pub struct Demo;

const PROMPT: &str = "Port the parser to Rust. Do not touch the public API.";

impl Demo {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let step = |name: &str, what: &str| {
            if !globals.output.json {
                output::say(format!("{} {what}", output::paint(BOLD, format!("{name:<12}"))));
            }
        };
        let failed = |why: &str| Error::refused(format!("the demo failed: {why}"), "This is a bug in ctxswitch.");
        let root = tempfile::tempdir()?;
        let rig = Rig::new(ctxswitch_supervisor::binary(), root.path(), "", "")?;
        let store = Store::locate(Some(rig.state()));
        let mut session = rig.start()?;
        session.prompt(PROMPT)?;
        step("prompt", PROMPT);
        for tokens in [40_000, 260_000] {
            session.reply(tokens)?;
            let asked = !session.tool("Bash", json!({"command": "make"}), json!({}))?.is_null();
            let (name, what) =
                if asked { ("ask", "the agent is asked for a checkpoint") } else { ("watch", "nothing is said") };
            step(name, &format!("{}k tokens, limit 250k: {what}", tokens / 1000));
        }
        let preparation = json!({"quiescent": true, "active_tools": [], "workers": [], "waits": []});
        let checkpoint = json!({"task": "Port the parser", "next_action": "Port lexer.c", "preparation": preparation});
        session.checkpoint(&checkpoint.to_string())?;
        let reply = session.stop()?;
        step("checkpoint", "the agent writes it and ends its turn");

        let id = store.request_ids()?.pop().ok_or_else(|| failed(&format!("nothing was scheduled: {reply}")))?;
        let ended = clock::poll(Duration::from_secs(60), || store.receipt(&id).ok().filter(|now| now.end.is_some()));
        let receipt = ended.ok_or_else(|| failed("the supervisor did not finish"))?;
        // The folder is about to go, so the pretend session must have finished with it.
        session.fire("SessionEnd", json!({}))?;
        for reached in &receipt.request.progress.stages {
            let (name, what) = match reached.stage {
                Stage::Waiting => ("handoff", "written, with the user's words and the checkpoint"),
                Stage::ClearSent => ("clear", "idle, box empty: /clear pasted, read back, Enter"),
                Stage::Cleared => ("confirm", "a new session has begun in the same process"),
                Stage::Submitted => ("bootstrap", "one line that names the handoff has arrived"),
                Stage::Acknowledged => ("acknowledge", "the new session has read all of it"),
                _ => continue,
            };
            step(name, &format!("{what} (+{} ms)", reached.at.since(receipt.request.created_at).as_millis()));
        }
        let carried = fs_err::read_to_string(store.folder(&id).handoff())?.contains(PROMPT);
        let shown = Shown::find(&store, &id)?;
        globals.output.print(&shown, |shown| {
            let words =
                if carried { "The prompt reached the new session word for word." } else { "The prompt was lost." };
            format!("{} {words}", output::paint(receipt::style(shown.outcome), format!("{:<12}", shown.state())))
        });
        Ok(if carried { shown.exit() } else { Exit::Unsuccessful })
    }
}
