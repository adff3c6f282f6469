//! Starting and ending processes.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use ctxswitch_rules::Pid;
use ctxswitch_rules::place::SeatId;
use rustix::process::Signal;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::system::end_with_parent;
use crate::processes::is_alive;

/// The first thing that the program does.
pub fn begin() {}

/// `program`, found as a shell would find it.
pub fn command(program: &str) -> Command {
    Command::new(program)
}

/// Call it from the main thread. The child is told to end when that thread does, even if we are killed.
pub fn spawn_dependent(command: &mut Command) -> io::Result<Child> {
    // SAFETY: it makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(end_with_parent) };
    command.spawn()
}

const ENDING_SIGNALS: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];

/// From now on, a signal that would end this process only calls `noticed`.
pub fn on_interrupt(noticed: impl Fn() + Send + 'static) -> io::Result<()> {
    let mut signals = Signals::new(ENDING_SIGNALS)?;
    std::thread::Builder::new().spawn(move || signals.forever().for_each(|_| noticed())).map(drop)
}

/// From now on, a signal that would end this process goes to `child` instead. `noticed` is called first.
pub fn pass_signals_to(child: SeatId, noticed: impl Fn() + Send + 'static) -> io::Result<()> {
    let (mut signals, pid) = (Signals::new(ENDING_SIGNALS)?, system_pid(child.pid)?);
    let pass_on = move || {
        for signal in signals.forever().filter_map(Signal::from_named_raw) {
            noticed();
            let _ = is_alive(child).then(|| rustix::process::kill_process(pid, signal));
        }
    };
    std::thread::Builder::new().spawn(pass_on).map(drop)
}

/// The code that a shell would report.
pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().or(status.signal().map(|signal| 128 + signal)).map_or(1, |code| code as u8)
}

fn system_pid(pid: Pid) -> io::Result<rustix::process::Pid> {
    i32::try_from(pid.0).ok().and_then(rustix::process::Pid::from_raw).ok_or(io::ErrorKind::InvalidInput.into())
}

pub fn terminate(pid: Pid) -> io::Result<()> {
    Ok(rustix::process::kill_process(system_pid(pid)?, Signal::TERM)?)
}

/// For a process that [`terminate`] has not ended.
pub fn kill(pid: Pid) -> io::Result<()> {
    Ok(rustix::process::kill_process(system_pid(pid)?, Signal::KILL)?)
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

/// Runs `command` in place of this process. It returns only if that fails.
pub fn become_process(command: &mut Command) -> io::Error {
    command.exec()
}

pub fn exit_status(code: u8) -> ExitStatus {
    ExitStatus::from_raw(i32::from(code) << 8)
}

/// A program that reads keys one by one makes no signal of Ctrl-C here.
pub fn outlive_interrupts() {}
