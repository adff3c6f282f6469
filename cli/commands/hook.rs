//! `hook`. Exit code 2 would block the user's work, so no fault of ours may lead to it.

use std::io::Write;

use ctxswitch_claude::event::Payload;
use ctxswitch_claude::process;
use ctxswitch_claude::reply::Output;
use ctxswitch_claude::settings::{self, Invocation};
use ctxswitch_config::Config;
use ctxswitch_hooks::{HookCall, dispatch};
use ctxswitch_rules::place::Place;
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
    if bytes.len() > os::MAX_INPUT {
        return pass_over(invocation, &bytes, format!("it is larger than the limit of {} MiB", os::MAX_INPUT >> 20));
    }
    let json = str::from_utf8(&bytes).map_or_else(|_| String::from_utf8_lossy(&bytes), Into::into);
    let payload = match Payload::parse(&json) {
        Ok(payload) => payload,
        Err(error) => return pass_over(invocation, &bytes, format!("the payload is not a hook event: {error}")),
    };
    let (event, subject) = (&payload.hook_event_name, payload.subject());
    let here = || std::env::current_dir().ok();
    let project = process::project_dir()
        .or_else(|| payload.cwd().filter(|_| !invocation.explain))
        .or_else(here)
        .unwrap_or_default();
    if settings::is_outranked(&invocation, &os::called_as(), &project, event, subject.as_deref()) {
        return Ok(Exit::Success);
    }
    let seat = process::named_seat().or_else(os::parent_seat).ok_or("the calling process is gone")?;
    // `install` writes the real path, which saves every call from resolving it.
    let is_real = invocation.installed.is_some() && invocation.state_dir.is_some();
    let store = Store::locate(invocation.state_dir);
    let store = if is_real { store } else { store.resolved() };
    let config = Config::load(&store, &project, &invocation.flags);
    let config = if invocation.explain { config } else { config.keeping_copies(&store) };
    let (interactive, claude_dir) = (process::is_interactive(), process::config_dir());
    let caller = Caller { seat, place: Place { interactive, project, claude_dir, flags: invocation.flags } };
    let context = Context::with_config(&store, &caller.place, config);
    let call = HookCall {
        context: &context,
        caller: &caller,
        payload: &payload,
        bytes: &bytes,
        is_installed: invocation.installed.is_some(),
    };
    if invocation.explain {
        explain::run(&call, invocation.json);
        return Ok(Exit::Success);
    }
    if let Some(name) = invocation.only {
        return ctxswitch_hooks::run_alone(&name, &call).map(|()| Exit::Success).map_err(|error| error.to_string());
    }
    Ok(print(dispatch(&call).into_output(event)))
}

fn print(output: Output) -> Exit {
    output.stderr.iter().for_each(|text| drop(writeln!(std::io::stderr(), "{text}")));
    output.stdout.iter().for_each(|text| drop(writeln!(std::io::stdout(), "{text}")));
    Exit::Theirs(output.code)
}

/// Answers a payload that cannot be read, if it still names an event that can be guarded.
fn pass_over(invocation: Invocation, bytes: &[u8], why: String) -> Result<Exit, String> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(64 << 10)]);
    let Some(event) = Payload::event_in(&start).filter(|event| event.is_gate() && !invocation.explain) else {
        return Err(why);
    };
    let (store, project) = (Store::locate(invocation.state_dir).resolved(), process::project_dir().unwrap_or_default());
    let config = Config::load(&store, &project, &invocation.flags);
    Ok(print(ctxswitch_hooks::unreadable(&config, &event, &why).into_output(&event)))
}
