//! The prompt archive: what the user said in each session, word for word.

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use ctxswitch_rules::error::optional;
use ctxswitch_rules::format::Format;
use ctxswitch_rules::seat::TurnId;
use ctxswitch_rules::{SessionId, Time};
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};

use crate::record;
use crate::root::Store;

const MAX_BYTES: u64 = 512 * 1024;
/// Kept free for the marks, which carry no text.
const RESERVE: u64 = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    Prompt,
    /// Given with `/handoff`, which only the user can type.
    Note,
    /// To a question of the agent's.
    Answer,
    /// One that the user approved.
    Plan,
    /// A mark: the agent declared the work before it done.
    Done,
    /// A mark: something did not fit.
    Full,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    format: Format,
    pub at: Time,
    pub kind: EntryKind,
    pub text: String,
    /// The turn during which it was typed, if it is such a prompt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub during: Option<TurnId>,
}

impl Entry {
    pub fn parse(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(line).ok()
    }
}

pub struct Archive(PathBuf);

impl Store {
    /// For text that a hook has no room for. The agent may read it unasked.
    pub fn readable(&self, session: &SessionId, what: &str) -> PathBuf {
        self.requests_dir().join(format!("{session}.{what}.md"))
    }

    pub fn archive(&self, session: &SessionId) -> Archive {
        Archive(self.root.join(format!("prompts/{session}.jsonl")))
    }
}

impl Archive {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn add(&self, kind: EntryKind, text: &str, at: Time) -> io::Result<()> {
        self.add_during(None, kind, text, at)
    }

    pub fn add_during(&self, during: Option<TurnId>, kind: EntryKind, text: &str, at: Time) -> io::Result<()> {
        let entry = Entry { format: Format, at, kind, text: text.into(), during };
        let used = optional(fs_err::metadata(&self.0))?.map_or(0, |file| file.len());
        let room = if text.is_empty() { MAX_BYTES } else { MAX_BYTES - RESERVE };
        if used + (serde_json::to_vec(&entry)?.len() as u64) < room {
            record::append_line(&self.0, &entry)
        } else if text.is_empty() || self.entries()?.iter().any(|entry| entry.kind == EntryKind::Full) {
            Ok(())
        } else {
            self.add(EntryKind::Full, "", at)
        }
    }

    /// Takes the text out of the entries at the places that `choose` gives. They stay, to be paired with the transcript's rows.
    pub fn blank(&self, choose: impl FnOnce(&[Entry]) -> Vec<usize>) -> io::Result<()> {
        let mut entries = self.entries()?;
        let chosen = Vec::from_iter(choose(&entries).into_iter().filter(|index| !entries[*index].text.is_empty()));
        if chosen.is_empty() {
            return Ok(());
        }
        chosen.into_iter().for_each(|index| entries[index].text.clear());
        let lines = entries.iter().map(|entry| Ok(serde_json::to_string(entry)? + "\n"));
        file::write_atomic(&self.0, lines.collect::<io::Result<String>>()?.as_bytes())
    }

    pub fn oldest_first(&self) -> impl Iterator<Item = Entry> + use<> {
        let lines = std::fs::File::open(&self.0)
            .into_iter()
            .flat_map(|file| io::BufReader::new(file).split(b'\n').map_while(Result::ok));
        lines.filter_map(|line| Entry::parse(&line))
    }

    /// Oldest first. A torn line is passed over.
    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        let bytes = optional(fs_err::read(&self.0))?.unwrap_or_default();
        Ok(bytes.split(|byte| *byte == b'\n').filter_map(Entry::parse).collect())
    }
}
