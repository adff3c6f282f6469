//! The user's commands and libraries.

use std::process::Command;
use std::time::Duration;

use ctxswitch_claude::process;
use ctxswitch_claude::reply::{Exit, Reply, after_async_notice};
use ctxswitch_config::{Action, HandlerSpec, OnError, Program};
use ctxswitch_plugin::loader::{CallError, Library};
use ctxswitch_rules::text;
use ctxswitch_sys::os::{self, RunError};

use crate::call::HookCall;
use crate::env_file::EnvFile;

pub enum Failure {
    /// It was not asked at all.
    NotStarted(String),
    Other(String),
}

/// A handler that fails says so in its reply, so it cannot harm another.
pub fn run(spec: &HandlerSpec, call: &HookCall<'_>, env_file: Option<&EnvFile>, timeout: Duration) -> Reply {
    let start = std::time::Instant::now();
    answer(spec, call, env_file, timeout).unwrap_or_else(|failure| {
        let is_late = call.payload.hook_event_name.is_blocked_by_timeout() && start.elapsed() >= timeout;
        failed(spec, call, failure, is_late)
    })
}

pub fn failed(spec: &HandlerSpec, call: &HookCall<'_>, failure: Failure, must_block: bool) -> Reply {
    let event = &call.payload.hook_event_name;
    let (why, blocks) = match &failure {
        Failure::NotStarted(why) => (why, spec.guards(event)),
        Failure::Other(why) => (why, spec.on_error == Some(OnError::Block)),
    };
    let said = format!("ctxswitch: handler `{}` failed: {}", spec.name, text::clip(why, 600));
    if blocks && matches!(failure, Failure::NotStarted(_)) {
        let detail = format!(
            "handler `{}` cannot start, so what it guards is blocked. Mend it, or set its `on_error` to \"continue\"",
            spec.name
        );
        call.context.announce_once(call.caller.seat, &detail);
    }
    if blocks || must_block { Reply::blocking(event, &said) } else { Reply { failure: Some(said), ..Reply::default() } }
}

/// How a shell, or an interpreter, says that the program is not there or cannot be loaded.
fn has_not_started(exit: Exit, stdout: &str, stderr: &str) -> bool {
    let signs = [
        "Cannot find module",
        "No module named",
        "ImportError:",
        "SyntaxError:",
        "IndentationError:",
        "is not recognized as",
    ];
    let has_sign = exit != Exit::Code(0) && signs.iter().any(|sign| stderr.contains(sign));
    stdout.is_empty() && (matches!(exit, Exit::Code(126 | 127)) || has_sign)
}

fn answer(
    spec: &HandlerSpec,
    call: &HookCall<'_>,
    env_file: Option<&EnvFile>,
    timeout: Duration,
) -> Result<Reply, Failure> {
    let (event, must_decide) = (&call.payload.hook_event_name, spec.on_error == Some(OnError::Block));
    let (exit, stdout, stderr) = match &spec.action {
        Action::Library(path) => {
            let library = Library { path: path.clone(), binary: ctxswitch_supervisor::binary().into() };
            let done = library.call("hook", call.bytes.to_vec(), timeout).map_err(|error| match error {
                CallError::NotCalled(why) | CallError::Unsupported(why) => Failure::NotStarted(why),
                CallError::Failed(why) => Failure::Other(why),
            })?;
            (Exit::Code(done.code), done.stdout, done.stderr)
        }
        Action::Command(program) => {
            let mut command = command(program, spec, call);
            command.envs(env_file.map(EnvFile::variable));
            let done = os::run(&mut command, call.bytes, timeout).map_err(|error| match error {
                RunError::Start(_) => Failure::NotStarted(error.to_string()),
                _ => Failure::Other(error.to_string()),
            })?;
            (done.status.code().map_or(Exit::Signal, Exit::Code), done.stdout, done.stderr)
        }
    };
    // A guard cannot excuse itself from deciding.
    let unwaited = after_async_notice(&stdout).filter(|rest| {
        !(must_decide
            || (event.is_gate() && Reply::read(event, Exit::Code(0), rest, "").is_ok_and(|reply| reply.blocks())))
    });
    if let Some(stdout) = unwaited.or(spec.is_async.then_some(&stdout)) {
        return Ok(Reply::read_background(exit, stdout, &stderr));
    }
    let failure = if has_not_started(exit, &stdout, &stderr) { Failure::NotStarted } else { Failure::Other };
    let reply = Reply::read(event, exit, &stdout, &stderr).map_err(failure)?;
    // A guard lets a call through only if it has ended well, and was understood.
    match exit {
        _ if !must_decide || reply.blocks() => Ok(reply),
        Exit::Code(0) if Reply::is_buried_in(&stdout) => {
            Err(failure("its reply is cut off, or has other text round it".into()))
        }
        Exit::Code(0 | 2) => Ok(reply),
        _ => Err(failure(format!("it did not end well: {}", stderr.trim()))),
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
