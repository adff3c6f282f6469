//! The user's words, carried verbatim along a chain of sessions.

use serde::{Deserialize, Serialize};

use crate::format::Format;
use crate::{Time, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageKind {
    Prompt,
    Answer,
    Plan,
    /// It came as a prompt, and the transcript does not say from whom.
    UnknownOrigin,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserMessage {
    pub at: Time,
    pub kind: MessageKind,
    /// The session's place in the chain, from 1.
    pub session: u32,
    /// Whether a `done` checkpoint came after it.
    pub finished: bool,
    pub text: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserMessages {
    format: Format,
    /// Oldest first.
    pub words: Vec<UserMessage>,
    /// Whether some are known to be missing.
    pub incomplete: bool,
    /// The `/goal` that was active at the checkpoint, if the user set it.
    pub goal: Option<String>,
}

impl UserMessage {
    /// In a fence that nothing in the text can close. Text past `max` bytes is left to `rest`.
    fn render(&self, number: usize, max: usize, rest: &str) -> String {
        let kind = match self.kind {
            MessageKind::Prompt => "Prompt",
            MessageKind::Answer => "Answer to the agent's question (the question is the agent's text)",
            MessageKind::Plan => "Plan that the user approved (the agent wrote it)",
            MessageKind::UnknownOrigin => "Prompt of unknown origin (it may not be the user's)",
        };
        let state = if self.finished { ", finished work" } else { "" };
        let fenced = |text: &str| {
            let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
            format!("{fence}\n{text}\n{fence}\n")
        };
        let mut shown = text::head(&self.text, max);
        while fenced(shown).len() > max.saturating_add(16) {
            shown = text::head(shown, shown.len() / 2);
        }
        let cut =
            if shown.len() < self.text.len() { format!("It goes on in {rest}. Read it there.\n") } else { "".into() };
        format!("### {number}. {kind}, session {}{state}\n{}{cut}\n", self.session, fenced(shown))
    }
}

impl UserMessages {
    pub fn render_all(&self) -> String {
        self.words.iter().enumerate().map(|(index, word)| word.render(index + 1, usize::MAX, "")).collect()
    }

    /// The earliest and the latest words that fit in `room` bytes, with a pointer to `rest` for the others.
    pub fn render_within(&self, room: usize, rest: &str) -> String {
        let all = self.render_all();
        if all.len() <= room {
            return all;
        }
        let count = self.words.len();
        let render = |index: usize, max| self.words[index].render(index + 1, max, rest);
        // Space for the pointer, and for the heading and the pointer of two cut entries.
        let room = room.saturating_sub(3 * (rest.len() + 180));
        let (first_len, last_len) = (self.words[0].text.len(), self.words[count - 1].text.len());
        let first_max = if count == 1 { room } else { room - last_len.min(room / 2) };
        let mut head = render(0, first_max);
        if count == 1 {
            return head;
        }
        let mut tail = render(count - 1, room - first_len.min(first_max));
        let (mut from, mut to) = (1, count - 1);
        let mut grown = true;
        while std::mem::take(&mut grown) {
            for at_end in [true, false] {
                if from == to {
                    break;
                }
                let entry = render(if at_end { to - 1 } else { from }, usize::MAX);
                if head.len() + entry.len() + tail.len() > room {
                    continue;
                }
                grown = true;
                if at_end {
                    (tail, to) = (entry + &tail, to - 1);
                } else {
                    (head, from) = (head + &entry, from + 1);
                }
            }
        }
        if from < to {
            head += &format!("Entries {} to {to} did not fit here. They are in {rest}. Read them there.\n\n", from + 1);
        }
        head + &tail
    }
}
