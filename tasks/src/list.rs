//! The checkboxes of a Markdown file, as people write them.

use std::fmt;

use ctxswitch_core::hash::Sha256;
use ctxswitch_core::text::BOM;
use serde::{Deserialize, Serialize};

/// The id that the list gives, such as `T034`, or else one made from the text, so that it survives reordering.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TaskName(String);

impl TaskName {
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
    pub text: String,
    pub line: usize,
    pub done: bool,
    /// It has subtasks that are not done, and they are handed out first.
    pub has_open_parts: bool,
}

/// The indentation, whether it is ticked, and the text.
fn checkbox(line: &str) -> Option<(usize, bool, &str)> {
    let item = line.trim_start_matches(|c: char| c.is_whitespace() || c == '>');
    let indent = line[..line.len() - item.len()].chars().map(|c| if c == '\t' { 4 } else { 1 }).sum();
    let numbered = item.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(['.', ')']);
    let rest = item.strip_prefix(['-', '*', '+', '•', '–']).or(numbered).unwrap_or(item).trim_start();
    let (mark, text) = rest.strip_prefix('[')?.split_once(']')?;
    let done = match mark.trim() {
        "" | "/" | "~" => false,
        "x" | "X" | "✓" | "✔" | "-" => true,
        _ => return None,
    };
    let is_link = text.starts_with('(');
    let text = text.trim();
    (!is_link && !text.is_empty()).then_some((indent, done || (text.starts_with("~~") && text.ends_with("~~")), text))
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

pub fn parse(text: &str) -> Vec<Task> {
    let mut tasks: Vec<Task> = Vec::new();
    let mut parents: Vec<(usize, usize)> = Vec::new();
    let mut repeats = std::collections::HashMap::new();
    // What ends the code block or the comment that we are in.
    let mut closer = None;
    let text = text.trim_start_matches(BOM).replace("\r\n", "\n");
    for (index, line) in text.split(['\n', '\r']).enumerate() {
        if let Some(end) = closer {
            closer = closer.filter(|_| !line.contains(end));
            continue;
        }
        let blocks = [("```", "```"), ("~~~", "~~~"), ("<!--", "-->")];
        closer = blocks
            .iter()
            .find_map(|(start, end)| (!line.trim_start().strip_prefix(start)?.contains(end)).then_some(*end));
        if line.starts_with('#') {
            parents.clear();
        }
        let Some((indent, done, text)) = checkbox(line) else { continue };
        // One stray space is no nesting.
        parents.retain(|(outer, _)| outer + 1 < indent);
        parents.iter().for_each(|(_, parent)| tasks[*parent].has_open_parts |= !done);
        parents.push((indent, tasks.len()));
        let words = || Vec::from_iter(text.split_whitespace()).join(" ");
        let id = given_id(text).map_or_else(|| format!("t-{}", &Sha256::of(words()).short()[..6]), String::from);
        let seen = repeats.entry(id.clone()).and_modify(|count| *count += 1).or_insert(1);
        let id = TaskName(if *seen > 1 { format!("{id}~{seen}") } else { id });
        tasks.push(Task { id, text: text.into(), line: index + 1, done, has_open_parts: false });
    }
    tasks
}
