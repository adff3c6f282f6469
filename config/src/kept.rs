//! The last text of each config file that had no fault. It goes on holding while the file has one. For a folder, the copy
//! is of the repository that it was last in.

use std::path::{Path, PathBuf};

use ctxswitch_rules::format::Format;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_store::{self as store, Store};
use serde::{Deserialize, Serialize};

use crate::model::{Config, Update};

#[derive(Serialize, Deserialize)]
struct Record {
    format: Format,
    text: String,
}

fn record_path(store: &Store, file: &Path) -> PathBuf {
    store.root().join(format!("config/{}.json", Sha256::of_path(file).short()))
}

pub(crate) fn last_readable(store: &Store, file: &Path) -> Option<String> {
    store::read_record::<Record>(&record_path(store, file)).ok()?.map(|record| record.text)
}

pub(crate) fn forget(store: &Store, file: &Path) -> bool {
    std::fs::remove_file(record_path(store, file)).is_ok()
}

impl Config {
    /// Brings the copies up to date. Loading writes nothing, so that a command which only looks changes nothing.
    pub fn keeping_copies(mut self, store: &Store) -> Self {
        for Update { file, text } in self.updates.drain(..) {
            store.keep_out_of_git();
            match text {
                Some(text) => drop(store::write_record(&record_path(store, &file), &Record { format: Format, text })),
                None => _ = forget(store, &file),
            }
        }
        self
    }
}
