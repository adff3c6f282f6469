//! `CLAUDE_ENV_FILE`. Claude Code gives each hook a file of its own, so a script may write to it with `>`.

use std::io;
use std::path::{Path, PathBuf};

use ctxswitch_claude::process::ENV_FILE;
use ctxswitch_sys::{env, file};
use tempfile::{NamedTempFile, TempPath};

/// One handler's file.
pub struct EnvFile {
    own: TempPath,
    /// The one that Claude Code reads.
    shared: PathBuf,
}

impl EnvFile {
    /// `None` in an event that has none. If none can be made, the handler shares Claude Code's.
    pub fn new() -> Option<Self> {
        let shared = env::path(ENV_FILE)?;
        Some(Self { own: NamedTempFile::new_in(shared.parent()?).ok()?.into_temp_path(), shared })
    }

    pub fn variable(&self) -> (&'static str, &Path) {
        (ENV_FILE, &self.own)
    }

    /// Adds what the handler has written to the file that Claude Code reads.
    pub fn hand_in(self) -> io::Result<()> {
        let written = std::fs::read(&self.own).unwrap_or_default();
        if written.is_empty() {
            Ok(())
        } else {
            file::append_line(&self.shared, String::from_utf8_lossy(&written).trim_end_matches('\n'))
        }
    }
}
