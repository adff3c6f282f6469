//! The transcript: one JSON row a line. It lags the hooks by about 100 ms, can be huge, and may not exist.

mod digest;
mod inputs;
mod lines;
mod row;

use std::fs::File;
use std::path::Path;

use ctxswitch_core::limit::Tokens;
use ctxswitch_core::seat::{ContextSize, Session};
use ctxswitch_core::{SessionId, texts};

pub use digest::digest;
pub use inputs::{Gap, Position, Prompt, PromptOrigin, TranscriptInputs, length};
pub use row::Usage;

/// How far a search for a reply goes before it gives up.
const MAX_SEARCH: u64 = 16 << 20;

/// Brings the session's reading up to date from what the transcript has gained since the last look.
pub fn measure(session: &mut Session) {
    let Some(path) = &session.transcript else { return };
    let Some(length) = std::fs::metadata(path).ok().filter(|file| file.is_file()).map(|file| file.len()) else {
        return;
    };
    if length == session.transcript_read {
        return;
    }
    let Ok(file) = File::open(path) else { return };
    let known = if session.transcript_read < length { session.transcript_read } else { 0 };
    let mut lines = lines::Backwards::new(file, length, known.max(length.saturating_sub(MAX_SEARCH)));
    session.transcript_read = length;
    while let Some(line) = lines.next() {
        if let Some(reading) = row::reading(line) {
            return session.measure(reading);
        }
    }
}

/// Passes over what the transcript holds so far. After a compaction, its readings are void.
pub fn skip_to_end(session: &mut Session) {
    let file = session.transcript.as_ref().and_then(|path| std::fs::metadata(path).ok());
    session.transcript_read = file.map_or(session.transcript_read, |file| file.len());
}

/// For a turn that began and is over, with no hook at its end: whether the user ended it with Esc. Some versions fire
/// no hook for that.
///
/// Esc before any reply leaves no row either, so a line of ours that was never answered counts too.
pub fn ends_interrupted(path: &Path) -> bool {
    let last_turn_row = || {
        let length = std::fs::metadata(path).ok().filter(|file| file.is_file())?.len();
        let mut lines = lines::Backwards::new(File::open(path).ok()?, length, length.saturating_sub(MAX_SEARCH));
        loop {
            let row = row::Row::parse(lines.next()?, &["\"user\"", "\"assistant\""]);
            if let Some(row) = row.filter(|row| matches!(row.kind, row::Kind::User | row::Kind::Assistant)) {
                return row::text_of(row.message.content).filter(|_| row.kind == row::Kind::User);
            }
        }
    };
    last_turn_row().is_some_and(|text| text.starts_with(inputs::INTERRUPTED) || texts::is_own_line(&text))
}

/// The size of the context at the session's first reply.
pub fn first_reply(path: &Path) -> Option<Tokens> {
    let mut first: Option<ContextSize> = None;
    lines::forwards(path, 0, |line, offset| {
        first = row::reading(line);
        first.is_none() && offset < MAX_SEARCH
    });
    first.map(|reading| reading.tokens)
}

/// The same for a session that is on record.
pub fn baseline(session: &Session) -> Option<Tokens> {
    first_reply(session.transcript.as_ref()?)
}

/// A session's transcript, in whichever project it is.
pub fn find(claude_dir: &Path, session: &SessionId) -> Option<std::path::PathBuf> {
    let projects = std::fs::read_dir(claude_dir.join("projects")).ok()?.flatten();
    projects.map(|project| project.path().join(format!("{session}.jsonl"))).find(|path| path.exists())
}
