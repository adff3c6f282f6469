//! Terminal escape sequences, such as colours and links. Text is searched and shown without them, because one can stand
//! in the middle of a phrase or a word.

use std::borrow::Cow;

const ESC: char = '\x1b';
/// Patterns for the byte that begins every sequence: as it is, and as JSON writes it.
pub(crate) const START_IN_TEXT: &str = r"\x1b";
pub(crate) const START_IN_JSON: &str = r"\\u001b";

/// Whether a line of a file has a sequence in it.
pub(crate) fn is_in(line: &[u8], is_json: bool) -> bool {
    let starts: &[&str] = if is_json { &[r"\u001b", r"\u001B"] } else { &["\x1b"] };
    starts.iter().any(|start| memchr::memmem::find(line, start.as_bytes()).is_some())
}

/// What a terminal would show of `text`. A sequence that is never closed hides only the rest of its line.
pub(crate) fn strip(text: &str) -> Cow<'_, str> {
    if !text.contains(ESC) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let without_end = line.trim_end_matches('\n');
        shown.extend(anstream::adapter::strip_str(without_end));
        shown.push_str(&line[without_end.len()..]);
    }
    shown.into()
}

/// [`strip`], without a copy of a text that has no sequence.
pub(crate) fn strip_owned(text: String) -> String {
    if text.contains(ESC) { strip(&text).into() } else { text }
}

/// Strips the sequences from the strings within some JSON, which need not be whole. The result is for searching and
/// reading, and is no longer valid JSON.
pub(crate) fn strip_from_json(json: &str) -> Cow<'_, str> {
    if !is_in(json.as_bytes(), true) {
        return json.into();
    }
    // A link or a title ends with a bell, or with ESC and a backslash.
    let unescape = |part: &str| {
        part.replace(r"\u001b", "\x1b").replace(r"\u001B", "\x1b").replace(r"\u0007", "\x07").replace(r"\n", "\n")
    };
    // Escaped backslashes come first, so that the `\n` of `C:\\new` is not taken for a line break.
    strip_owned(Vec::from_iter(json.split(r"\\").map(unescape)).join(r"\")).into()
}
