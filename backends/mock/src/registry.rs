//! A session's entry in Claude Code's process registry.

use std::io;
use std::path::Path;
use std::time::Duration;

use ctxswitch_core::{Activity, Pid, SessionId, Time};
use ctxswitch_rules::error::optional;
use serde::Serialize;

use crate::scenario::RegistryKind;

/// The real registry reads idle for up to this long between a Stop and a turn that follows it.
const FALSE_CALM: Duration = Duration::from_millis(50);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry<'a> {
    pub pid: Pid,
    pub session_id: Option<&'a SessionId>,
    pub status: Activity,
}

/// Makes the file at `path` show what a registry of this kind shows now. `stopped_at` is the latest Stop.
pub fn publish(path: &Path, kind: RegistryKind, mut entry: Entry<'_>, stopped_at: Option<Time>) -> io::Result<()> {
    let now = Time::now();
    let flickers = kind == RegistryKind::Flickering;
    if flickers && stopped_at.is_some_and(|at| now.since(at) < FALSE_CALM) {
        entry.status = Activity::Idle;
    }
    let mut bytes = serde_json::to_vec(&entry)?;
    // In every 400 ms, a flickering entry is missing for a moment and cut short for another.
    match now.millis() % 400 {
        0..30 if flickers => return optional(fs_err::remove_file(path)).map(drop),
        200..230 if flickers => bytes.truncate(bytes.len() / 2),
        _ => {}
    }
    if std::fs::read(path).is_ok_and(|shown| shown == bytes) {
        return Ok(());
    }
    ctxswitch_sys::file::write_atomic(path, &bytes)
}
