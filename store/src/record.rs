//! Records as JSON files.

use std::io;
use std::path::Path;

use ctxswitch_rules::error::{Error, Result, optional};
use ctxswitch_rules::format::Format;
use ctxswitch_sys::file;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn write_record(path: &Path, record: &impl Serialize) -> io::Result<()> {
    file::write_atomic(path, &serde_json::to_vec_pretty(record)?)
}

/// For what can be made again. A power cut may tear it.
pub fn write_unsynced(path: &Path, record: &impl Serialize) -> io::Result<()> {
    file::write_unsynced(path, &serde_json::to_vec(record)?)
}

/// A record that says all by being there, and by its age.
pub(crate) fn write_mark(path: &Path) -> io::Result<()> {
    write_unsynced(path, &serde_json::json!({"format": Format::<1>}))
}

pub fn read_record<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = optional(fs_err::read(path))? else { return Ok(None) };
    serde_json::from_slice(&bytes).map(Some).map_err(|source| Error::Record { path: path.into(), source })
}
