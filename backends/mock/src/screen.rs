//! What the pane can show, and how it looks.

use serde::{Deserialize, Serialize};
use unicode_width::UnicodeWidthChar;

/// What the pane shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Screen {
    /// The input box, with whatever was typed.
    Prompt,
    /// The input box, while a turn runs.
    Busy,
    /// A permission dialog. It swallows a paste, and Enter would approve it.
    Dialog,
    /// The multiplexer's copy mode.
    CopyMode,
    /// Another program.
    Foreign,
}

/// The screen as Claude Code would draw it, `width` columns wide.
pub fn draw(screen: Screen, input: &str, width: usize) -> String {
    let rule = "─".repeat(width);
    let (mut text, mut column) = (String::new(), 0);
    for character in input.chars() {
        let cells = character.width().unwrap_or(1);
        if column + cells > width - 4 {
            text += "\n  ";
            column = 0;
        }
        text.push(character);
        column += cells;
    }
    match screen {
        Screen::Dialog => format!("{rule}\n Do you want to proceed?\n ❯ 1. Yes\n   2. No\n"),
        Screen::Foreign => "$ \n".into(),
        _ => format!("{rule}\n❯\u{a0}{text}\x1b[7m \x1b[0m\n{rule}\n"),
    }
}
