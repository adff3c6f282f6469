//! The last text of each config file that had no fault. It goes on holding while the file has one.

use std::path::{Path, PathBuf};

use ctxswitch_core::format::Format;
use ctxswitch_core::hash::Sha256;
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

impl Config {
    /// Brings the copies up to date. Loading writes nothing, so that a command which only looks changes nothing.
    pub fn keeping_copies(mut self, store: &Store) -> Self {
        for Update { file, text } in self.updates.drain(..) {
            store.keep_out_of_git();
            let path = record_path(store, &file);
            let _ = match text {
                Some(text) => store::write_record(&path, &Record { format: Format, text }),
                None => std::fs::remove_file(path),
            };
        }
        self
    }
}
