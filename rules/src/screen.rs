//! What a screen shows of the input box, whichever program drew it.

use crate::{Cursor, Obstacle};

/// Reads a styled capture, given the terminal's cursor if that is known.
pub type ScreenReader = fn(&str, Option<Cursor>) -> Screen;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum InputBox {
    /// It may show a placeholder or a suggestion.
    Empty,
    Draft(Draft),
    /// The menu of a usage limit stands in its place.
    LimitMenu,
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Draft {
    pub rows: Vec<String>,
    /// False if the caret is known to be anywhere but straight after the text.
    pub caret_at_end: bool,
}

impl Draft {
    /// Whether the box holds this line and nothing else. Wrapping may have taken a space at the end of a row.
    pub fn is_exactly(&self, line: &str) -> bool {
        let rest = self.rows.iter().enumerate().try_fold(line, |rest, (index, row)| {
            let (rest, row) = if index == 0 { (rest, row.as_str()) } else { (rest.trim_start(), row.trim_start()) };
            rest.strip_prefix(row).filter(|_| !row.is_empty())
        });
        self.caret_at_end && rest == Some("")
    }

    /// Whether the box begins with this line, and the caret is still at the end of whatever follows.
    pub fn starts_with(&self, line: &str) -> bool {
        let mut rest = line;
        for (index, row) in self.rows.iter().enumerate() {
            let row = if index == 0 { row.as_str() } else { row.trim_start() };
            match rest.strip_prefix(row) {
                _ if row.starts_with(rest) => return self.caret_at_end,
                Some(after) if !row.is_empty() => rest = after.trim_start(),
                _ => return false,
            }
        }
        false
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Screen {
    pub input: InputBox,
    /// What the rows round the box give away: a stash, queued input or a scrolled view.
    pub hint: Option<Obstacle>,
}
