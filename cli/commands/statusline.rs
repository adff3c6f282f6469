//! `statusline`. Whatever goes wrong with our part, the user's own command still runs.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use ctxswitch_claude::process;
use ctxswitch_claude::settings::{self, Invocation};
use ctxswitch_claude::statusline::StatusInput;
use ctxswitch_core::seat::Seat;
use ctxswitch_core::store::Store;

use super::status::session::{LiveSession, State};
use super::status::table::gauge;
use crate::wiring::Wiring;

/// Every system's pipe holds this much without a reader.
const PIPE_CAPACITY: usize = 4096;

pub fn run(arguments: Vec<String>) -> ExitCode {
    let (invocation, _) = Invocation::parse(arguments);
    let mut input = Vec::with_capacity(PIPE_CAPACITY);
    let _ = std::io::stdin().read_to_end(&mut input);
    let store = Store::locate(invocation.state_dir);
    let seat = record(&store, &input);
    seat.iter().for_each(|seat| ctxswitch_backends::label(seat, || own_line(&store, seat)));
    match invocation.wrap.or_else(|| settings::inherited_status_command(&invocation.inherit)) {
        Some(command) => pass_through(&command, &input).unwrap_or(ExitCode::FAILURE),
        None => {
            let _ = writeln!(std::io::stdout(), "{}", seat.map_or("ctxswitch".into(), |seat| own_line(&store, &seat)));
            ExitCode::SUCCESS
        }
    }
}

fn own_line(store: &Store, seat: &Seat) -> String {
    let session = LiveSession::new(&Wiring::for_place(store, &seat.place), seat);
    let state = match session.state {
        State::Asked => " · checkpoint asked for".into(),
        State::Resetting | State::Paused => format!(" · {}", session.state),
        State::Idle | State::Working if session.attention.is_some() => " · see ctxswitch status".into(),
        _ => String::new(),
    };
    let resets = if session.resets > 0 { format!(" · reset {}×", session.resets) } else { String::new() };
    format!("ctx {}{resets}{state}", gauge(session.tokens, session.limit))
}

fn record(store: &Store, input: &[u8]) -> Option<Seat> {
    let input: StatusInput = serde_json::from_slice(input).ok()?;
    ctxswitch_hooks::record_status(store, process::named_seat()?, &input).ok()?
}

/// Becomes the user's command where the input fits in a pipe, so that its output and exit code are its own.
fn pass_through(command: &str, input: &[u8]) -> std::io::Result<ExitCode> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]);
    if input.len() <= PIPE_CAPACITY {
        let (reader, mut writer) = std::io::pipe()?;
        writer.write_all(input)?;
        drop(writer);
        if let Some(mut program) = without_shell(command) {
            // If this comes back, the shell knows best what to do, such as run a script that has no `#!` line.
            let _ = program.stdin(reader.try_clone()?).exec();
        }
        return Err(shell.stdin(reader).exec());
    }
    let mut child = shell.stdin(Stdio::piped()).spawn()?;
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
    Ok(ExitCode::from(child.wait()?.code().map_or(1, |code| code as u8)))
}

/// A path and plain words need no second shell, which would cost as much as all the rest.
fn without_shell(command: &str) -> Option<Command> {
    let plain = command.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" /._-~".contains(&byte));
    let expand = |word: &str| match word.strip_prefix("~/") {
        Some(rest) => Some(ctxswitch_core::env::home().join(rest)),
        None => (!word.starts_with('~')).then(|| word.into()),
    };
    let words: Vec<std::path::PathBuf> =
        command.split_whitespace().map(expand).collect::<Option<_>>().filter(|_| plain)?;
    let (program, arguments) = words.split_first().filter(|(program, _)| program.is_absolute())?;
    let mut program = Command::new(program);
    program.args(arguments);
    Some(program)
}
