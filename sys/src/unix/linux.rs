use std::io::{self, Read};

use ctxswitch_rules::Pid;

pub use super::confinement::confinement;
use super::started;
use crate::info::{Process, StartedWith};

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

pub fn pids() -> Vec<Pid> {
    crate::file::names_in("/proc".as_ref()).unwrap_or_default().iter().flat_map(|name| name.parse()).map(Pid).collect()
}

pub fn started_with(pid: Pid) -> Option<StartedWith> {
    let read = |name| std::fs::read(format!("/proc/{pid}/{name}")).ok();
    let (words, variables) = (read("cmdline")?, read("environ").unwrap_or_default());
    Some(started::parse(words.strip_suffix(b"\0")?.split(|byte| *byte == 0), variables.split(|byte| *byte == 0)))
}

/// Has this process sent SIGTERM when the thread that started it ends.
pub(super) fn end_with_parent() -> io::Result<()> {
    Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::TERM))?)
}

pub fn is_on_network(path: &std::path::Path) -> bool {
    // NFS, SMB, CIFS, SMB2, 9P, AFS and Ceph.
    const KINDS: [u32; 7] = [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x5346_414f, 0x00c3_6400];
    rustix::fs::statfs(path).is_ok_and(|system| KINDS.contains(&(system.f_type as u32)))
}

/// Claude Code's managed settings that the system keeps outside of its files, for the machine and for the user: where
/// each is, and its JSON.
pub fn policies() -> [Option<(String, String)>; 2] {
    [None, None]
}
