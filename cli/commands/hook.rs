//! `hook`. Exit code 2 would block the user's work, so no fault of ours may lead to it.

use std::io::{Read, Write};
use std::process::ExitCode;

use ctxswitch_claude::event::Payload;
use ctxswitch_claude::process;
use ctxswitch_claude::settings::{self, Invocation, Scope};
use ctxswitch_core::Pid;
use ctxswitch_core::seat::{Place, SeatId};
use ctxswitch_core::store::Store;
use ctxswitch_hooks::{Caller, dispatch};

use crate::wiring::Wiring;

pub fn run(arguments: Vec<String>) -> ExitCode {
    if let Err(why) = handle(arguments) {
        let _ = writeln!(std::io::stderr(), "ctxswitch hook: {why}");
    }
    ExitCode::SUCCESS
}

fn handle(arguments: Vec<String>) -> Result<(), String> {
    let (invocation, fault) = Invocation::parse(arguments);
    let mut input = Vec::with_capacity(16 << 10);
    std::io::stdin().read_to_end(&mut input).map_err(|error| error.to_string())?;
    let json = String::from_utf8_lossy(&input);
    let payload = Payload::parse(&json).map_err(|error| format!("the payload is not a hook event: {error}"))?;
    let project = process::project_dir().or_else(|| payload.cwd()).unwrap_or_default();
    if invocation.installed == Some(Scope::User)
        && settings::project_handles(&project, &payload.hook_event_name, &payload.tool().tool_name)
    {
        return Ok(());
    }
    let pid = process::named_pid().unwrap_or_else(|| Pid(std::os::unix::process::parent_id()));
    let seat = SeatId::of(pid).ok_or_else(|| format!("Claude Code process {pid} is gone"))?;
    let (interactive, claude_dir) = (process::is_interactive(), process::config_dir());
    let caller = Caller { seat, place: Place { interactive, project, claude_dir, flags: invocation.flags } };
    let store = Store::locate(invocation.state_dir);
    // `install` writes the real path, which saves every call from resolving it.
    let store = if invocation.installed.is_some() { store } else { store.resolved() };
    let wiring = Wiring::for_place(&store, &caller.place);
    let answer = dispatch(&wiring.context(), &caller, &payload);
    if let Some(json) = answer.stdout {
        let _ = writeln!(std::io::stdout(), "{json}");
    }
    fault.map_or(Ok(()), Err)
}
