//! Finding processes and programs.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ctxswitch_rules::Pid;
use ctxswitch_rules::place::SeatId;

use crate::platform::system::process;

pub fn seat_of(pid: Pid) -> Option<SeatId> {
    process(pid).map(|process| SeatId { pid, start: process.start })
}

/// The process that started this one. The npm package's launcher, which names itself, does not count.
pub fn parent_seat() -> Option<SeatId> {
    let launcher = crate::env::text("CTXSWITCH_LAUNCHER").and_then(|pid| pid.parse().ok()).map(Pid);
    seat_of(lineage(own_pid()).skip(1).find(|pid| Some(*pid) != launcher)?)
}

pub fn is_alive(seat: SeatId) -> bool {
    seat_of(seat.pid) == Some(seat)
}

/// `pid`, its parent, and so on upwards.
pub fn lineage(pid: Pid) -> impl Iterator<Item = Pid> {
    std::iter::successors(Some(pid), |pid| process(*pid).map(|found| found.parent).filter(|parent| parent.0 > 0))
        .take(256)
}

/// What is taken from standard input. It is as much as the API takes in one request.
pub const MAX_INPUT: usize = 32 << 20;

/// Standard input, cut off one byte past [`MAX_INPUT`]. The rest is read too, so that its writer does not fail.
pub fn read_input() -> io::Result<Vec<u8>> {
    let (mut stdin, mut bytes) = (io::stdin().lock(), Vec::new());
    if stdin.by_ref().take(MAX_INPUT as u64 + 1).read_to_end(&mut bytes)? > MAX_INPUT {
        io::copy(&mut stdin, &mut io::sink())?;
    }
    Ok(bytes)
}

/// The path by which this program was called.
pub fn called_as() -> PathBuf {
    std::env::args_os().next().unwrap_or_default().into()
}

pub fn own_pid() -> Pid {
    Pid(std::process::id())
}

/// Where a shell would find `program`.
pub fn which(program: &str) -> Option<PathBuf> {
    which::which(program).ok()
}

/// Where a shell in `dir` with this PATH would find it.
pub fn which_in(program: &Path, path: Option<&std::ffi::OsString>, dir: &Path) -> Option<PathBuf> {
    which::which_in(program, path, dir).ok()
}
