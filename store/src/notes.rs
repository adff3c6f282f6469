//! What async handlers have to tell the model, until a hook of their seat can pass it on.

use std::io::{self, Read, Seek, Write};

use ctxswitch_rules::place::SeatId;
use ctxswitch_sys::file;

use crate::root::Store;

pub(crate) const NOTES: &str = "notes";

impl Store {
    pub fn leave_note(&self, seat: SeatId, text: &str) -> io::Result<()> {
        let mut notes = file::lock(&self.run_path(seat, NOTES))?;
        notes.seek(io::SeekFrom::End(0))?;
        writeln!(notes, "{text}")
    }

    /// Each note is given out once.
    pub fn take_notes(&self, seat: SeatId) -> io::Result<String> {
        let (path, mut bytes) = (self.run_path(seat, NOTES), Vec::new());
        if path.metadata().is_ok_and(|file| file.len() > 0) {
            let mut notes = file::lock(&path)?;
            notes.read_to_end(&mut bytes).and_then(|_| notes.set_len(0))?;
        }
        Ok(String::from_utf8_lossy(&bytes).trim_end().into())
    }
}
