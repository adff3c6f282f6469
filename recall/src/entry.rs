//! One thing that was said or printed, with who it is from.

use std::fmt;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use ctxswitch_claude::transcript::Rewound;
use ctxswitch_claude::transcript::content::{self, Said, Speaker};
use ctxswitch_rules::chain::{self, Event, SaidKind, SessionEvent};
use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::{SessionId, Time};
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{Searcher, sinks};

use crate::corpus::{Corpus, Document, Shape};
use crate::escapes;

/// No more of one output is read.
const MAX_OUTPUT: u64 = 64 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    User,
    /// Input that is not known to be the user's.
    Input,
    Agent,
    Subagent,
    Checkpoint,
    /// With the tool's name.
    Call(String),
    Output(String),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::User => "user",
            Self::Input => "input",
            Self::Agent => "agent",
            Self::Subagent => "subagent",
            Self::Checkpoint => "checkpoint",
            Self::Call(_) => "tool_call",
            Self::Output(_) => "tool_output",
        })
    }
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub id: String,
    pub session: SessionId,
    /// The session's place in its chain, from 1.
    pub number: usize,
    pub at: Option<Time>,
    pub source: Source,
    /// Whether the user has removed it with `/rewind`.
    pub is_taken_back: bool,
    pub text: String,
    pub(crate) document: usize,
    pub(crate) offset: u64,
}

fn checkpoint_text(json: &str) -> Option<String> {
    let checkpoint = Checkpoint::parse(json).ok()?;
    let notes =
        checkpoint.notes.iter().flat_map(|(name, lines)| lines.iter().map(move |line| format!("{name}: {line}\n")));
    Some(format!("task: {}\nnext_action: {}\n{}", checkpoint.task, checkpoint.next_action, String::from_iter(notes)))
}

fn modified(path: &Path) -> Option<Time> {
    Some(path.metadata().ok()?.modified().ok()?.into())
}

fn reader_at(path: &Path, offset: u64) -> Option<impl BufRead> {
    let mut file = std::fs::File::open(path).ok()?;
    file.seek(SeekFrom::Start(offset)).ok()?;
    Some(BufReader::new(file.take(MAX_OUTPUT)))
}

impl Corpus {
    /// A search, or a read of a handoff, only echoes other entries.
    fn is_echo(&self, input: &str) -> bool {
        input.contains(&*self.handoffs.to_string_lossy())
            || input.strip_prefix("command: ").is_some_and(|rest| {
                let line = rest.split("\ndescription: ").next().unwrap_or(rest);
                ctxswitch_claude::tool::own_subcommand(line.split(" | ").next().unwrap_or(line)).as_deref()
                    == Some("recall")
            })
    }

    fn attributed(&self, path: &Path, offset: u64, said: Said) -> Option<(Source, Option<Time>, String)> {
        let source = match said.speaker {
            Speaker::User => Source::User,
            Speaker::Machine => Source::Input,
            Speaker::Agent => Source::Agent,
            Speaker::Subagent => Source::Subagent,
            Speaker::Call(_) if self.is_echo(&said.text) => return None,
            Speaker::Call(name) => {
                let is_to_inbox = || ["/inbox/", r"\inbox\"].iter().any(|folder| said.text.contains(folder));
                let written = said.text.split_once("content: ").filter(|_| name == "Write" && is_to_inbox());
                let json = written.map(|(_, json)| json.rsplit_once("\nfile_path: ").map_or(json, |(json, _)| json));
                return Some(
                    json.and_then(checkpoint_text)
                        .map_or((Source::Call(name), said.at, said.text), |text| (Source::Checkpoint, said.at, text)),
                );
            }
            Speaker::Result(id) => match content::call_of(path, offset, &id) {
                Some((_, input)) if self.is_echo(&input) => return None,
                call => Source::Output(call.map(|(name, _)| name).unwrap_or_default()),
            },
        };
        Some((source, said.at, said.text))
    }

    /// The entries of the line that begins at `offset`, of those whose text `is_wanted`.
    pub(crate) fn entries_at(&self, index: usize, offset: u64, is_wanted: impl Fn(&str) -> bool) -> Vec<Entry> {
        let document = &self.documents[index];
        let Document { path, session, number, shape } = document;
        let whole = || {
            let mut bytes = Vec::new();
            reader_at(path, 0)?.read_to_end(&mut bytes).ok()?;
            Some(String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into()))
        };
        let archived = || {
            let line = reader_at(path, offset)?.split(b'\n').next()?.ok()?;
            let Event::Session(of, SessionEvent::UserSaid(said)) =
                serde_json::from_slice::<chain::Entry>(&line).ok()?.event
            else {
                return None;
            };
            let source = if matches!(said.kind, SaidKind::Note | SaidKind::Reply | SaidKind::Answer) {
                Source::User
            } else {
                Source::Input
            };
            (of == *session).then_some((source, Some(said.at), said.text))
        };
        let parts =
            match shape {
                Shape::Transcript => Vec::from_iter(content::said_at(path, offset).into_iter().map(|said| {
                    is_wanted(&escapes::strip(&said.text)).then(|| self.attributed(path, offset, said))?
                })),
                Shape::Prompts => vec![archived()],
                Shape::Output(_) => {
                    let shown =
                        |text: String| if document.is_json() { escapes::strip_from_json(&text).into() } else { text };
                    vec![whole().map(|text| (Source::Output(String::new()), modified(path), shown(text)))]
                }
                Shape::Checkpoint => {
                    vec![whole().and_then(|json| Some((Source::Checkpoint, modified(path), checkpoint_text(&json)?)))]
                }
            };
        let entry = |(part, found): (usize, Option<(Source, Option<Time>, String)>)| {
            let ((source, at, text), id) = (found?, format!("{}-{offset:x}-{part}", document.key()));
            Some(Entry {
                id,
                session: session.clone(),
                number: *number,
                at,
                source,
                is_taken_back: false,
                text: escapes::strip_owned(text),
                document: index,
                offset,
            })
        };
        parts.into_iter().enumerate().filter_map(entry).collect()
    }

    /// Finds out what needs a pass through a whole transcript, and so is done only for the entries that are shown.
    pub(crate) fn complete<'a>(&self, entries: impl IntoIterator<Item = &'a mut Entry>) {
        let mut rewound = std::collections::HashMap::new();
        for entry in entries {
            let Document { path, shape, .. } = &self.documents[entry.document];
            if let Shape::Output(transcript) = shape {
                entry.source = Source::Output(tool_of_output(transcript, path).unwrap_or_default());
            } else if *shape == Shape::Transcript && matches!(entry.source, Source::User | Source::Agent) {
                entry.is_taken_back =
                    rewound.entry(entry.document).or_insert_with(|| Rewound::find(path, 0)).holds(entry.offset);
            }
        }
    }

    pub fn entry(&self, id: &str) -> Result<Entry> {
        let find = || {
            let (key, rest) = id.split_once('-')?;
            let offset = u64::from_str_radix(rest.split_once('-')?.0, 16).ok()?;
            let index = self.documents.iter().position(|document| document.key() == key)?;
            // Within a line, a tool's text could pass for a row.
            let begins_line =
                offset == 0 || reader_at(&self.documents[index].path, offset - 1)?.fill_buf().ok()?.starts_with(b"\n");
            self.entries_at(index, offset, |_| begins_line).into_iter().find(|entry| begins_line && entry.id == id)
        };
        let mut entry = find()
            .ok_or_else(|| Error::refused(format!("there is no entry {id:?} here"), "Search again, and copy an id."))?;
        self.complete([&mut entry]);
        Ok(entry)
    }
}

/// The first answer that `look` gives for a line that holds `text`.
fn find_in<T>(path: &Path, text: &str, look: impl Fn(&[u8]) -> Option<T>) -> Option<T> {
    let mut found = None;
    let sink = sinks::Bytes(|_, line| {
        found = look(line);
        Ok(found.is_none())
    });
    Searcher::new().search_path(RegexMatcherBuilder::new().fixed_strings(true).build(text).ok()?, path, sink).ok()?;
    found
}

/// The result that stands for a saved output names its file.
fn tool_of_output(transcript: &Path, output: &Path) -> Option<String> {
    let id = find_in(transcript, output.file_name()?.to_str()?, content::result_id)?;
    find_in(transcript, &id, |line| content::call_in(line, &id)).map(|(name, _)| name)
}
