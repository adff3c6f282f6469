//! The end of a conversation, as text that a model or a person can read.

use std::collections::VecDeque;
use std::io;
use std::path::Path;

use ctxswitch_rules::text::{self, clip, sanitize_line};
use serde::Deserialize;

use super::inputs;
use super::lines::Backwards;
use super::rewind::Rewound;
use super::row::{Block, Kind, Row, text_of};
use crate::lossy::{self, Text};

const MAX_ROWS: usize = 500;
/// About 8,000 tokens.
const MAX_BYTES: usize = 32_000;
const MAX_ENTRY: usize = 3000;
/// However little conversation it holds, no more of the file is read than this.
const MAX_SEARCH: u64 = 24 << 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Input {
    command: Option<Text>,
    file_path: Option<Text>,
    pattern: Option<Text>,
    url: Option<Text>,
    description: Option<Text>,
}

/// Later lines are indented, so no text can pass for another speaker's.
fn entry(label: &str, said: &str) -> String {
    let indented = text::prefixed("  ", &clip(said.trim(), MAX_ENTRY));
    format!("{label}: {}\n", indented.trim())
}

fn block(block: Block<'_>) -> Option<String> {
    match block.kind {
        "text" => Some(entry("Assistant", &block.text.0)),
        "tool_use" => {
            let input: Input = lossy::field(block.input).unwrap_or_default();
            let subject = input.command.or(input.file_path).or(input.pattern).or(input.url).or(input.description);
            Some(sanitize_line(&format!("Tool: {} {}", block.name, clip(&subject.unwrap_or_default().0, 160))) + "\n")
        }
        _ => None,
    }
}

fn prompt(sender: Option<&str>, said: &str) -> Option<String> {
    Some(match sender {
        _ if said.starts_with("<command-name>/clear<") => "--- the session was cleared ---\n".into(),
        _ if said.starts_with("<local-command-") => return None,
        _ if said.starts_with("Stop hook feedback") => entry("Hook", said),
        // These rows are marked as the user's or as nobody's, and are not the user's words.
        _ if said.starts_with("<bash-std") => entry("Output of the user's shell command", said),
        _ if said.starts_with("<bash-input>") => entry("Shell command that the user ran", said),
        _ if said.starts_with(inputs::INTERRUPTED) => "--- the user interrupted the turn ---\n".into(),
        None if crate::prompt::looks_machine_made(said) => entry("Input (not the user's)", said),
        None | Some("human") if !said.starts_with("[ctxswitch") => {
            entry("User", &inputs::as_typed(said).unwrap_or(said.into()))
        }
        other => entry(
            &format!("Input ({})", sanitize_line(other.filter(|kind| *kind != "human").unwrap_or("ctxswitch"))),
            said,
        ),
    })
}

/// `None` for a row that is not conversation.
fn render(line: &[u8]) -> Option<String> {
    let row =
        Row::parse(line, &["\"user\"", "\"assistant\"", "\"compact_boundary\"", "\"queued_command\"", "\"hook_"])?;
    match (row.kind, row.attachment.kind) {
        (Kind::Assistant, _) => match lossy::field::<Vec<Block<'_>>>(row.message.content) {
            Some(blocks) => blocks.into_iter().filter_map(block).reduce(|all, one| all + &one),
            None => Some(entry("Assistant", &lossy::text(row.message.content)?)),
        },
        (Kind::User, _) if row.is_compact_summary => Some(entry("Summary", &text_of(row.message.content)?)),
        (Kind::User, _) => {
            let said =
                text_of(row.message.content).filter(|said| !row.is_meta || said.starts_with("Stop hook feedback"))?;
            prompt(row.origin.map(|origin| origin.kind()), &said)
        }
        (Kind::Attachment, "queued_command") => {
            prompt(row.attachment.origin.map(|origin| origin.kind()), &text_of(row.attachment.prompt)?)
        }
        (Kind::Attachment, "hook_additional_context") => {
            let texts: Vec<Text> = lossy::field(row.attachment.content)?;
            texts.iter().map(|said| entry("Hook", &clip(&said.0, 400))).reduce(|all, one| all + &one)
        }
        (Kind::Attachment, "hook_blocking_error") => {
            Some(entry("Hook", &clip(row.attachment.blocking_error?.get(), 400)))
        }
        (Kind::System, _) if row.subtype == Some("compact_boundary") => {
            Some("--- the conversation was compacted ---\n".into())
        }
        _ => None,
    }
}

pub fn digest(path: &Path) -> io::Result<String> {
    digest_after(path, 0)
}

/// The digest of what the file has gained since it had this length.
pub fn digest_after(path: &Path, length: u64) -> io::Result<String> {
    let found = fs_err::metadata(path)?;
    if !found.is_file() {
        return Err(io::Error::other(format!("{} is not a regular file", path.display())));
    }
    let floor = found.len().saturating_sub(MAX_SEARCH).max(length);
    let (mut lines, rewound) =
        (Backwards::new(fs_err::File::open(path)?.into(), found.len(), floor), Rewound::find(path, floor));
    let mut entries = VecDeque::new();
    while entries.len() < MAX_ROWS
        && let Some(line) = lines.next()
    {
        render(line)
            .filter(|_| !rewound.holds(lines.offset() + 1))
            .into_iter()
            .for_each(|entry| entries.push_front(entry));
    }
    let whole: String = entries.into_iter().collect();
    if whole.len() <= MAX_BYTES {
        return Ok(whole);
    }
    let head = text::head(&whole, MAX_BYTES / 4);
    let tail = &whole[text::head(&whole, whole.len() - (MAX_BYTES / 4 * 3 - 60)).len()..];
    let (head, tail) =
        (head.rsplit_once('\n').map_or(head, |cut| cut.0), tail.split_once('\n').map_or(tail, |cut| cut.1));
    Ok(format!("{head}\n--- the middle is left out ---\n{tail}"))
}
