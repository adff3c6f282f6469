//! Lines for the shell, which is Git Bash, or PowerShell where there is none. Claude Code chooses in the same way.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use ctxswitch_rules::text;
use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;

use super::api::wide;
use super::child::exit_code;
use super::spelling::forward_slashes;
use crate::env;
use crate::processes::which;

pub const SHELL_EXEC: &str = "";
pub const SHELL_TOOLS: &[&str] = &["Bash", "PowerShell"];

/// In Claude Code's own order. The `bash` on the PATH is often that of WSL.
fn git_bash() -> Option<PathBuf> {
    let beside_git =
        || which("git")?.ancestors().skip(1).take(3).map(|dir| dir.join(r"bin\bash.exe")).find(|bash| bash.is_file());
    let usual = [r"C:\Program Files\Git\bin\bash.exe", r"C:\Program Files (x86)\Git\bin\bash.exe"].map(PathBuf::from);
    env::path("CLAUDE_CODE_GIT_BASH_PATH").into_iter().chain(usual).find(|bash| bash.is_file()).or_else(beside_git)
}

pub fn users_shell() -> PathBuf {
    which("pwsh").unwrap_or("powershell.exe".into())
}

pub fn shell(line: &str) -> Command {
    let bash = git_bash();
    let mut shell = Command::new(bash.clone().unwrap_or_else(users_shell));
    if bash.is_some() {
        shell.args(["-c", line]);
    } else {
        // PowerShell would turn every failure into 1, and 2 is how a handler blocks.
        let line = format!("{line}\nif (-not $?) {{ if ($LASTEXITCODE) {{ exit $LASTEXITCODE }}; exit 1 }}");
        shell.args(["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-Command", &line]);
    }
    shell
}

/// Only a path that needs no quotes suits both shells. The short name of its folder often makes it one.
pub fn shell_program(program: &Path) -> String {
    let short = || {
        let mut name = vec![0; 32 << 10];
        // SAFETY: the path ends with a zero, and the buffer is as large as the call is told.
        let length =
            unsafe { GetShortPathNameW(wide(program.parent()?).as_ptr(), name.as_mut_ptr(), name.len() as u32) };
        Some(
            Path::new(&String::from_utf16(name.get(..length as usize).filter(|_| length > 0)?).ok()?)
                .join(program.file_name()?),
        )
    };
    let spelt = |path: &Path| forward_slashes(path).to_string_lossy().into_owned();
    let is_bare = |path: &String| path.chars().all(|c| c.is_alphanumeric() || ":/._-~@+".contains(c));
    let path = spelt(program);
    match Some(path.clone()).filter(is_bare).or_else(|| short().map(|short| spelt(&short)).filter(is_bare)) {
        Some(bare) => bare,
        None if git_bash().is_some() => text::shell_word(&path),
        None => format!("& '{}'", path.replace('\'', "''").replace('’', "’’")),
    }
}

/// The two shells escape a quote differently, old PowerShell loses some, and Git Bash rewrites what looks like its paths.
pub fn shell_argument(word: &str) -> Option<String> {
    let is_risky = |c: char| c.is_control() || "'\"‘’‚‛".contains(c);
    if word.is_empty() || word.contains(is_risky) || word.starts_with('/') || word.ends_with('\\') {
        return None;
    }
    // PowerShell reads what begins with a digit as a number.
    let is_bare = word.chars().all(|c| c.is_ascii_alphabetic() || c == '-');
    Some(if is_bare { word.into() } else { format!("'{word}'") })
}

pub fn become_command(command: &str, input: &[u8]) -> io::Result<u8> {
    let mut child = shell(command).stdin(Stdio::piped()).spawn()?;
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input));
    child.wait().map(exit_code)
}
