//! What the session does when the mod clears it, submits to it or sets its goal: it calls the real hooks.

use std::io::{self, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::events::{self, Ruling};
use crate::host::Host;
use crate::sent::Sent;

/// ctxswitch with the environment that Claude Code gives to its hooks.
pub fn as_child(host: &Host, subcommand: &str) -> io::Result<Command> {
    let mut command = host.site.command();
    command.arg(subcommand).env("CLAUDE_PID", host.seat.pid.to_string());
    command.env("CLAUDE_CODE_SESSION_ID", host.session()?.as_str()).env("CLAUDE_PROJECT_DIR", host.site.project());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    Ok(command)
}

fn fire(host: &Host, event: &str, fields: Value) -> io::Result<Ruling> {
    if !host.is_alive() {
        return Err(io::Error::other("the session has ended"));
    }
    let run_hook = |payload: &str| {
        let mut hook = as_child(host, "hook")?.spawn()?;
        let _ = hook.stdin.take().map(|mut input| input.write_all(payload.as_bytes()));
        hook.wait_with_output()
    };
    Ok(host.fire(event, fields, run_hook)?.ruling())
}

pub fn clear(host: &Host) -> io::Result<()> {
    fire(host, "SessionEnd", json!({"reason": "clear"}))?;
    let session = events::new_session()?;
    host.update(|state| {
        state.session = Some(session);
        state.sent.push(Sent::Cleared);
    })?;
    fire(host, "SessionStart", json!({"source": "clear"})).map(drop)
}

/// Returns false if a hook blocked the prompt.
pub fn submit(host: &Host, text: &str) -> io::Result<bool> {
    if matches!(fire(host, "UserPromptSubmit", json!({"prompt": text}))?, Ruling::Block | Ruling::EndTurn) {
        return Ok(false);
    }
    host.transcribe(json!({"type": "user", "origin": {"kind": "plugin"}, "message": {"content": text}}))?;
    host.update(|state| state.sent.push(Sent::Submitted(text.into()))).map(|()| true)
}

pub fn set_goal(host: &Host, condition: &str) -> io::Result<()> {
    fire(host, "UserPromptSubmit", json!({"prompt": format!("/goal {condition}")}))?;
    let status = json!({"type": "goal_status", "met": false, "condition": condition});
    host.transcribe(json!({"type": "attachment", "attachment": status}))?;
    host.update(|state| state.sent.push(Sent::Goal(condition.into())))
}

/// The agent reads the handoff that `prompt` names, and stops. If the hook sends it back, its turn stays open.
pub fn take_turn(host: &Host, prompt: &str) -> io::Result<()> {
    for (event, fields) in events::reading_handoff(prompt).filter(|_| host.scenario.reads_handoff).into_iter().flatten()
    {
        if fire(host, event, fields)? == Ruling::EndTurn {
            return Ok(());
        }
    }
    fire(host, "Stop", host.update(|state| events::stop_fields(&state.doing.background))?).map(drop)
}
