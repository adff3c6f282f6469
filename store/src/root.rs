//! Where the state folder is, and its inbox and audit log.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use ctxswitch_rules::chain::{Chain, ChainId};
use ctxswitch_rules::format::Format;
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::shift::{Shift, ShiftId};
use ctxswitch_rules::{SessionId, Time};
use ctxswitch_sys::{env, file, os};
use serde::{Deserialize, Serialize};

use crate::log::Log;
use crate::record;

/// All that is at the top of the state folder. The user may have chosen one that holds other things too.
const ENTRIES: &str = "audit backups chains config format.json gc.json inbox installs launches logs looked.json requests run \
    seats shifts tasks trust";
/// Agents work in it, so it is none of those.
pub(crate) const WORKTREES: &str = "worktrees";
const IGNORE_FILE: &str = ".gitignore";

#[derive(Debug, Clone)]
pub struct Store {
    pub(crate) root: PathBuf,
    /// Those that this process has read.
    pub(crate) logs: Arc<Mutex<HashMap<ChainId, Log<Chain>>>>,
    pub(crate) shifts: Arc<Mutex<HashMap<ShiftId, Log<Shift>>>>,
}

#[derive(Serialize, Deserialize)]
struct Look {
    format: Format,
    at: Time,
}

impl Store {
    /// Touches nothing on disk.
    pub fn locate(given: Option<PathBuf>) -> Self {
        let root = given.or_else(|| env::path("CTXSWITCH_STATE_DIR"));
        let root = root.unwrap_or_else(|| env::xdg("XDG_STATE_HOME", ".local/state"));
        Self { root: std::path::absolute(&root).unwrap_or(root), logs: Arc::default(), shifts: Arc::default() }
    }

    /// This folder by its real path, which is what permission rules are matched against.
    pub fn resolved(&self) -> Self {
        Self { root: file::resolved(&self.root), logs: Arc::default(), shifts: Arc::default() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_own_entry(name: &OsStr) -> bool {
        ENTRIES.split(' ').any(|entry| name.eq_ignore_ascii_case(entry))
    }

    /// Removes all that is ours, and the folder too if that leaves it empty.
    pub fn purge(&self) -> io::Result<()> {
        let ours = ENTRIES.split(' ').chain([WORKTREES]).map(|entry| self.root.join(entry));
        for path in [self.socket_dir()].into_iter().chain(ours) {
            match path.symlink_metadata() {
                Ok(found) if found.is_dir() => fs_err::remove_dir_all(path)?,
                Ok(_) => fs_err::remove_file(path)?,
                Err(_) => {}
            }
        }
        let list = self.root.join(IGNORE_FILE);
        let is_ours = |line: &str| {
            line.strip_prefix('/').is_some_and(|name| name == IGNORE_FILE || Self::is_own_entry(name.as_ref()))
        };
        std::fs::read_to_string(&list)
            .is_ok_and(|rules| rules.lines().all(is_ours))
            .then(|| std::fs::remove_file(list));
        let _ = std::fs::remove_dir(&self.root);
        Ok(())
    }

    /// Has the folder ignore itself, in case it lies in a repository or comes to. A list of the user's is left as it is,
    /// and each subfolder then gets one.
    pub fn keep_out_of_git(&self) {
        let rules = String::from_iter(ENTRIES.split(' ').chain([IGNORE_FILE]).map(|entry| format!("/{entry}\n")));
        let list = self.root.join(IGNORE_FILE);
        if list.symlink_metadata().is_err() {
            let _ = file::write_unsynced(&list, rules.as_bytes());
        } else if !std::fs::read(&list).is_ok_and(|found| found == rules.as_bytes()) {
            let lists = ENTRIES
                .split(' ')
                .filter(|entry| !entry.contains('.'))
                .map(|folder| self.root.join(folder).join(IGNORE_FILE));
            lists.filter(|list| !list.exists()).for_each(|list| drop(file::write_unsynced(&list, b"*\n")));
        }
    }

    /// Adds to today's audit log. Days are UTC.
    pub fn audit(&self, notice: &Notice) -> io::Result<()> {
        self.keep_out_of_git();
        let mut record = serde_json::Value::from_iter(notice.fields(Time::now()));
        record["format"] = serde_json::to_value(Format::<1>)?;
        file::append_line(&self.root.join(format!("audit/{:.10}.jsonl", Time::now().to_string())), &record.to_string())
    }

    pub fn socket_dir(&self) -> PathBuf {
        os::socket_dir(self.root.join("run"))
    }

    pub fn inbox_dir(&self) -> PathBuf {
        self.root.join("inbox")
    }

    pub fn inbox(&self, session: &SessionId) -> PathBuf {
        self.inbox_dir().join(format!("{session}.json"))
    }

    /// For locks, and for what processes leave each other for a moment.
    pub fn run_path(&self, of: impl Display, kind: &str) -> PathBuf {
        self.root.join(format!("run/{of}.{kind}"))
    }

    /// When the user last ran `status`.
    pub fn last_look(&self) -> Option<Time> {
        Some(record::read_record::<Look>(&self.root.join("looked.json")).ok()??.at)
    }

    pub fn note_look(&self, at: Time) -> io::Result<()> {
        record::write_unsynced(&self.root.join("looked.json"), &Look { format: Format, at })
    }
}
