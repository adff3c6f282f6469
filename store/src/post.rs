//! Which process is a seat's supervisor. It holds a lock on a file that names it.

use std::io;
use std::path::PathBuf;

use ctxswitch_core::place::SeatId;
use ctxswitch_sys::{file, os};
use fs_err::File;
use fs_err::os::unix::fs::FileExt;

use crate::root::Store;

const SUFFIX: &str = ".supervisor";

/// The right to act for one seat, until this is dropped or its process ends.
pub struct Post(File);

impl Post {
    /// False once the state folder has been removed or replaced.
    pub fn is_current(&self) -> bool {
        file::is_open_on(&self.0, self.0.path())
    }

    pub fn vacate(self) {
        if self.is_current() {
            let _ = std::fs::remove_file(self.0.path());
        }
    }
}

impl Store {
    fn post_path(&self, seat: SeatId) -> PathBuf {
        self.root.join(format!("run/{seat}{SUFFIX}"))
    }

    /// The process that supervises `seat`, if it is alive.
    pub fn supervisor_of(&self, seat: SeatId) -> Option<SeatId> {
        let named = std::fs::read_to_string(self.post_path(seat)).ok()?;
        named.trim_end().parse().ok().filter(|process| os::is_alive(*process))
    }

    /// `None` if another process has it, or if the seat has no record here.
    pub fn take_post(&self, seat: SeatId, own: SeatId) -> io::Result<Option<Post>> {
        if !self.has_seat(seat) {
            return Ok(None);
        }
        let is_taken = || self.supervisor_of(seat).is_some_and(|holder| holder != own);
        let Some(file) = file::lock_unless(&self.post_path(seat), is_taken)? else { return Ok(None) };
        // On a full disk it goes unnamed. Hooks cannot ring it then, so each starts another, which finds the lock held.
        let _ = file.write_all_at(format!("{:<40}", own.to_string()).as_bytes(), 0);
        Ok(Some(Post(file)))
    }

    /// The files that killed supervisors have left.
    pub(crate) fn abandoned_posts(&self) -> io::Result<Vec<PathBuf>> {
        let names = file::names_in(&self.root.join("run"))?;
        let seats = names.iter().filter_map(|name| name.strip_suffix(SUFFIX)?.parse().ok());
        let is_abandoned = |seat: &SeatId| !os::is_alive(*seat) && self.supervisor_of(*seat).is_none();
        Ok(seats.filter(is_abandoned).map(|seat| self.post_path(seat)).collect())
    }
}
