//! What `status` and the report need beyond the records of seats, chains and requests.

use std::io;
use std::path::PathBuf;

use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::format::Format;
use ctxswitch_rules::journal::{Happening, JournalEntry};
use ctxswitch_rules::{SessionId, Time};
use serde::{Deserialize, Serialize};

use crate::record;
use crate::root::Store;

/// It is kept only with `keep_prompts`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LastSaid {
    format: Format,
    /// The reply that ended the latest turn.
    pub words: Option<String>,
    /// What the latest dialog asked.
    pub dialog: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Look {
    format: Format,
    at: Time,
}

impl Store {
    pub(crate) fn journal_path(&self, chain: &ChainId) -> PathBuf {
        self.root.join(format!("journals/{chain}.jsonl"))
    }

    pub fn add_to_journal(&self, chain: &ChainId, happening: Happening) -> io::Result<()> {
        record::append_line(&self.journal_path(chain), &JournalEntry { at: Time::now(), happening })
    }

    /// Oldest first. A line that is torn, or from a later release, is passed over.
    pub fn journal(&self, chain: &ChainId) -> Vec<JournalEntry> {
        let bytes = std::fs::read(self.journal_path(chain)).unwrap_or_default();
        bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    fn last_said_path(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("said/{session}.json"))
    }

    pub fn last_said(&self, session: &SessionId) -> LastSaid {
        record::read_record(&self.last_said_path(session)).ok().flatten().unwrap_or_default()
    }

    pub fn change_last_said(&self, session: &SessionId, change: impl FnOnce(&mut LastSaid)) -> io::Result<()> {
        let mut said = self.last_said(session);
        change(&mut said);
        record::write_unsynced(&self.last_said_path(session), &said)
    }

    /// When the user last ran `status`.
    pub fn last_look(&self) -> Option<Time> {
        Some(record::read_record::<Look>(&self.root.join("looked.json")).ok()??.at)
    }

    pub fn note_look(&self, at: Time) -> io::Result<()> {
        record::write_unsynced(&self.root.join("looked.json"), &Look { format: Format, at })
    }
}
