//! The state folder. `docs/state.md` shows its layout.

mod claims;
mod file;
mod folder;
mod gc;
mod prompts;
mod requests;
mod seats;

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub use file::{
    append, create_dir, lock, names_in, read_record, write_atomic, write_keeping_mode, write_record, write_together,
    write_unsynced,
};
pub use folder::Folder;
pub use gc::Retention;
pub use prompts::{Archive, Entry, EntryKind};
pub use seats::SeatLock;

use crate::notice::Notice;
use crate::seat::FileStamp;
use crate::{SessionId, Time, env, error};

/// The `format` field of every record. A record of another format is refused, never guessed at.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Format;

impl Serialize for Format {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u32(1)
    }
}

impl<'de> Deserialize<'de> for Format {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match u32::deserialize(deserializer)? {
            1 => Ok(Self),
            other => Err(serde::de::Error::custom(format!("it has format {other}, and this version reads format 1"))),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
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
            Some(ancestor.canonicalize().ok()?.components().chain(rest.components()).collect())
        });
        Self { root: real.unwrap_or_else(|| self.root.clone()) }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Adds to today's audit log. Days are UTC.
    pub fn audit(&self, notice: &Notice) -> io::Result<()> {
        let mut record = serde_json::Value::from_iter(notice.fields());
        record["format"] = serde_json::to_value(Format)?;
        file::append_line(&self.root.join(format!("audit/{:.10}.jsonl", Time::now().to_string())), &record)
    }

    pub fn inbox_dir(&self) -> PathBuf {
        self.root.join("inbox")
    }

    pub fn inbox(&self, session: &SessionId) -> PathBuf {
        self.inbox_dir().join(format!("{session}.json"))
    }

    pub fn inbox_stamp(&self, session: &SessionId) -> Option<FileStamp> {
        use std::os::unix::fs::MetadataExt;
        let file = std::fs::metadata(self.inbox(session)).ok()?;
        Some(FileStamp { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) })
    }

    /// Leaves the inbox ready for a new file. Some models cannot write over one that they have not read.
    pub fn empty_inbox(&self, session: &SessionId) -> io::Result<()> {
        create_dir(&self.inbox_dir())?;
        error::optional(fs_err::remove_file(self.inbox(session))).map(drop)
    }
}
