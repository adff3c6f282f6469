//! A child that this process stands in for: it gets our signals, and we end as it does.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};

use ctxswitch_core::place::SeatId;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::platform::end_with_parent;
use super::processes::{is_alive, system_pid};

/// Call it from the main thread. The child is told to end when that thread does, even if we are killed.
pub fn spawn_dependent(command: &mut Command) -> io::Result<Child> {
    // SAFETY: it makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(end_with_parent) };
    command.spawn()
}

/// From now on, a signal that would end this process goes to `child` instead. `noticed` is called first.
pub fn pass_signals_to(child: SeatId, noticed: impl Fn() + Send + 'static) -> io::Result<()> {
    let (mut signals, pid) = (Signals::new([SIGINT, SIGTERM, SIGHUP, SIGQUIT])?, system_pid(child.pid)?);
    let pass_on = move || {
        for signal in signals.forever().filter_map(rustix::process::Signal::from_named_raw) {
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
