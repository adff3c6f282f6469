//! Giving this process over to a line for the shell.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

/// Every system's pipe holds this much without a reader.
const PIPE_CAPACITY: usize = 4096;

/// Becomes `command` where the input fits in a pipe, so that its output and exit code are its own.
pub fn become_command(command: &str, input: &[u8]) -> io::Result<u8> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", command]);
    if input.len() <= PIPE_CAPACITY {
        let (reader, mut writer) = io::pipe()?;
        writer.write_all(input)?;
        drop(writer);
        return Err(shell.stdin(reader).exec());
    }
    let mut child = shell.stdin(Stdio::piped()).spawn()?;
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
    Ok(child.wait()?.code().map_or(1, |code| code as u8))
}
