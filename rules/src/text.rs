//! Keeping other people's text as text: in a file, a shell command or a terminal.

use std::borrow::Cow;

pub const BOM: char = '\u{feff}';

/// The first `max` bytes or fewer, cut between characters.
pub fn head(text: &str, max: usize) -> &str {
    (0..=max.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}

/// The last `max` bytes or fewer, cut between characters.
pub fn tail(text: &str, max: usize) -> &str {
    (text.len().saturating_sub(max)..=text.len()).find_map(|start| text.get(start..)).unwrap_or_default()
}

/// At most `max` bytes, with a mark where the rest was.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max { text.into() } else { format!("{}…", head(text, max.saturating_sub(3))).into() }
}

/// About `max` bytes: its start and its end.
pub fn abridge(text: &str, max: usize) -> String {
    if text.len() <= max { text.into() } else { format!("{} … {}", head(text, max / 2), tail(text, max / 2)) }
}

/// With a capital at its start and a stop at its end.
pub fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    let stop = if text.ends_with(['.', '?', '!', '…', '。', '？']) { "" } else { "." };
    // A path or a branch must stay as it is spelt.
    let is_name = text.split(' ').next().is_some_and(|word| word.contains(['/', '\\']));
    let capital = |first: char| if is_name { first.to_string() } else { first.to_uppercase().to_string() };
    letters.next().map(|first| format!("{}{}{stop}", capital(first), letters.as_str())).unwrap_or_default()
}

/// Its words on one inert line.
pub fn one_line(text: &str) -> String {
    sanitize_line(&Vec::from_iter(text.split_whitespace()).join(" "))
}

/// Whether a terminal or a reader could take this character for anything but text on the same line.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line that cannot move a cursor, set a colour or start another line.
pub fn sanitize_line(text: &str) -> String {
    text.chars()
        .map(|c| {
            if !is_active(c) {
                c
            } else if c.is_whitespace() {
                ' '
            } else {
                '\u{fffd}'
            }
        })
        .collect()
}

/// With each character that could hide or move something written as an escape. Only line breaks stay.
pub fn visible(text: &str) -> String {
    let is_unseen = |c: char| {
        let is_blank_format =
            matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2064}' | '\u{feff}');
        is_active(c) || is_blank_format || (c.is_whitespace() && c != ' ') || ('\u{e0000}'..='\u{e01ef}').contains(&c)
    };
    let show = |c: char| if c != '\n' && is_unseen(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(show).collect()
}

/// Every line made inert and put behind `prefix`.
pub fn prefixed(prefix: &str, text: &str) -> String {
    text.lines().map(|line| format!("{prefix}{}\n", sanitize_line(line))).collect()
}

pub fn short_commit(id: &str) -> String {
    sanitize_line(head(id, 12))
}

/// Such as `2026-01-31 23:59:59 UTC`.
pub fn to_the_second(time: ctxswitch_core::Time) -> String {
    format!("{} UTC", head(&time.to_string(), 19).replace('T', " "))
}

/// One word for a POSIX shell.
pub fn shell_word(text: &str) -> String {
    let text = text.replace('\0', "");
    shlex::try_quote(&text).map(Cow::into_owned).unwrap_or_default()
}

pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words.into_iter().map(|word| shell_word(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// Replaces each `{{name}}` in one pass, so that a value is never searched for more.
pub fn fill(template: &str, values: &[(&str, String)]) -> String {
    let mut pieces = template.split("{{");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |filled, piece| {
        let known = piece
            .split_once("}}")
            .and_then(|(name, rest)| Some((&values.iter().find(|(known, _)| *known == name.trim())?.1, rest)));
        known.map_or_else(|| format!("{filled}{{{{{piece}"), |(value, rest)| format!("{filled}{value}{rest}"))
    })
}
