//! What has come of the checks of one copy of a list.

use std::path::{Path, PathBuf};

use ctxswitch_rules::error::Result;
use ctxswitch_rules::format::Format;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};

use crate::list::TaskName;

/// After this many, a task is set aside.
pub const MAX_FAILURES: u8 = 3;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub id: TaskName,
    pub count: u8,
    /// The end of the last check's output.
    pub output: String,
}

impl Failure {
    pub fn is_final(&self) -> bool {
        self.count >= MAX_FAILURES
    }
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reviews {
    format: Format,
    /// The tasks that were seen open, and have not passed since.
    open: Vec<TaskName>,
    pub failures: Vec<Failure>,
    /// The tasks that wait for the user's answer.
    #[serde(default)]
    pub asked: Vec<TaskName>,
}

fn path(store: &Store, list: &Path) -> PathBuf {
    let real = file::canonicalize(list).unwrap_or_else(|_| list.into());
    store.root().join(format!("tasks/{}.reviews.json", Sha256::of_path(&real).short()))
}

impl Reviews {
    pub fn read(store: &Store, list: &Path) -> Self {
        store::read_record(&path(store, list)).ok().flatten().unwrap_or_default()
    }

    pub fn change<T>(store: &Store, list: &Path, change: impl FnOnce(&mut Self) -> T) -> Result<T> {
        let _lock = file::lock(&path(store, list).with_extension("lock"))?;
        let before = Self::read(store, list);
        let mut reviews = before.clone();
        let result = change(&mut reviews);
        if reviews != before {
            store::write_record(&path(store, list), &reviews)?;
        }
        Ok(result)
    }

    pub fn failure_of(&self, id: &TaskName) -> Option<&Failure> {
        self.failures.iter().find(|failure| failure.id == *id)
    }

    pub fn was_open(&self, id: &TaskName) -> bool {
        self.open.contains(id)
    }

    pub fn note_open(&mut self, id: &TaskName) {
        self.open.extend((!self.was_open(id)).then(|| id.clone()));
    }

    /// It gets all its tries again.
    pub fn forgive(&mut self, id: &TaskName) {
        self.asked.retain(|asked| asked != id);
        self.failures.iter_mut().filter(|failure| failure.id == *id).for_each(|failure| failure.count = 0);
    }

    /// Returns whether the task is closed: passed, or set aside.
    pub fn note(&mut self, id: &TaskName, failure: Option<&str>) -> bool {
        let count =
            self.failures.extract_if(.., |earlier| earlier.id == *id).next().map_or(1, |earlier| earlier.count + 1);
        self.open.retain(|open| open != id || failure.is_some());
        self.failures.extend(failure.map(|output| Failure { id: id.clone(), count, output: output.into() }));
        self.failure_of(id).is_none_or(Failure::is_final)
    }
}
