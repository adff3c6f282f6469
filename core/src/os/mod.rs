//! Everything that differs by operating system, and the only `unsafe` outside the plugin crate.
#![allow(unsafe_code)]

#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "linux.rs")]
mod platform;
mod run;
mod shell;
mod socket;
mod start;

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;

pub use platform::{is_on_network, process, share_heap};
pub use run::{Finished, MAX_OUTPUT, RunError, run};
pub use shell::become_command;
pub use socket::{ExchangeError, exchange};
pub use start::start;

use crate::{Pid, env};

/// A process that is alive.
#[derive(Debug, Clone, Copy)]
pub struct Process {
    /// In the system's own unit. With the pid it names one process for good.
    pub start: u64,
    pub parent: Pid,
    /// The device number of the controlling terminal.
    pub terminal: u64,
    /// Whether what is typed on that terminal goes to this process's group, and it is not suspended.
    pub foreground: bool,
}

impl Process {
    /// Whether keys sent to the terminal device at `tty` reach this process.
    pub fn reads_from(&self, tty: &Path) -> bool {
        self.foreground && std::fs::metadata(tty).is_ok_and(|device| device.rdev() == self.terminal)
    }
}

/// `pid`, its parent, and so on upwards.
pub fn lineage(pid: Pid) -> impl Iterator<Item = Pid> {
    std::iter::successors(Some(pid), |pid| process(*pid).map(|found| found.parent).filter(|parent| parent.0 > 0))
        .take(256)
}

fn system_pid(pid: Pid) -> io::Result<rustix::process::Pid> {
    i32::try_from(pid.0).ok().and_then(rustix::process::Pid::from_raw).ok_or(io::ErrorKind::InvalidInput.into())
}

pub fn terminate(pid: Pid) -> io::Result<()> {
    Ok(rustix::process::kill_process(system_pid(pid)?, Signal::TERM)?)
}

/// Reads all of standard input. A payload is usually tiny and sometimes has megabytes, where page faults and pipe
/// wake-ups would cost more than the parsing.
pub fn read_input() -> io::Result<Vec<u8>> {
    use std::io::Read;
    const USUAL: usize = 256 << 10;
    let mut bytes = Vec::with_capacity(16 << 10);
    if io::stdin().lock().take(USUAL as u64).read_to_end(&mut bytes)? == USUAL {
        platform::expect_bulk(&mut bytes);
        io::stdin().lock().read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

pub fn own_pid() -> Pid {
    Pid(std::process::id())
}

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

/// Where a shell would find `program`.
pub fn which(program: &str) -> Option<PathBuf> {
    if program.contains('/') {
        return Some(PathBuf::from(program)).filter(|path| is_executable(path));
    }
    std::env::split_paths(&env::path("PATH")?).map(|dir| dir.join(program)).find(|path| is_executable(path))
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
