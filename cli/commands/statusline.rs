//! `statusline`. Whatever goes wrong with our part, the user's own command still runs.

use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};

use ctxswitch_claude::process;
use ctxswitch_claude::settings::{self, Invocation};
use ctxswitch_claude::statusline::StatusInput;
use ctxswitch_core::seat::Seat;
use ctxswitch_core::store::Store;

/// Every system's pipe holds this much without a reader.
const PIPE_CAPACITY: usize = 4096;

pub fn run(arguments: Vec<String>) -> ExitCode {
    let (invocation, _) = Invocation::parse(arguments);
    let mut input = Vec::with_capacity(PIPE_CAPACITY);
    let _ = std::io::stdin().read_to_end(&mut input);
    let store = Store::locate(invocation.state_dir);
    let _seat = record(&store, &input);
    match invocation.wrap.or_else(|| settings::inherited_status_command(&invocation.inherit)) {
        Some(command) => pass_through(&command, &input).unwrap_or(ExitCode::FAILURE),
        None => ExitCode::SUCCESS,
    }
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
        return Err(shell.stdin(reader).exec());
    }
    let mut child = shell.stdin(Stdio::piped()).spawn()?;
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
    Ok(ExitCode::from(child.wait()?.code().map_or(1, |code| code as u8)))
}
