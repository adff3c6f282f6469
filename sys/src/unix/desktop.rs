//! Terminals and windows. Most of this is a multiplexer's job here.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ctxswitch_rules::Pid;
use ctxswitch_rules::place::SeatId;

use super::system::process;

/// Whether keys sent to the terminal device at `tty` reach this process.
pub fn reads_from(pid: Pid, tty: &Path) -> bool {
    process(pid)
        .is_some_and(|it| it.foreground && std::fs::metadata(tty).is_ok_and(|device| device.rdev() == it.terminal))
}

/// A number that all the processes in one terminal share.
pub fn terminal_number(pid: Pid) -> Option<u64> {
    process(pid).map(|process| process.terminal)
}

/// The first process of the Windows Terminal tab that `pid` is in.
pub fn tab_of(_: Pid) -> Option<SeatId> {
    None
}

/// Closes the tab whose first process this is.
pub fn close_tab(_: SeatId) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Runs `words` in a console window of its own.
pub fn open_console(_words: &[String], _dir: &Path, _title: &str) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "only Windows has console windows"))
}

/// Afterwards, the window that had the focus has it again, where the system allows that.
pub fn keeping_focus<T>(act: impl FnOnce() -> T) -> T {
    act()
}

/// There are no consoles here. [`reads_from`] has the proof that a terminal gives.
pub fn share_console(_: Pid, _: Pid) -> bool {
    false
}

/// Whether this process may descend from that one, although its line of parents does not lead there.
pub fn may_run_under(_: SeatId) -> bool {
    false
}
