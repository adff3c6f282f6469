//! Seat records. Every tool call rewrites one, so it is done in place under a lock, with no rename and no sync.

use std::io::{self, Read};
use std::path::PathBuf;

use ctxswitch_rules::Time;
use ctxswitch_rules::chain::BootId;
use ctxswitch_rules::drive::{Seats, recall_seat};
use ctxswitch_rules::error::{Error, Result, optional};
use ctxswitch_rules::format::Format;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::seat::Seat;
use ctxswitch_sys::{boot, file, os};
use fs_err::File;
use serde::Deserialize;

use crate::post::POST;
use crate::root::Store;

/// Room for a record to grow in, which a full disk cannot take away.
const SPARE: usize = 2048;

pub struct SeatLock {
    file: File,
    length: usize,
}

/// The record, and the length of its file.
fn read(file: &File) -> Result<(Result<Option<Seat>>, usize)> {
    #[derive(Deserialize)]
    struct Earlier {
        #[serde(rename = "format")]
        _format: Format<1>,
    }
    let mut bytes = Vec::with_capacity(8192);
    // Through `take`, because a plain `read_to_end` spends two more system calls on a size hint.
    file.file().take(u64::MAX).read_to_end(&mut bytes)?;
    match (!bytes.trim_ascii_start().is_empty()).then(|| serde_json::from_slice(&bytes)).transpose() {
        Err(_) if serde_json::from_slice::<Earlier>(&bytes).is_ok() => Err(Error::EarlierFormat(file.path().into())),
        seat => Ok((seat.map_err(|source| Error::Record { path: file.path().into(), source }), bytes.len())),
    }
}

impl Seats for Store {
    type Lock = SeatLock;

    fn lock_seat(&self, id: SeatId) -> Result<(SeatLock, Result<Option<Seat>>)> {
        let file = file::lock(&self.seat_path(id))?;
        let (seat, length) = read(&file)?;
        (length == 0).then(|| self.keep_out_of_git());
        Ok((SeatLock { file, length }, seat))
    }

    /// One write, padded over the old contents, so that a kill cannot leave half of each.
    fn save_seat(&self, lock: &mut SeatLock, seat: &Seat) -> io::Result<()> {
        let mut bytes = Vec::with_capacity(lock.length.max(4096));
        serde_json::to_writer(&mut bytes, seat)?;
        if bytes.len() > lock.length {
            // It grows by blanks first, so that a full disk leaves the old record whole.
            let longer = (bytes.len() + SPARE).next_multiple_of(SPARE);
            file::write_all_at(&lock.file, &vec![b' '; longer - lock.length], lock.length as u64)?;
            lock.length = longer;
        }
        bytes.resize(lock.length, b' ');
        file::write_all_at(&lock.file, &bytes, 0)
    }

    fn seat(&self, id: SeatId) -> Result<Seat> {
        let file = optional(File::open(self.seat_path(id)))?.ok_or_else(|| self.unrecorded(id))?;
        file::wait_for_lock(&file, file::Hold::Shared)?;
        read(&file)?.0?.ok_or_else(|| self.unrecorded(id))
    }

    fn is_alive(&self, id: SeatId) -> bool {
        os::is_alive(id)
    }

    fn boot_id(&self) -> Option<BootId> {
        boot::id()
    }

    /// This also sees a supervisor in another process namespace.
    fn is_supervised(&self, id: SeatId) -> bool {
        file::is_locked(&self.run_path(id, POST)).unwrap_or(false)
    }

    fn has_lost_supervisor(&self, id: SeatId) -> bool {
        self.run_path(id, POST).exists() && !self.is_supervised(id)
    }
}

impl Store {
    pub fn seat_path(&self, id: SeatId) -> PathBuf {
        self.seats_dir().join(format!("{id}.json"))
    }

    pub fn seats_dir(&self) -> PathBuf {
        self.root.join("seats")
    }

    pub fn has_seat(&self, id: SeatId) -> bool {
        self.seat_path(id).exists()
    }

    /// Changes a seat's record under its lock. Nothing is saved if `change` fails.
    pub fn update_seat<T>(&self, id: SeatId, change: impl FnOnce(&mut Seat) -> Result<T>) -> Result<T> {
        let (mut lock, seat) = self.lock_seat(id)?;
        let mut seat = seat?.ok_or_else(|| self.unrecorded(id))?;
        let result = change(&mut seat)?;
        self.save_seat(&mut lock, &seat)?;
        Ok(result)
    }

    /// Every recorded seat, alive or not.
    pub fn seat_ids(&self) -> io::Result<Vec<SeatId>> {
        let names = file::names_in(&self.seats_dir())?;
        Ok(names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).collect())
    }

    /// The interactive seats whose process is still there.
    pub fn live_seats(&self) -> io::Result<impl Iterator<Item = Result<Seat>>> {
        let seats =
            self.seat_ids()?.into_iter().filter(|id| os::is_alive(*id)).map(|id| recall_seat(self, id, Time::now()));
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
