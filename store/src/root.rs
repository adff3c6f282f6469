//! Where the state folder is, and its inbox and audit log.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use ctxswitch_rules::format::Format;
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::seat::FileStamp;
use ctxswitch_rules::{SessionId, Time, error};
use ctxswitch_sys::{env, file, os};

use crate::record;

/// All that is at the top of the state folder. The user may have chosen one that holds other things too.
const ENTRIES: &str = "audit backups chains claims config gc.json inbox installs journals links locks looked.json prompts \
                       requests run said seats tasks trust";
const IGNORE_FILE: &str = ".gitignore";

#[derive(Debug, Clone)]
pub struct Store {
    pub(crate) root: PathBuf,
}

impl Store {
    /// Touches nothing on disk.
    pub fn locate(given: Option<PathBuf>) -> Self {
        let root = given.or_else(|| env::path("CTXSWITCH_STATE_DIR"));
        let root = root.unwrap_or_else(|| env::xdg("XDG_STATE_HOME", ".local/state"));
        Self { root: std::path::absolute(&root).unwrap_or(root) }
    }

    /// The same folder by its real path, which is what permission rules are matched against.
    pub fn resolved(&self) -> Self {
        Self { root: file::resolved(&self.root) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn is_own_entry(name: &OsStr) -> bool {
        ENTRIES.split(' ').any(|entry| name.eq_ignore_ascii_case(entry))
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
        record["format"] = serde_json::to_value(Format)?;
        record::append_line(&self.root.join(format!("audit/{:.10}.jsonl", Time::now().to_string())), &record)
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

    pub fn inbox_stamp(&self, session: &SessionId) -> Option<FileStamp> {
        file::stamp(&self.inbox(session)).ok()
    }

    /// Leaves the inbox ready for a new file. Some models cannot write over one that they have not read.
    pub fn empty_inbox(&self, session: &SessionId) -> io::Result<()> {
        file::create_dir(&self.inbox_dir())?;
        error::optional(fs_err::remove_file(self.inbox(session))).map(drop)
    }
}
