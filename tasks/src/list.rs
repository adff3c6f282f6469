//! The checkboxes of a Markdown file, as people write them.

use std::collections::HashMap;
use std::fmt;

use ctxswitch_core::hash::Sha256;
use ctxswitch_core::text::BOM;
use serde::{Deserialize, Serialize};

use crate::markdown::{Document, Role};

/// The id that the list gives, such as `T034`, or else one made from the text, so that it survives reordering.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskName(String);

impl TaskName {
    fn of_text(text: &str) -> Self {
        Self(format!("t-{}", &Sha256::of(Vec::from_iter(text.split_whitespace()).join(" ")).short()[..6]))
    }

    pub fn is(&self, given: &str) -> bool {
        self.0.eq_ignore_ascii_case(given.trim())
    }
}

impl fmt::Display for TaskName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Task {
    pub id: TaskName,
    /// All of its first paragraph. It starts with its mark, if that is one such as `[!]` that has no meaning to us.
    pub text: String,
    pub line: usize,
    /// It is ticked or dropped, or is part of a task that was dropped.
    pub done: bool,
    /// It has subtasks that are not done, and they are handed out first.
    pub has_open_parts: bool,
}

impl Task {
    /// Whether this is the task that had the id `name` before a remark, such as `(in progress)`, was added to it.
    pub(crate) fn was(&self, name: &TaskName) -> bool {
        let text = checkbox(&format!("- {}", self.text)).map_or(self.text.clone(), |found| found.text.into());
        let remarks = text.match_indices(|c: char| !c.is_alphanumeric() && !c.is_whitespace());
        remarks.take(64).any(|(start, _)| TaskName::of_text(&text[..start]) == *name)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Open,
    Done,
    Dropped,
    /// One of the user's own, such as `[!]`. It counts as open.
    Other(char),
}

struct Checkbox<'a> {
    mark: Mark,
    text: &'a str,
}

/// Takes more than GitHub does: any bullet or none, and any one character as the mark.
fn checkbox(line: &str) -> Option<Checkbox<'_>> {
    let numbered = line.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(['.', ')']);
    let item = line.strip_prefix(['-', '*', '+', '•', '–']).or(numbered);
    let (mark, text) = item.unwrap_or(line).trim_start().strip_prefix('[')?.split_once(']')?;
    // An emoji can be followed by a character that only picks its style.
    let mark = match mark.trim().trim_end_matches('\u{fe0f}') {
        "" | "/" | "~" => Mark::Open,
        "x" | "X" | "✓" | "✔" | "✅" | "☑" => Mark::Done,
        "-" => Mark::Dropped,
        // A digit, or anything outside a list, is more likely a footnote.
        other => Mark::Other(other.parse().ok().filter(|c: &char| item.is_some() && !c.is_ascii_digit())?),
    };
    let is_link = text.starts_with('(');
    (!is_link && !text.trim().is_empty()).then_some(Checkbox { mark, text: text.trim() })
}

/// Whether all but an id and a closing remark is struck through. New words in place of the old leave a task open.
fn is_struck_out(text: &str) -> bool {
    let Some((before, (_, after))) = text.split_once("~~").and_then(|(a, b)| Some((a, b.rsplit_once("~~")?))) else {
        return false;
    };
    let has_words = |text: &str| text.contains(char::is_alphanumeric);
    let is_remark = ["(", "[", "- ", "– ", "—"].iter().any(|opening| after.trim_start().starts_with(opening));
    !has_words(&before.replacen(given_id(before).unwrap_or_default(), "", 1)) && (is_remark || !has_words(after))
}

/// Capitals then digits, or `#` then digits, at the start of the text and however it is decorated.
fn given_id(text: &str) -> Option<&str> {
    let word = text.split_whitespace().next()?.trim_matches(|c| "*_`~[]():.,".contains(c));
    let prefix = word.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let letters = prefix.strip_suffix('-').unwrap_or(prefix);
    let is_prefix =
        letters == "#" || ((1..=10).contains(&letters.len()) && letters.bytes().all(|b| b.is_ascii_uppercase()));
    (is_prefix && prefix.len() < word.len()).then_some(word)
}

fn normalized(text: &str) -> String {
    text.trim_start_matches(BOM).replace("\r\n", "\n").replace('\r', "\n")
}

/// What in the file may hide a task from its reader.
pub fn warnings(text: &str) -> Vec<String> {
    Document::parse(&normalized(text)).warnings
}

struct Parent {
    indent: usize,
    index: usize,
    is_dropped: bool,
}

pub fn parse(text: &str) -> Vec<Task> {
    let mut tasks: Vec<Task> = Vec::new();
    let mut parents: Vec<Parent> = Vec::new();
    let mut repeats = HashMap::new();
    let source = normalized(text);
    let mut lines = Document::parse(&source).lines;
    lines.retain(|line| line.role != Role::Hidden);
    // A checkbox starts a task even where CommonMark sees no list item, as after `•` or too deep an indentation.
    for block in lines.chunk_by(|_, next| next.role == Role::Continues && checkbox(next.text).is_none()) {
        let [first, rest @ ..] = block else { continue };
        // One stray space is no nesting.
        parents.retain(|parent| parent.indent + 1 < first.indent);
        let Some(Checkbox { mark, text }) = checkbox(first.text) else { continue };
        let whole = rest.iter().fold(text.to_owned(), |whole, line| whole + " " + line.text);
        let is_dropped = mark == Mark::Dropped
            || is_struck_out(text)
            || is_struck_out(&whole)
            || parents.last().is_some_and(|parent| parent.is_dropped);
        let done = is_dropped || mark == Mark::Done;
        parents.iter().for_each(|parent| tasks[parent.index].has_open_parts |= !done);
        parents.push(Parent { indent: first.indent, index: tasks.len(), is_dropped });
        // Only the first line counts, so that a note beneath a task does not rename it.
        let id = given_id(text).map_or_else(|| TaskName::of_text(text).0, String::from);
        let seen = repeats.entry(id.clone()).and_modify(|count| *count += 1).or_insert(1);
        let id = TaskName(if *seen > 1 { format!("{id}~{seen}") } else { id });
        let text = if let Mark::Other(mark) = mark { format!("[{mark}] {whole}") } else { whole };
        tasks.push(Task { id, text, line: first.number, done, has_open_parts: false });
    }
    tasks
}
