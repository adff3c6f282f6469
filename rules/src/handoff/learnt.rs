//! What code carries from one handoff to the next, so that the agent need not copy it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::checkpoint::Checkpoint;

const MAX_SKILLS: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LessonKind {
    Decision,
    DeadEnd,
    Fact,
}

/// A decision, a dead end, or a fact that cannot be looked up again.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lesson {
    /// It is shown as `D1`, and never changes.
    pub(super) number: u32,
    pub kind: LessonKind,
    pub text: String,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Learnt {
    /// Oldest first.
    pub lessons: Vec<Lesson>,
    last_number: u32,
    /// The open items of the last task list that a session kept in Claude Code.
    pub open_items: Vec<String>,
    /// The latest first.
    pub skills: Vec<String>,
}

impl Lesson {
    fn label(&self) -> String {
        let kind = match self.kind {
            LessonKind::Decision => "decision",
            LessonKind::DeadEnd => "dead end",
            LessonKind::Fact => "fact",
        };
        format!("D{} {kind}:", self.number)
    }

    /// Whether `words` are its text, also as a handoff shows it.
    fn is_said_by(&self, words: &str) -> bool {
        // In a fact, such as a key or a name, letter case can be all that differs.
        let plain = |text: &str| if self.kind == LessonKind::Fact { plain(text) } else { plain(text).to_lowercase() };
        [plain(&self.text), plain(&self.to_string())].contains(&plain(words))
    }

    fn is_named_by(&self, words: &str) -> bool {
        let mut parts = words.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()).peekable();
        let is_id = |part: &&str| part.trim_start_matches(['D', 'd']).parse::<u32>().is_ok();
        let mut ids = std::iter::from_fn(|| parts.next_if(is_id));
        self.is_said_by(words) || ids.any(|id| id.eq_ignore_ascii_case(&format!("D{}", self.number)))
    }
}

impl fmt::Display for Lesson {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.label(), self.text)
    }
}

/// Two copies of a lesson can differ in white space and a full stop.
fn plain(text: &str) -> String {
    Vec::from_iter(text.trim_end_matches(['.', ' ', '\n']).split_whitespace()).join(" ")
}

impl Learnt {
    /// The fields of a checkpoint that are read here.
    pub(super) const FIELDS: [&str; 4] = ["decisions", "dead_ends", "facts", "retire"];

    pub fn learn(&mut self, checkpoint: &Checkpoint) {
        let [decisions, dead_ends, facts, retire] = Self::FIELDS.map(|field| {
            let lines = checkpoint.notes.iter().filter(move |(name, _)| name == field).flat_map(|(_, lines)| lines);
            Vec::from_iter(lines.filter(|line| !line.trim().is_empty()))
        });
        let known = self.last_number;
        for (kind, texts) in
            [(LessonKind::Decision, decisions), (LessonKind::DeadEnd, dead_ends), (LessonKind::Fact, facts)]
        {
            for text in texts {
                if !self.lessons.iter().any(|lesson| lesson.kind == kind && lesson.is_said_by(text)) {
                    self.last_number += 1;
                    self.lessons.push(Lesson { number: self.last_number, kind, text: text.clone() });
                }
            }
        }
        self.lessons.retain(|lesson| lesson.number > known || !retire.iter().any(|words| lesson.is_named_by(words)));
    }

    /// The ids that have been retired, such as `D1, D4 to D6`.
    pub(super) fn retired(&self) -> String {
        let kept = || self.lessons.iter().map(|lesson| lesson.number);
        let gaps = [0].into_iter().chain(kept()).zip(kept().chain([self.last_number + 1]));
        let named = gaps.filter_map(|(before, after)| match after.saturating_sub(before) {
            0 | 1 => None,
            2 => Some(format!("D{}", before + 1)),
            _ => Some(format!("D{} to D{}", before + 1, after - 1)),
        });
        Vec::from_iter(named).join(", ")
    }

    /// `used` is oldest first.
    pub fn note_skills(&mut self, used: impl IntoIterator<Item = String>) {
        for skill in used {
            self.skills.retain(|known| *known != skill);
            self.skills.insert(0, skill);
        }
        self.skills.truncate(MAX_SKILLS);
    }
}
