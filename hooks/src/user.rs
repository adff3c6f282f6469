//! The user's commands and libraries.

use std::process::Command;
use std::time::Instant;

use ctxswitch_claude::process;
use ctxswitch_claude::reply::{Exit, Reply, after_async_notice};
use ctxswitch_config::{Action, HandlerSpec, OnError, Program};
use ctxswitch_core::text;
use ctxswitch_plugin::loader::Library;
use ctxswitch_sys::os;

use crate::call::HookCall;
use crate::env_file::EnvFile;

/// A handler that fails says so in its reply, so it cannot harm another.
pub fn run(spec: &HandlerSpec, call: &HookCall<'_>, env_file: Option<&EnvFile>) -> Reply {
    let (event, start) = (&call.payload.hook_event_name, Instant::now());
    answer(spec, call, env_file).unwrap_or_else(|why| {
        let blocks = event.is_blocked_by_timeout() && start.elapsed() >= spec.timeout_in(event);
        failure(spec, call, &why, if blocks { OnError::Block } else { spec.on_error })
    })
}

pub fn failed(spec: &HandlerSpec, call: &HookCall<'_>, why: &str) -> Reply {
    failure(spec, call, why, spec.on_error)
}

fn failure(spec: &HandlerSpec, call: &HookCall<'_>, why: &str, on_error: OnError) -> Reply {
    let failure = format!("ctxswitch: handler `{}` failed: {}", spec.name, text::clip(why, 600));
    match on_error {
        OnError::Block => Reply::blocking(&call.payload.hook_event_name, &failure),
        OnError::Continue => Reply { failure: Some(failure), ..Reply::default() },
    }
}

fn answer(spec: &HandlerSpec, call: &HookCall<'_>, env_file: Option<&EnvFile>) -> Result<Reply, String> {
    let event = &call.payload.hook_event_name;
    let timeout = spec.timeout_in(event);
    let (exit, stdout, stderr) = match &spec.action {
        Action::Library(path) => {
            let done =
                Library(path.clone()).call(c"hook", call.bytes.to_vec(), timeout).map_err(|error| error.to_string())?;
            (Exit::Code(done.code), done.stdout, done.stderr)
        }
        Action::Command(program) => {
            let mut command = command(program, spec, call);
            command.envs(env_file.map(EnvFile::variable));
            let done = os::run(&mut command, call.bytes, timeout).map_err(|error| error.to_string())?;
            (done.status.code().map_or(Exit::Signal, Exit::Code), done.stdout, done.stderr)
        }
    };
    // A guard cannot excuse itself from deciding.
    let unwaited = after_async_notice(&stdout).filter(|_| spec.on_error == OnError::Continue);
    if let Some(stdout) = unwaited.or(spec.is_async.then_some(&stdout)) {
        return Ok(Reply::read_background(exit, stdout, &stderr));
    }
    let reply = Reply::read(event, exit, &stdout, &stderr)?;
    // A guard lets a call through only if it has ended well, and was understood.
    match exit {
        _ if spec.on_error == OnError::Continue || reply.blocks() => Ok(reply),
        Exit::Code(0) if Reply::is_buried_in(&stdout) => Err("its reply is cut off, or has other text round it".into()),
        Exit::Code(0 | 2) => Ok(reply),
        _ => Err(format!("it did not end well: {}", stderr.trim())),
    }
}

/// Claude Code fills in the project where no shell would. In a shell line, a path must not become code.
fn command(program: &Program, spec: &HandlerSpec, call: &HookCall<'_>) -> Command {
    let project = spec.folder.as_ref().unwrap_or(&call.caller.place.project).to_string_lossy();
    let mut command = program.command(|word| {
        if program.is_shell_line() { word.into() } else { word.replace("${CLAUDE_PROJECT_DIR}", &project) }
    });
    if let Some(folder) = &spec.folder {
        command.current_dir(folder).env(process::PROJECT_DIR, folder);
    }
    command
}
