//! Handlers with `async = true`. Each runs in a process of its own, and a later hook gives its words to the model.

use std::io::{self, Seek, Write};
use std::process::{Command, Stdio};

use ctxswitch_claude::event::Event;
use ctxswitch_claude::reply::Reply;
use ctxswitch_claude::settings::Invocation;
use ctxswitch_config::HandlerSpec;
use ctxswitch_sys::os;

use crate::call::HookCall;
use crate::env_file::EnvFile;
use crate::user;

pub fn start(spec: &HandlerSpec, call: &HookCall<'_>) -> io::Result<()> {
    // It has no name, so the payload is stored nowhere.
    let mut input = tempfile::tempfile()?;
    input.write_all(call.bytes).and_then(|()| input.rewind())?;
    let state_dir = Some(call.context.store.root().into());
    let invocation = Invocation { state_dir, only: Some(spec.name.clone()), ..Invocation::default() };
    let mut command = Command::new(ctxswitch_supervisor::binary());
    command.args(invocation.arguments("hook")).env(ctxswitch_claude::process::PID, call.caller.seat.pid.to_string());
    os::detach(command.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()))
}

/// The life of that process.
pub fn run_alone(name: &str, call: &HookCall<'_>) -> io::Result<()> {
    let Some(spec) = call.context.config.handlers.iter().find(|spec| spec.name == name) else { return Ok(()) };
    let env_file = EnvFile::new();
    put_aside(&mut user::run(spec, call, env_file.as_ref(), spec.timeout_in(&call.payload.hook_event_name)), call)?;
    env_file.map_or(Ok(()), EnvFile::hand_in)
}

/// Takes out of `reply` what the model is to hear later, and keeps it for `collect`.
pub fn put_aside(reply: &mut Reply, call: &HookCall<'_>) -> io::Result<()> {
    reply.later.take().map_or(Ok(()), |note| call.context.store.leave_note(call.caller.seat, &note))
}

/// What has come in since the model was last called, if it is about to be called again.
pub fn collect(call: &HookCall<'_>) -> Reply {
    let (payload, mut reply) = (call.payload, Reply::default());
    if matches!(payload.hook_event_name, Event::UserPromptSubmit | Event::PostToolBatch)
        && !payload.is_from_subagent()
        && !call.context.config.handlers.is_empty()
    {
        reply.tell_model(&call.context.store.take_notes(call.caller.seat).unwrap_or_default());
    }
    reply
}
