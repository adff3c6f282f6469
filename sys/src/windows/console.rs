//! The consoles of other processes. Only a process that has none of its own can look into one.

use std::io::Write;
use std::sync::Mutex;

use ctxswitch_rules::Pid;
use windows_sys::Win32::System::Console::{AttachConsole, FreeConsole, GetConsoleCP, GetConsoleProcessList};

pub(super) fn has_one() -> bool {
    // SAFETY: it takes nothing.
    unsafe { GetConsoleCP() != 0 }
}

/// Runs `act` while this process is attached to the console of `pid`, or else to its own or none.
fn inside<T>(pid: Pid, act: impl FnOnce(bool) -> T) -> T {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    // SAFETY: it takes only a number, and fails if we have a console.
    let is_attached = unsafe { AttachConsole(pid.0) } != 0;
    let result = act(is_attached);
    // SAFETY: it takes nothing, and no handle to that console is still open.
    is_attached.then(|| unsafe { FreeConsole() });
    result
}

pub fn share_console(one: Pid, other: Pid) -> bool {
    let mut pids = vec![0; 1024];
    // SAFETY: the buffer is as large as the call is told.
    inside(one, |_| unsafe { GetConsoleProcessList(pids.as_mut_ptr(), pids.len() as u32) });
    pids.contains(&one.0) && pids.contains(&other.0)
}

/// A program that is killed cannot switch off the alternate screen, the mouse and its keyboard modes, so this does.
pub(super) fn tidying_up_after<T>(pid: Pid, kill: impl FnOnce() -> T) -> T {
    const PLAIN: &str = "\x1b[?1049l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[<u\x1b[?25h";
    inside(pid, |is_attached| {
        let result = kill();
        let screen = is_attached.then(|| std::fs::File::options().write(true).open("CONOUT$"));
        let _ = screen.map(|screen| screen?.write_all(PLAIN.as_bytes()));
        result
    })
}
