//! Giving this process over to a line for the shell.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::env;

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
        if let Some(mut program) = without_shell(command) {
            // If this comes back, the shell knows best what to do, such as run a script that has no `#!` line.
            let _ = program.stdin(reader.try_clone()?).exec();
        }
        return Err(shell.stdin(reader).exec());
    }
    let mut child = shell.stdin(Stdio::piped()).spawn()?;
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
    Ok(child.wait()?.code().map_or(1, |code| code as u8))
}

/// A path and plain words need no second shell, which would cost as much as all the rest.
fn without_shell(command: &str) -> Option<Command> {
    let plain = command.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" /._-~".contains(&byte));
    let expand = |word: &str| match word.strip_prefix("~/") {
        Some(rest) => Some(env::home().join(rest)),
        None => (!word.starts_with('~')).then(|| word.into()),
    };
    let words: Vec<PathBuf> = command.split_whitespace().map(expand).collect::<Option<_>>().filter(|_| plain)?;
    let (program, arguments) = words.split_first().filter(|(program, _)| program.is_absolute())?;
    let mut program = Command::new(program);
    program.args(arguments);
    Some(program)
}
