use std::io::Read;

use super::Process;
use crate::Pid;

/// `None` for a process that is gone or a zombie.
pub fn process(pid: Pid) -> Option<Process> {
    let mut buffer = [0; 1024];
    let length = std::fs::File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
    // The name before the fields can hold anything, brackets and spaces too.
    let after_name = buffer[..length].rsplit(|byte| *byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_ascii_whitespace().take(20).collect();
    let [state, parent, group, _, terminal, foreground_group, .., start] = fields[..] else { return None };
    if matches!(state, "Z" | "X") {
        return None;
    }
    Some(Process {
        start: start.parse().ok()?,
        parent: Pid(parent.parse().ok()?),
        terminal: terminal.parse::<i32>().ok()?.cast_unsigned().into(),
        foreground: group == foreground_group && state != "T",
    })
}
