//! Lines for the shell.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ctxswitch_rules::text;

use crate::env;

/// Begins a line that runs one program. Some shells fork unless told not to.
pub const SHELL_EXEC: &str = "exec ";
/// Claude Code's tools that run a line.
pub const SHELL_TOOLS: &[&str] = &["Bash"];

/// Every system's pipe holds this much without a reader.
const PIPE_CAPACITY: usize = 4096;

/// `line` in the shell that Claude Code gives a hook's line to.
pub fn shell(line: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", line]);
    shell
}

/// How a line for that shell names the program to run.
pub fn shell_program(program: &Path) -> String {
    text::shell_word(&program.to_string_lossy())
}

/// `None` if no quotes are sure to bring it through the shell unchanged.
pub fn shell_argument(word: &str) -> Option<String> {
    Some(text::shell_word(word))
}

pub fn users_shell() -> PathBuf {
    env::path("SHELL").unwrap_or("/bin/sh".into())
}

/// Becomes `command` where the input fits in a pipe, so that its output and exit code are its own.
pub fn become_command(command: &str, input: &[u8]) -> io::Result<u8> {
    let mut shell = shell(command);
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
