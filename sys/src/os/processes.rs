//! Finding, starting and ending processes.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use ctxswitch_core::Pid;
use ctxswitch_core::place::SeatId;
use rustix::process::Signal;

use super::platform::process;

pub fn seat_of(pid: Pid) -> Option<SeatId> {
    process(pid).map(|process| SeatId { pid, start: process.start })
}

/// The process that started this one.
pub fn parent_seat() -> Option<SeatId> {
    seat_of(Pid(std::os::unix::process::parent_id()))
}

pub fn is_alive(seat: SeatId) -> bool {
    seat_of(seat.pid) == Some(seat)
}

/// `pid`, its parent, and so on upwards.
pub fn lineage(pid: Pid) -> impl Iterator<Item = Pid> {
    std::iter::successors(Some(pid), |pid| process(*pid).map(|found| found.parent).filter(|parent| parent.0 > 0))
        .take(256)
}

pub(super) fn system_pid(pid: Pid) -> io::Result<rustix::process::Pid> {
    i32::try_from(pid.0).ok().and_then(rustix::process::Pid::from_raw).ok_or(io::ErrorKind::InvalidInput.into())
}

pub fn terminate(pid: Pid) -> io::Result<()> {
    Ok(rustix::process::kill_process(system_pid(pid)?, Signal::TERM)?)
}

pub fn read_input() -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    io::stdin().lock().read_to_end(&mut bytes).map(|_| bytes)
}

/// The path by which this program was called.
pub fn called_as() -> PathBuf {
    std::env::args_os().next().unwrap_or_default().into()
}

pub fn own_pid() -> Pid {
    Pid(std::process::id())
}

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn is_owned_by_user(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.uid() == user_id())
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Where a shell would find `program`.
pub fn which(program: &str) -> Option<PathBuf> {
    which::which(program).ok()
}

/// Starts `command` as nobody's child, in a session of its own.
///
/// Claude Code kills the descendants of a hook that times out, and of a Bash call on Esc, even after `setsid`. Only
/// a double fork survives. The caller must redirect all three standard streams.
pub fn detach(command: &mut Command) -> io::Result<()> {
    let second_fork = || {
        rustix::process::setsid()?;
        // SAFETY: this runs between fork and exec, in a child with one thread. `fork` and `_exit` are
        // async-signal-safe, and the grandchild goes straight on to exec.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => Ok(()),
            // SAFETY: as above; `_exit` runs no destructor of the parent's.
            _ => unsafe { libc::_exit(0) },
        }
    };
    // SAFETY: the closure allocates nothing and takes no lock.
    unsafe { command.pre_exec(second_fork) };
    command.spawn()?.wait().map(drop)
}

/// Runs `program` in place of this process. It returns only if that fails.
pub fn replace_with(program: &Path, arguments: &[String]) -> io::Error {
    Command::new(program).args(arguments).exec()
}
