//! What processes that have no terminal leave behind for a bug report: states, errors and panics, and nobody's words.

use std::io::{self, Write};
use std::path::PathBuf;

use ctxswitch_store::Store;
use ctxswitch_sys::{file, os};

/// A longer file takes the place of the one before it, so there are two at most.
const MAX_BYTES: u64 = 1 << 20;

/// Many processes share the file, so it is opened for each line.
struct SharedLog(Store);

impl Write for SharedLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let path = log_path(&self.0);
        if path.metadata().is_ok_and(|file| file.len() > MAX_BYTES) {
            std::fs::rename(&path, path.with_extension("log.old"))?;
        }
        // A state folder that has been removed is not brought back for this.
        if self.0.root().is_dir() {
            file::open_log(&path)?.write_all(&[format!("{} ", os::own_pid()).as_bytes(), line].concat())?;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn log_path(store: &Store) -> PathBuf {
    store.root().join("logs/background.log")
}

/// For the rest of this process's life.
pub fn start_logging(store: &Store) {
    let store = store.clone();
    let log = tracing_subscriber::fmt().with_writer(move || SharedLog(store.clone())).with_target(false);
    let _ = tracing::subscriber::set_global_default(log.log_internal_errors(false).finish());
    // A panic's message can quote the text that it was about.
    std::panic::set_hook(Box::new(|panic| tracing::error!(at = panic.location().map(ToString::to_string), "panicked")));
}
