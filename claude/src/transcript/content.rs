//! What a row says, and who says it.

use std::fs::File;
use std::path::{Path, PathBuf};

use base64::Engine;
use ctxswitch_rules::drive::Opening;
use ctxswitch_rules::{Time, texts};
use serde::Deserialize;
use serde_json::Value;

use super::row::{Block, Kind, Row, text_of};
use super::{inputs, lines};
use crate::{lossy, prompt};

/// How far before its result a call is looked for.
const CALL_SEARCH: u64 = 16 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Speaker {
    User,
    /// A prompt that is not marked as the user's: a notification, a schedule, or another session's message.
    Machine,
    Agent,
    /// A subagent's own words, or its report.
    Subagent,
    /// The agent calls the tool of this name.
    Call(String),
    /// The result of the call with this id.
    Result(String),
}

pub struct Said {
    pub speaker: Speaker,
    pub at: Option<Time>,
    pub text: String,
}

/// A tool's input as plain lines, so that no word hides behind an escape.
fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join("\n"),
        Value::Object(fields) => {
            Vec::from_iter(fields.iter().map(|(name, value)| format!("{name}: {}", plain(value)))).join("\n")
        }
        other => other.to_string(),
    }
}

fn of_block(block: Block<'_>, row: &Row<'_>) -> Option<(Speaker, String)> {
    Some(match block.kind {
        "text" if row.kind == Kind::Assistant => {
            (if row.is_sidechain { Speaker::Subagent } else { Speaker::Agent }, block.text.0)
        }
        "tool_use" => (Speaker::Call(block.name), plain(&lossy::object(block.input?.get()).ok()?.into())),
        "tool_result" => (Speaker::Result(block.id.into()), text_of(block.content)?),
        _ => return None,
    })
}

fn of_prompt(row: &Row<'_>) -> Option<(Speaker, String)> {
    let is_prompt =
        (row.kind == Kind::User && !row.is_meta && !row.is_compact_summary) || row.attachment.kind == "queued_command";
    let text = text_of(row.message.content.or(row.attachment.prompt))
        .filter(|text| is_prompt && !texts::is_own_line(prompt::unwrapped(text)))?;
    let sender = row.origin.as_ref().or(row.attachment.origin.as_ref()).map(|origin| origin.kind());
    let speaker = match sender {
        _ if row.is_sidechain => Speaker::Agent,
        _ if text.starts_with("<task-notification") && text.contains("<result>") => Speaker::Subagent,
        _ if text.starts_with("<bash-std") || text.starts_with("<local-command-") => Speaker::Machine,
        Some("human") => Speaker::User,
        None if row.prompt_source == Some("sdk") && !prompt::looks_machine_made(&text) => Speaker::User,
        _ => Speaker::Machine,
    };
    Some((speaker, inputs::as_typed(&text).unwrap_or(text)))
}

/// All that the row which begins at `offset` says.
pub fn said_at(path: &Path, offset: u64) -> Vec<Said> {
    let line = lines::at(path, offset).unwrap_or_default();
    let Some(row) = Row::parse_any(&line, &["\"user\"", "\"assistant\"", "\"queued_command\""]) else {
        return Vec::new();
    };
    let whole_reply =
        lossy::text(row.message.content).filter(|_| row.kind == Kind::Assistant).map(|text| (Speaker::Agent, text));
    let parts =
        row.blocks().into_iter().filter_map(|block| of_block(block, &row)).chain(whole_reply).chain(of_prompt(&row));
    parts.map(|(speaker, text)| Said { speaker, at: row.at(), text }).collect()
}

/// Whether a row can be a prompt of the user's, without parsing it.
pub fn may_be_users(line: &[u8]) -> bool {
    memchr::memmem::find(line, b"\"human\"").is_some()
}

/// The tool's name and input, for a result that lies at `offset`.
pub fn call_of(path: &Path, offset: u64, id: &str) -> Option<(String, String)> {
    let mut earlier = lines::Backwards::new(File::open(path).ok()?, offset, offset.saturating_sub(CALL_SEARCH));
    loop {
        if let Some(call) = call_in(earlier.next()?, id) {
            return Some(call);
        }
    }
}

/// The tool and the input of the call with this id, if this row makes it.
pub fn call_in(line: &[u8], id: &str) -> Option<(String, String)> {
    let row = Row::parse_any(line, &[id])?;
    let call = row.blocks().into_iter().find(|block| block.kind == "tool_use" && block.id == id)?;
    Some((call.name.clone(), of_block(call, &row)?.1))
}

/// The call that this row answers.
pub fn result_id(line: &[u8]) -> Option<String> {
    Row::parse_any(line, &["\"tool_result\""])?
        .blocks()
        .iter()
        .find(|block| block.kind == "tool_result")
        .map(|block| block.id.into())
}

/// The files beside a transcript: those of its subagents, and the outputs that were too long for it.
pub fn side_files(transcript: &Path) -> Vec<PathBuf> {
    let folder = glob::Pattern::escape(&transcript.with_extension("").to_string_lossy());
    let patterns = ["subagents/**/*.jsonl", "tool-results/*.txt", "tool-results/*.json"];
    let found =
        patterns.into_iter().filter_map(|pattern| glob::glob(&format!("{folder}/{pattern}")).ok()).flatten().flatten();
    found.filter(|path| path.is_file()).collect()
}

pub struct Image {
    pub extension: &'static str,
    pub bytes: Vec<u8>,
}

/// The images of the prompt whose row begins at `offset`.
pub fn images_at(path: &Path, offset: u64) -> Vec<Image> {
    #[derive(Deserialize)]
    struct Source<'a> {
        media_type: &'a str,
        data: &'a str,
    }
    let decode = |block: Block<'_>| {
        let Source { media_type, data } = lossy::field(block.source)?;
        let extension = ["png", "jpeg", "gif", "webp"]
            .into_iter()
            .find(|known| media_type.strip_prefix("image/") == Some(known))?;
        Some(Image { extension, bytes: base64::engine::general_purpose::STANDARD.decode(data).ok()? })
    };
    let line = lines::at(path, offset).unwrap_or_default();
    Row::parse(&line, &["\"image\""]).iter().flat_map(Row::blocks).filter_map(decode).collect()
}

/// How a session began. `None` until the transcript shows it.
pub fn opening(path: &Path) -> Option<Opening> {
    let mut found = None;
    lines::forwards(path, 0, |line, _| {
        found = Row::parse(line, &["\"user\""]).filter(|row| row.kind == Kind::User).map(|row| {
            let remark = lossy::text(row.plan_feedback).filter(|remark| !remark.trim().is_empty());
            lossy::text(row.plan_content).map_or(Opening::Other, |plan| Opening::Plan { plan, remark })
        });
        found.is_none()
    });
    found
}
