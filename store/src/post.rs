//! Which process is a seat's supervisor. It holds a lock on a file that names it, and one that waits to relieve it
//! holds a lock on a second.

use std::io;
use std::time::{Duration, Instant};

use ctxswitch_rules::drive::Seats;
use ctxswitch_rules::error::{Error, optional};
use ctxswitch_rules::format::Format;
use ctxswitch_rules::place::SeatId;
use ctxswitch_sys::{alarm, file, os};
use fs_err::File;
use serde::{Deserialize, Serialize};

use crate::record;
use crate::root::Store;

pub(crate) const POST: &str = "supervisor";
pub(crate) const RELIEF: &str = "relief";
/// Whoever takes a post has put their name on it within this time, or cannot.
const NAMING_TIME: Duration = Duration::from_millis(500);

/// Stands for the binary and the environment that a supervisor was started with.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin(pub String);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub process: SeatId,
    /// `None` if it was started only because there was no other.
    pub origin: Option<Origin>,
}

#[derive(Serialize, Deserialize)]
struct Named {
    format: Format,
    holder: Holder,
}

/// The right to act for one seat, until this is dropped or its process ends.
pub struct Post {
    file: File,
    is_named: bool,
}

impl Post {
    fn named(file: File, holder: &Holder) -> Self {
        let mut post = Self { file, is_named: false };
        post.name(holder);
        post
    }

    /// Returns false while that cannot be written, as on a full disk. Nobody can ring its holder then.
    pub fn name(&mut self, holder: &Holder) -> bool {
        if !self.is_named {
            let named = serde_json::to_vec(&Named { format: Format, holder: holder.clone() }).unwrap_or_default();
            let written = file::write_all_at(&self.file, &named, 0);
            self.is_named = written.and_then(|()| self.file.set_len(named.len() as u64)).is_ok();
        }
        self.is_named
    }

    /// False once its holder has been displaced, or the state folder removed or replaced.
    pub fn is_current(&self) -> bool {
        file::is_open_on(self.file.file(), self.file.path())
    }

    /// For when the seat has ended.
    pub fn remove(self) {
        if self.is_current() {
            [POST, RELIEF].iter().for_each(|kind| drop(std::fs::remove_file(self.file.path().with_extension(kind))));
        }
    }
}

impl Store {
    /// The process that supervises `seat`, if it is alive.
    pub fn supervisor_of(&self, seat: SeatId) -> Option<Holder> {
        let named: Named = record::read_record(&self.run_path(seat, POST)).ok()??;
        os::is_alive(named.holder.process).then_some(named.holder)
    }

    /// `None` if another process has it, or if the seat has no record here.
    pub fn take_post(&self, seat: SeatId, own: &Holder) -> io::Result<Option<Post>> {
        if !self.has_seat(seat) {
            return Ok(None);
        }
        let began = Instant::now();
        let is_taken = || {
            self.supervisor_of(seat).is_some_and(|holder| holder != *own)
                || (began.elapsed() > NAMING_TIME && self.has_nameless_supervisor(seat))
        };
        Ok(file::lock_unless(&self.run_path(seat, POST), is_taken)?.map(|file| Post::named(file, own)))
    }

    /// Its post is torn, or could not be written.
    pub fn has_nameless_supervisor(&self, seat: SeatId) -> bool {
        self.is_supervised(seat)
            && record::read_record::<Named>(&self.run_path(seat, POST))
                .is_err_and(|error| matches!(error, Error::Record { .. }))
    }

    /// Takes the post from a holder that cannot be asked to step down. That one ends when it next wakes.
    pub fn displace(&self, seat: SeatId, own: &Holder) -> io::Result<Option<Post>> {
        optional(fs_err::remove_file(self.run_path(seat, POST)))?;
        self.take_post(seat, own)
    }

    /// Waits for the present supervisor to step down. `None` if that is of the same origin, or another waits already.
    pub fn relieve(&self, seat: SeatId, own: &Holder) -> io::Result<Option<Post>> {
        let holder = self.supervisor_of(seat);
        if !self.has_seat(seat) || holder.as_ref().is_some_and(|holder| holder.origin == own.origin) {
            return Ok(None);
        }
        let Some(waiting) = file::lock_unless(&self.run_path(seat, RELIEF), || self.is_relief_waiting(seat))? else {
            return Ok(None);
        };
        let file = fs_err::OpenOptions::new().write(true).open(self.run_path(seat, POST))?;
        holder.map(|holder| alarm::ring(holder.process));
        file::await_lock(file.file(), file::Hold::Alone)?;
        drop(waiting);
        Ok(Some(Post::named(file, own)))
    }

    pub fn is_relief_waiting(&self, seat: SeatId) -> bool {
        file::is_locked(&self.run_path(seat, RELIEF)).unwrap_or(false)
    }
}
