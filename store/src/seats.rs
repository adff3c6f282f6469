//! Seat records. Every tool call rewrites one, so it is done in place under a lock, with no rename and no sync.

use std::io::{self, Read};
use std::path::PathBuf;

use ctxswitch_rules::error::{Error, Result, optional};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::seat::Seat;
use ctxswitch_sys::{file, os};
use fs_err::File;

use crate::root::Store;

/// Room for a record to grow in, which a full disk cannot take away.
const SPARE: usize = 2048;

pub struct SeatLock {
    file: File,
    length: usize,
}

impl SeatLock {
    /// One write, padded over the old contents, so that a kill cannot leave half of each.
    pub fn save(&mut self, seat: &Seat) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(self.length.max(4096));
        serde_json::to_writer(&mut bytes, seat)?;
        if bytes.len() > self.length {
            // It grows by blanks first, so that a full disk leaves the old record whole.
            let longer = (bytes.len() + SPARE).next_multiple_of(SPARE);
            file::write_all_at(&self.file, &vec![b' '; longer - self.length], self.length as u64)?;
            self.length = longer;
        }
        bytes.resize(self.length, b' ');
        file::write_all_at(&self.file, &bytes, 0)
    }
}

/// The record, and the length of its file.
fn read(file: &File) -> Result<(Result<Option<Seat>>, usize)> {
    let mut bytes = Vec::with_capacity(8192);
    // Through `take`, because a plain `read_to_end` spends two more system calls on a size hint.
    file.file().take(u64::MAX).read_to_end(&mut bytes)?;
    let seat = (!bytes.trim_ascii_start().is_empty()).then(|| serde_json::from_slice(&bytes)).transpose();
    Ok((seat.map_err(|source| Error::Record { path: file.path().into(), source }), bytes.len()))
}

impl Store {
    pub(crate) fn seat_path(&self, id: SeatId) -> PathBuf {
        self.root.join(format!("seats/{id}.json"))
    }

    pub fn has_seat(&self, id: SeatId) -> bool {
        self.seat_path(id).exists()
    }

    /// Locks a seat's record. One that is unreadable comes back as an error beside the lock, to be replaced.
    pub fn lock_seat(&self, id: SeatId) -> Result<(SeatLock, Result<Option<Seat>>)> {
        let file = file::lock(&self.seat_path(id))?;
        let (seat, length) = read(&file)?;
        Ok((SeatLock { file, length }, seat))
    }

    /// Changes a seat's record under its lock. Nothing is saved if `change` fails.
    pub fn update_seat<T>(&self, id: SeatId, change: impl FnOnce(&mut Seat) -> Result<T>) -> Result<T> {
        let (mut lock, seat) = self.lock_seat(id)?;
        let mut seat = seat?.ok_or_else(|| self.unrecorded(id))?;
        let result = change(&mut seat)?;
        lock.save(&seat)?;
        Ok(result)
    }

    pub fn seat(&self, id: SeatId) -> Result<Seat> {
        let path = self.seat_path(id);
        let file = optional(File::open(&path))?.ok_or_else(|| self.unrecorded(id))?;
        file::wait_for_lock(&file, file::Hold::Shared)?;
        read(&file)?.0?.ok_or_else(|| self.unrecorded(id))
    }

    /// The same for a caller that may have the lock of a seat, and must not wait for itself.
    pub fn seat_beside(&self, held: Option<&Seat>, id: SeatId) -> Result<Seat> {
        held.filter(|held| held.id == id).map_or_else(|| self.seat(id), |held| Ok(held.clone()))
    }

    /// Every recorded seat, alive or not.
    pub fn seat_ids(&self) -> io::Result<Vec<SeatId>> {
        let names = file::names_in(&self.root.join("seats"))?;
        Ok(names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect())
    }

    /// The interactive seats whose process is still there.
    pub fn live_seats(&self) -> io::Result<impl Iterator<Item = Result<Seat>>> {
        let seats = self.seat_ids()?.into_iter().filter(|id| os::is_alive(*id)).map(|id| self.seat(id));
        // The status line can make a seat's file before any hook has filled it.
        Ok(seats.filter(|seat| match seat {
            Ok(seat) => seat.place.interactive,
            Err(error) => !matches!(error, Error::Refused { .. }),
        }))
    }

    fn unrecorded(&self, id: SeatId) -> Error {
        Error::refused(
            format!("no hook has recorded Claude Code process {} in {}", id.pid, self.root.display()),
            "Run `ctxswitch install`, or pass the --state-dir that the hooks use.",
        )
    }
}
