//! What a session spends, from its transcripts as they grow.

use std::path::{Path, PathBuf};

use ctxswitch_rules::seat::{MeteredFile, Session, Spending};

use super::lines;
use super::row::Row;
use crate::price::FALLBACK;

/// A session's transcript, and those of its subagents.
pub(super) fn with_subagents(transcript: &Path) -> Vec<PathBuf> {
    let folder = glob::Pattern::escape(&transcript.with_extension("").to_string_lossy());
    let subagents = glob::glob(&format!("{folder}/subagents/**/*.jsonl")).into_iter().flatten().flatten();
    [transcript.to_owned()].into_iter().chain(subagents).collect()
}

/// A transcript can repeat its own rows, with their old times. So can a clock that is set back make a new row look old.
fn has_come_before(path: &Path, id: &str, offset: u64) -> bool {
    let (mut is_found, quoted) = (false, format!("\"{id}\""));
    lines::forwards(path, 0, |line, end| {
        is_found = end <= offset && memchr::memmem::find(line, quoted.as_bytes()).is_some();
        !is_found && end < offset
    });
    is_found
}

/// The session's spending, with what has been added since. A model of unknown price is priced as Claude Code does it.
pub fn spending(session: &Session) -> Spending {
    let mut spending = session.spending.clone();
    for path in session.transcript.iter().flat_map(|path| with_subagents(path)) {
        let is_known = spending.files.iter().any(|file| file.path == path);
        spending.files.extend((!is_known).then(|| MeteredFile { path, ..MeteredFile::default() }));
    }
    for MeteredFile { path, offset, last } in &mut spending.files {
        *offset = lines::forwards(path, *offset, |line, end| {
            let Some(row) = Row::parse_any(line, &["\"assistant\""]).filter(Row::is_from_model) else { return true };
            let Some(usage) = &row.message.usage else { return true };
            let usd =
                row.message.model.and_then(|model| usage.usd(model)).unwrap_or_else(|| FALLBACK.usd(&usage.billed()));
            let (id, at) = (row.message.id.unwrap_or_default(), row.at().unwrap_or_default());
            let counted = match last {
                Some((known, counted, _)) if known == id && !id.is_empty() => *counted,
                Some((.., latest)) if at < *latest && has_come_before(path, id, end - line.len() as u64) => {
                    return true;
                }
                _ => 0.0,
            };
            spending.usd += (usd - counted).max(0.0);
            *last = Some((id.into(), usd.max(counted), at));
            true
        });
    }
    spending
}
