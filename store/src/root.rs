//! Where the state folder is, and its inbox and audit log.

use std::io;
use std::path::{Path, PathBuf};

use ctxswitch_core::format::Format;
use ctxswitch_core::notice::Notice;
use ctxswitch_core::seat::FileStamp;
use ctxswitch_core::{SessionId, Time, error};
use ctxswitch_sys::{env, file, os};

use crate::record;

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
        let real = self.root.ancestors().find_map(|ancestor| {
            let rest = self.root.strip_prefix(ancestor).ok()?;
            Some(file::canonicalize(ancestor).ok()?.components().chain(rest.components()).collect())
        });
        Self { root: real.unwrap_or_else(|| self.root.clone()) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Adds to today's audit log. Days are UTC.
    pub fn audit(&self, notice: &Notice) -> io::Result<()> {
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
