//! `hook`. Exit code 2 would block the user's work, so no fault of ours may lead to it.

use std::io::Write;

use ctxswitch_claude::event::Payload;
use ctxswitch_claude::process;
use ctxswitch_claude::settings::{self, Invocation};
use ctxswitch_config::Config;
use ctxswitch_core::place::Place;
use ctxswitch_hooks::{HookCall, dispatch};
use ctxswitch_store::Store;
use ctxswitch_supervisor::Caller;
use ctxswitch_supervisor::Context;
use ctxswitch_sys::os;

use super::explain;
use crate::output::Exit;

pub fn run(arguments: Vec<String>) -> Exit {
    let (invocation, fault) = Invocation::parse(arguments);
    let explaining = invocation.explain;
    let complain = |why: &str| drop(writeln!(std::io::stderr(), "ctxswitch hook: {why}"));
    fault.iter().for_each(|why| complain(why));
    handle(invocation).unwrap_or_else(|why| {
        complain(&why);
        if explaining { Exit::Refused } else { Exit::Success }
    })
}

fn handle(invocation: Invocation) -> Result<Exit, String> {
    let bytes = os::read_input().map_err(|error| error.to_string())?;
    let json = str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Into::into);
    let payload = Payload::parse(&json).map_err(|error| format!("the payload is not a hook event: {error}"))?;
    let (event, subject) = (&payload.hook_event_name, payload.subject());
    let here = || invocation.explain.then(|| std::env::current_dir().ok()).flatten();
    let project = process::project_dir().or_else(here).or_else(|| payload.cwd()).unwrap_or_default();
    if settings::is_outranked(&invocation, &os::called_as(), &project, event, subject.as_deref()) {
        return Ok(Exit::Success);
    }
    let seat = process::named_seat().or_else(os::parent_seat).ok_or("the calling process is gone")?;
    // `install` writes the real path, which saves every call from resolving it.
    let is_real = invocation.installed.is_some() && invocation.state_dir.is_some();
    let store = Store::locate(invocation.state_dir);
    let store = if is_real { store } else { store.resolved() };
    let config = Config::load(&store, &project, &invocation.flags);
    let (interactive, claude_dir) = (process::is_interactive(), process::config_dir());
    let caller = Caller { seat, place: Place { interactive, project, claude_dir, flags: invocation.flags } };
    let context = Context { store, config };
    let call = HookCall { context: &context, caller: &caller, payload: &payload, bytes: &bytes };
    if invocation.explain {
        explain::run(&call, invocation.json);
        return Ok(Exit::Success);
    }
    if let Some(name) = invocation.only {
        return ctxswitch_hooks::run_alone(&name, &call).map(|()| Exit::Success).map_err(|error| error.to_string());
    }
    let output = dispatch(&call).into_output(event);
    output.stderr.iter().for_each(|text| drop(writeln!(std::io::stderr(), "{text}")));
    output.stdout.iter().for_each(|text| drop(writeln!(std::io::stdout(), "{text}")));
    Ok(Exit::Theirs(output.code))
}
