//! A checkpoint as a file.

use std::path::Path;

use ctxswitch_rules::checkpoint::{self, Checkpoint, Faults};
use ctxswitch_sys::file;

/// Reads a checkpoint, and checks that the paths it names can be read.
pub fn load_checkpoint(path: &Path) -> Result<Checkpoint, Faults> {
    let text = file::read_text(path, checkpoint::MAX_BYTES).map_err(|error| Faults(vec![error.to_string()]))?;
    Checkpoint::parse_checking(&text, |named| file::check_readable(named).map(|()| named.is_file()))
}
