//! The log of each shift, what its workers may spend, and where their worktrees are.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use ctxswitch_rules::Time;
use ctxswitch_rules::budget::Share;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::format::Format;
use ctxswitch_rules::shift::{Allowance, Desk, Shift, ShiftEvent, ShiftId};
use ctxswitch_sys::file;
use fs_err::File;
use serde::{Deserialize, Serialize};

use crate::log::{Fold, Log};
use crate::record;
use crate::root::{Store, WORKTREES};

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    format: Format<2>,
    at: Time,
    event: ShiftEvent,
}

impl Fold for Shift {
    type Entry = Entry;

    fn emptied(&self) -> Self {
        Self::new(self.id.clone())
    }

    fn fold(&mut self, entry: Option<Entry>) {
        match entry {
            Some(entry) => self.apply(entry.at, entry.event),
            None => self.damaged_lines += 1,
        }
    }
}

impl Store {
    pub fn shift_dir(&self, id: &ShiftId) -> PathBuf {
        self.root.join("shifts").join(&id.0)
    }

    pub fn shift_log(&self, id: &ShiftId) -> PathBuf {
        self.shift_dir(id).join("log.jsonl")
    }

    fn with_shift<T>(&self, id: &ShiftId, act: impl FnOnce(&Log<Shift>) -> Result<T>) -> Result<T> {
        let mut logs = self.shifts.lock().unwrap_or_else(PoisonError::into_inner);
        let log = logs.entry(id.clone()).or_insert_with(|| Log::new(self.shift_log(id), Shift::new(id.clone())));
        log.refresh().and_then(|()| act(log))
    }

    /// One that has no log is empty.
    pub fn shift(&self, id: &ShiftId) -> Result<Arc<Shift>> {
        self.with_shift(id, |log| Ok(log.state.clone()))
    }

    /// Those that have begun, the latest first.
    pub fn shifts(&self) -> Result<Vec<Arc<Shift>>> {
        let ids = file::names_in(&self.root.join("shifts"))?.into_iter().filter(|name| !name.starts_with('.'));
        let mut all = ids.map(|name| self.shift(&ShiftId(name))).collect::<Result<Vec<_>>>()?;
        all.retain(|shift| shift.terms.workers > 0);
        all.sort_by_key(|shift| std::cmp::Reverse(shift.began_at));
        Ok(all)
    }

    /// Appends what `decide` makes of the shift, with nothing appended in between, and syncs it.
    pub fn append_to_shift(&self, id: &ShiftId, decide: &dyn Fn(&Shift) -> Vec<ShiftEvent>) -> Result<Vec<ShiftEvent>> {
        if decide(&*self.shift(id)?).is_empty() {
            return Ok(Vec::new());
        }
        let (_lock, is_new) = (file::lock_dir(&self.shift_dir(id))?, !self.shift_log(id).exists());
        let (events, at) = (decide(&*self.shift(id)?), Time::now());
        let entries = Vec::from_iter(events.iter().map(|event| Entry { format: Format, at, event: event.clone() }));
        self.with_shift(id, |log| Ok(log.append(&entries)?.sync_data()?))?;
        if is_new {
            self.keep_out_of_git();
            [self.shift_dir(id), self.root.join("shifts")].iter().try_for_each(|dir| file::sync_dir(dir))?;
        }
        Ok(events)
    }

    /// The right to drive a shift. `None` if another has that.
    pub fn take_shift(&self, id: &ShiftId) -> io::Result<Option<File>> {
        // A look at the lock takes it for a moment.
        let asked = std::time::Instant::now();
        file::lock_unless(&self.shift_dir(id).join("driver.lock"), || asked.elapsed().as_millis() > 200)
    }

    pub fn is_driven(&self, id: &ShiftId) -> bool {
        file::is_locked(&self.shift_dir(id).join("driver.lock")).unwrap_or(false)
    }

    /// The right to prepare a `start`, which uses the worktree in which tasks land.
    pub fn take_shift_start(&self, id: &ShiftId) -> io::Result<Option<File>> {
        file::lock_unless(&self.shift_dir(id).join("start.lock"), || true)
    }

    pub fn allow(&self, id: &ShiftId, allowance: &Allowance) -> io::Result<()> {
        record::write_unsynced(&self.shift_dir(id).join("allowance.json"), allowance)
    }

    /// What the worker in this folder may use, if there is one. Without its driver's word, the log still says enough.
    pub fn share_at(&self, folder: &Path) -> Option<Share> {
        let (id, desk) = self.desk_at(folder)?;
        let allowance = record::read_record::<Allowance>(&self.shift_dir(&id).join("allowance.json")).ok().flatten();
        let by_log = || Some(Allowance::by_log(&*self.shift(&id).ok()?));
        Some(
            allowance
                .or_else(by_log)
                .map_or(Share { usd: None, ends_at: Some(Time::default()) }, |it| it.share_of(&desk)),
        )
    }

    /// Holds the worktrees of every shift.
    pub fn worktrees_dir(&self) -> PathBuf {
        self.root.join(WORKTREES)
    }

    pub fn worktree(&self, id: &ShiftId, desk: &Desk) -> PathBuf {
        self.worktrees_dir().join(&id.0).join(&desk.0)
    }

    /// The worktree of a shift's that this folder is in.
    pub fn desk_at(&self, folder: &Path) -> Option<(ShiftId, Desk)> {
        let mut names =
            folder.strip_prefix(self.worktrees_dir()).ok()?.iter().map(|name| name.to_string_lossy().into());
        Some((ShiftId(names.next()?), Desk(names.next()?)))
    }
}
