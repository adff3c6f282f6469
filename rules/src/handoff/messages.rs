//! The user's words, carried verbatim along a chain of sessions.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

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
    /// Whether it was sent while the agent was at work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_mid_turn: bool,
    /// The commit that was checked out then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// For a short answer: the end of the agent's reply before it.
    pub in_reply_to: Option<String>,
    /// Copies of the images that were pasted with it.
    #[serde(default)]
    pub images: Vec<PathBuf>,
    /// Whether it waited behind the clear, so that the next session is given it as a prompt too.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_queued: bool,
    /// The parts of `text` that the user did not type: what was pasted, or a plan.
    #[serde(skip)]
    pub untyped: Vec<Range<usize>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UserMessages {
    /// Oldest first.
    pub words: Vec<UserMessage>,
    /// Whether some are known to be missing.
    pub incomplete: bool,
    /// The `/goal` that was active at the checkpoint, if the user set it.
    pub goal: Option<String>,
}

pub struct Fitted {
    pub text: String,
    pub lacks_typed: bool,
    pub lacks_pasted: bool,
}

/// A part that is shorter than the mark which would replace it is never cut.
const NEVER_CUT: usize = 120;

impl UserMessage {
    pub fn new(at: Time, kind: MessageKind, session: u32, text: String) -> Self {
        Self {
            at,
            kind,
            session,
            finished: false,
            text,
            is_mid_turn: false,
            commit: None,
            in_reply_to: None,
            images: Vec::new(),
            is_queued: false,
            untyped: Vec::new(),
        }
    }

    /// With about `most` bytes of each part that was not typed: its start and its end.
    fn abridged(&self, most: usize) -> Self {
        let mut short = self.clone();
        for range in self.untyped.iter().rev().filter(|range| range.len() > most + NEVER_CUT) {
            let part = &self.text[range.clone()];
            let (start, end) = (text::head(part, most / 2), text::tail(part, most / 2));
            let left_out = part.len() - start.len() - end.len();
            short.text.replace_range(range.clone(), &format!("{start}\n[{left_out} bytes are left out here]\n{end}"));
        }
        short
    }

    /// When it came, without which "from now on" means nothing.
    fn circumstances(&self) -> String {
        let turn = match self.kind {
            MessageKind::Answer | MessageKind::Plan => "",
            _ if self.is_mid_turn => ", in mid-turn",
            _ => ", between turns",
        };
        let commit = self.commit.as_ref().map(|id| format!(", at commit {}", text::short_commit(id)));
        format!("Sent {}{turn}{}.\n", text::to_the_second(self.at), commit.unwrap_or_default())
    }

    /// In a fence that nothing in the text can close. Text past `max` bytes is left to `rest`.
    fn render(&self, number: usize, max: usize, rest: &str) -> String {
        let kind = match self.kind {
            MessageKind::Prompt => "Prompt",
            MessageKind::Answer => "Answer to the agent's question (the question is the agent's text)",
            MessageKind::Plan => "Plan that the user approved (the agent wrote it)",
            MessageKind::UnknownOrigin => "Prompt of unknown origin (it may not be the user's)",
        };
        let state = match () {
            () if self.finished => " (its task is done; its rules still apply)",
            () if self.is_queued => " (still queued at the reset, so you are sent it too; do it once)",
            () => "",
        };
        let fenced = |text: &str| {
            let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
            format!("{fence}\n{text}\n{fence}\n")
        };
        let mut after = String::new();
        for path in &self.images {
            after += &format!("With this image, which Read shows: {}\n", text::sanitize_line(&path.to_string_lossy()));
        }
        if let Some(reply) = &self.in_reply_to {
            after += &format!("It answers these words of the agent's:\n{}", text::prefixed("| ", reply));
        }
        after += &self.circumstances();
        let max = max.saturating_sub(after.len());
        let mut shown = text::head(&self.text, max);
        while fenced(shown).len() > max.saturating_add(16) {
            shown = text::head(shown, shown.len() / 2);
        }
        let cut =
            if shown.len() < self.text.len() { format!("It goes on in {rest}. Read it there.\n") } else { "".into() };
        format!("### {number}. {kind}, session {}{state}\n{}{cut}{after}\n", self.session, fenced(shown))
    }
}

impl UserMessages {
    pub fn render_all(&self) -> String {
        self.words.iter().enumerate().map(|(index, word)| word.render(index + 1, usize::MAX, "")).collect()
    }

    fn abridged(&self, most: usize) -> Self {
        Self { words: self.words.iter().map(|word| word.abridged(most)).collect(), ..Self::default() }
    }

    /// With only a mark for each long part that was not typed.
    pub fn typed(&self) -> Self {
        self.abridged(0)
    }

    /// What fits in `room` bytes. Typed words come first; what was pasted is cut, and left to the file `whole`. If
    /// that is not enough, the earliest and the latest stay, and the others are left to the file `typed`.
    pub fn render_within(&self, room: usize, typed: &str, whole: &str) -> Fitted {
        let all = self.render_all();
        if all.len() <= room {
            return Fitted { text: all, lacks_typed: false, lacks_pasted: false };
        }
        let is_cut = self.typed().render_all() != all;
        let pointer =
            if is_cut { format!("What is marked as left out was not typed. It is in {whole}.\n\n") } else { "".into() };
        let room = room.saturating_sub(pointer.len());
        let sizes = std::iter::successors(Some(room), |most| (*most > 0).then_some(most * 3 / 4));
        let fitting = sizes.map(|most| self.abridged(most).render_all()).find(|text| text.len() <= room);
        let lacks_typed = fitting.is_none();
        let text = fitting.unwrap_or_else(|| self.typed().render_ends(room, typed)) + &pointer;
        Fitted { text, lacks_typed, lacks_pasted: is_cut }
    }

    /// The earliest and the latest that fit in `room` bytes, with a pointer to `rest` for the others.
    fn render_ends(&self, room: usize, rest: &str) -> String {
        let count = self.words.len();
        let render = |index: usize, max| self.words[index].render(index + 1, max, rest);
        // Space for the pointer, and for the heading and the pointer of two cut entries.
        let room = room.saturating_sub(3 * (rest.len() + 220));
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
