//! The checkboxes of a Markdown file, as people write them.

use std::collections::HashMap;
use std::fmt;

use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::text::BOM;
use serde::{Deserialize, Serialize};

use crate::checkbox::{Checkbox, Mark, after_bullets, checkbox, given_id, is_struck_out};
use crate::heading::{self, Exclusion};
use crate::markdown::{Document, Line, Role};

pub(crate) const MAX_BYTES: usize = 4 << 20;

/// The id that the list gives, such as `T034`, or else one made from the text, so that it survives reordering.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskName(String);

impl TaskName {
    fn of_text(text: &str) -> Self {
        Self(format!("t-{}", &Sha256::of(Vec::from_iter(text.split_whitespace()).join(" ")).short()[..6]))
    }

    /// An id that a script gives, and that the list need not have.
    pub(crate) fn given(id: &str) -> Self {
        Self(id.trim().into())
    }

    /// Without the number that tells it from others of the same text.
    pub(crate) fn unnumbered(&self) -> Self {
        Self(self.0.split('~').next().unwrap_or_default().into())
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
    /// With all that is written beneath it, except subtasks. It starts with its mark, if that is one such as `[!]` that has no meaning to us.
    pub text: String,
    pub line: usize,
    /// It is ticked or dropped, or is part of a task that was dropped.
    pub done: bool,
    /// It has subtasks that are not done, and they are handed out first.
    pub has_open_parts: bool,
    /// The heading, such as "Someday", that keeps it from being handed out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_out: Option<String>,
    #[serde(skip)]
    pub(crate) outline: Outline,
}

/// Where a task stands in its file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Outline {
    /// Its first line, after the box.
    pub title: String,
    /// The line before which all that is written beneath it ends.
    pub end: usize,
    /// By its place among the tasks.
    pub parent: Option<usize>,
    /// The outermost first.
    pub headings: Vec<Heading>,
    pub exclusion: Option<Exclusion>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Heading {
    level: u8,
    pub line: usize,
    pub text: String,
}

impl Task {
    /// Whether it is work that the user wants done now.
    pub fn is_open(&self) -> bool {
        !self.done && self.left_out.is_none()
    }

    /// Whether this is `other` in another copy of the list. An id alone is no proof, since a new list uses it again.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.was(&other.id)
            || (self.id == other.id && (self.text.starts_with(&other.text) || other.text.starts_with(&self.text)))
    }

    /// Whether this is the task that had the id `name` before it was wrapped anew, or gained a remark or emphasis.
    pub(crate) fn was(&self, name: &TaskName) -> bool {
        let words = Vec::from_iter(self.text.split_whitespace().take(64));
        let runs = (0..words.len().min(6)).flat_map(|start| (start..words.len()).map(move |end| start..=end));
        runs.map(|run| words[run].join(" ")).any(|text| {
            let plain = text.trim_matches(['*', '_', '`']);
            [&text, plain, plain.trim_end_matches([':', ',', ';', '.'])]
                .iter()
                .any(|text| TaskName::of_text(text) == *name)
        })
    }
}

pub(crate) fn normalized(text: &str) -> String {
    text.trim_start_matches(BOM).replace("\r\n", "\n").replace('\r', "\n")
}

/// What in the file may hide a task from its reader.
pub fn warnings(text: &str) -> Vec<String> {
    Document::parse(&normalized(text)).warnings
}

/// An item that later lines can be nested in.
struct Parent {
    indent: usize,
    /// `None` for an item that is no task.
    index: Option<usize>,
    /// A bullet that is no task, and in none, serves as a heading.
    label: Option<Heading>,
    is_dropped: bool,
}

/// A checkbox starts a task even where CommonMark sees no list item, as after `•` or too deep an indentation. A bare
/// `[]` in the middle of a sentence does not.
fn continues(line: &Line<'_>) -> bool {
    let is_code = line.indent > 0 && line.text.starts_with("[]");
    line.role == Role::Continues && checkbox(line.text).is_none_or(|found| is_code && !found.is_item)
}

pub fn parse(text: &str) -> Vec<Task> {
    numbered(parse_unnumbered(text))
}

/// Tasks with the same id are told apart by their order.
pub(crate) fn numbered(mut tasks: Vec<Task>) -> Vec<Task> {
    let mut repeats = HashMap::new();
    for task in &mut tasks {
        let seen = repeats.entry(task.id.0.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *seen > 1 {
            task.id.0 = format!("{}~{seen}", task.id);
        }
    }
    tasks
}

pub(crate) fn parse_unnumbered(text: &str) -> Vec<Task> {
    let mut tasks: Vec<Task> = Vec::new();
    let mut parents: Vec<Parent> = Vec::new();
    let mut headings: Vec<Heading> = Vec::new();
    let source = normalized(text);
    let mut lines = Document::parse(&source).lines;
    lines.retain(|line| line.role != Role::Hidden);
    let blocks = Vec::from_iter(lines.chunk_by(|_, next| continues(next)));
    for (place, block) in blocks.iter().enumerate() {
        let [first, rest @ ..] = block else { continue };
        // One stray space is no nesting.
        let closed = parents.extract_if(.., |parent| parent.indent + 1 >= first.indent);
        closed.filter_map(|parent| parent.index).for_each(|index| tasks[index].outline.end = first.number);
        let is_label = parents.is_empty() && heading::is_label(first.text);
        let level = first.heading.filter(|_| parents.is_empty()).or(is_label.then_some(u8::MAX));
        headings.retain(|outer| level.is_none_or(|level| outer.level < level));
        if let Some(level) = level.filter(|_| checkbox(first.text).is_none()) {
            let text = first.text.trim_matches(['#', '*', '_', ':', ' ']).into();
            headings.push(Heading { level, line: first.number, text });
        }
        let is_in_dropped = parents.last().is_some_and(|parent| parent.is_dropped);
        let joined = |start: &str| rest.iter().fold(start.to_owned(), |whole, line| whole + " " + line.text);
        let Some(Checkbox { mark, text, .. }) = checkbox(first.text) else {
            // What is written beneath a task can be a condition of it.
            if let Some(index) = parents.iter().rev().find_map(|parent| parent.index) {
                tasks[index].text += &format!(" {}", joined(first.text));
            }
            let is_dropped = is_in_dropped || is_struck_out(&joined(after_bullets(first.text)));
            let is_bullet = first.text.starts_with(['-', '+', '•']) || first.text.starts_with("* ");
            let text = after_bullets(first.text).trim_matches(['*', '_', ':', ' ']).into();
            let is_label = is_bullet && parents.iter().all(|parent| parent.index.is_none());
            let label = is_label.then_some(Heading { level: u8::MAX, line: first.number, text });
            parents.push(Parent { indent: first.indent, index: None, label, is_dropped });
            continue;
        };
        // Only the first line counts, so that a note beneath a task does not rename it.
        let Some(title) = Some(text).filter(|text| !text.is_empty()).or(rest.first().map(|line| line.text)) else {
            continue;
        };
        let whole = joined(text).trim_start().to_owned();
        let is_note = |line: &&Line<'_>| line.indent > first.indent + 1 && checkbox(line.text).is_none();
        let notes = blocks[place + 1..].iter().copied().flatten().take_while(is_note);
        let with_notes = notes.fold(whole.clone(), |whole, line| whole + " " + line.text);
        let is_dropped = is_in_dropped || mark == Mark::Dropped || is_struck_out(&with_notes);
        let done = is_dropped || mark == Mark::Done;
        parents.iter().filter_map(|parent| parent.index).for_each(|index| tasks[index].has_open_parts |= !done);
        let parent = parents.iter().rev().find_map(|parent| parent.index);
        parents.push(Parent { indent: first.indent, index: Some(tasks.len()), label: None, is_dropped });
        let headings =
            Vec::from_iter(headings.iter().chain(parents.iter().filter_map(|it| it.label.as_ref())).cloned());
        let id = given_id(title).map_or_else(|| TaskName::of_text(title), |id| TaskName(id.into()));
        let text = if let Mark::Other(mark) = mark { format!("[{mark}] {whole}") } else { whole };
        let excluded =
            headings.iter().find_map(|it| Some((it.text.clone(), heading::exclusion(&it.text)?))).filter(|_| !done);
        let (left_out, exclusion) = excluded.unzip();
        let outline = Outline { title: title.into(), end: usize::MAX, parent, headings, exclusion };
        tasks.push(Task { id, text, line: first.number, done, has_open_parts: false, left_out, outline });
    }
    tasks
}
