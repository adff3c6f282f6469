//! Judging a run by what the user typed and what the model was told. ctxswitch's own receipts are not trusted.

use super::agent::{MARK, OUTPUT, STEP, handoff_path, numbers};
use super::user::Record;
use crate::harness::TASK;
use crate::harness::agent::Conversation;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// The session did not finish its task.
    Stranded,
    /// The context went far over the limit, with no further ask.
    LimitOff,
    /// It did so because Claude Code took no line from the mod after Esc, and the user was told. That fails no run.
    HeldAfterEsc,
    /// A clear erased input or work that the handoff does not hold.
    WrongClear,
    /// A submitted prompt did not reach the last session, or a draft was altered or sent.
    LostPrompt,
    /// The user's keys and ctxswitch's text ended up in one line.
    MixedKeys,
}

impl Harm {
    pub const ALL: [Self; 6] =
        [Self::Stranded, Self::LimitOff, Self::HeldAfterEsc, Self::WrongClear, Self::LostPrompt, Self::MixedKeys];
}

pub type Finding = (Harm, String);

pub fn has_our_text(line: &str) -> bool {
    line.contains("[ctxswitch") || line.contains("/clear")
}

/// Only a run that finished has a last session that must know everything.
pub fn judge(all: &[Conversation], record: &Record, is_finished: bool) -> Vec<Finding> {
    let mut findings = record.findings.clone();
    findings.extend(wrong_clears(all));
    let was_told = |text: &str| all.iter().any(|heard| heard.told.contains(text));
    for draft in record.unsent.iter().filter(|draft| was_told(draft)) {
        findings.push((Harm::LostPrompt, format!("the draft {draft:?} was sent")));
    }
    let is_users = |line: &str| line.contains(MARK) || record.unsent.iter().any(|draft| line.contains(draft));
    let mixed = all.iter().flat_map(|heard| heard.news.lines()).filter(|line| has_our_text(line) && is_users(line));
    findings.extend(mixed.map(|line| (Harm::MixedKeys, format!("the model was told {line:?}"))));
    let Some(last) = all.last().filter(|_| is_finished) else { return findings };
    for number in record.submitted.difference(&numbers(&last.told, MARK)) {
        findings.push((Harm::LostPrompt, format!("the last session was not told {MARK}{number}")));
    }
    if !last.told.contains(TASK) {
        findings.push((Harm::LostPrompt, "the last session was not told the first prompt".into()));
    }
    for number in record.commands.iter().filter(|number| !was_told(&format!("{OUTPUT}{number}."))) {
        findings.push((Harm::WrongClear, format!("no session was told {OUTPUT}{number}")));
    }
    findings
}

/// Compares all that each session was told with the handoff of the next.
fn wrong_clears(all: &[Conversation]) -> Vec<Finding> {
    let sessions: Vec<_> = all.chunk_by(|one, next| handoff_path(one) == handoff_path(next)).collect();
    let judge_clear = |pair: &[&[Conversation]]| {
        let told: String = pair[0].iter().map(|heard| heard.told.as_str()).collect();
        let path = handoff_path(&pair[1][0]).unwrap_or("no handoff");
        let handoff = std::fs::read_to_string(path).unwrap_or_default();
        let erased = [STEP, MARK, OUTPUT].into_iter().flat_map(|prefix| {
            (&numbers(&told, prefix) - &numbers(&handoff, prefix)).into_iter().map(move |n| format!("{prefix}{n}"))
        });
        let erased: Vec<_> = erased.collect();
        (!erased.is_empty()).then(|| (Harm::WrongClear, format!("{path} lacks {}", erased.join(", "))))
    };
    sessions.windows(2).filter_map(judge_clear).collect()
}
