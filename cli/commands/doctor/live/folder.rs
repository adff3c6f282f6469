//! The trial's temporary folder, which is its project and holds its config and its state. Dropping it removes all that the
//! trial has left, there and elsewhere.

use std::io;
use std::path::{Path, PathBuf};

use ctxswitch_claude::process;
use ctxswitch_claude::traces::Traces;
use ctxswitch_config::Program;
use ctxswitch_rules::error::optional;
use ctxswitch_store::Store;
use ctxswitch_sys::file;
use tempfile::TempDir;

use crate::output;

/// Of the user's config only the wrapper counts. Their sinks, handlers and budgets are for real work.
const CONFIG: &str = r#"alerts = false
[limit]
at = "100%"
[retry]
enabled = false
[budget]
resets = 1
"#;

pub struct Folder {
    path: PathBuf,
    name: String,
    claude_dir: PathBuf,
    pub store: Store,
    _temporary: TempDir,
}

impl Folder {
    /// `wrapper` is what the user has put before every Claude Code that we start.
    pub fn create(wrapper: Option<&Program>) -> io::Result<Self> {
        let temporary = tempfile::Builder::new().prefix("ctxswitch-trial-").rand_bytes(10).tempdir()?;
        let path = file::canonicalize(temporary.path())?;
        let this = Self {
            name: temporary.path().file_name().unwrap_or_default().to_string_lossy().into(),
            claude_dir: process::config_dir(),
            store: Store::locate(Some(path.join("state"))),
            path,
            _temporary: temporary,
        };
        // A list of strings is written alike in JSON and in TOML.
        let launch = wrapper.map(|words| format!("[launch]\nwrapper = {}\n", serde_json::json!(words.0)));
        fs_err::write(this.config_file(), format!("{CONFIG}{}", launch.unwrap_or_default()))?;
        fs_err::create_dir(this.scratch())?;
        Ok(this)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn claude_dir(&self) -> &Path {
        &self.claude_dir
    }

    pub fn config_file(&self) -> PathBuf {
        self.path.join("config.toml")
    }

    /// For Claude Code's own temporary files.
    pub fn scratch(&self) -> PathBuf {
        self.path.join("tmp")
    }

    pub fn traces(&self) -> Traces<'_> {
        Traces { claude_dir: &self.claude_dir, unique_name: &self.name }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let remove = |folder: &Path| optional(fs_err::remove_dir_all(folder)).map(drop);
        // Where the state folder's path is too long for a socket, the sockets have a folder of their own.
        let removals = [self.traces().remove(), remove(&self.store.socket_dir()), remove(&self.path)];
        for error in removals.into_iter().filter_map(Result::err) {
            output::warn(format!("the trial has left something behind: {error}"));
        }
    }
}
