//! What the text of a prompt shows. UserPromptSubmit never names the sender.

use std::ops::Range;

use ctxswitch_rules::Sender;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::seat::Seat;

/// Whether it has the shape of a finished task's notice, another session's message, or Claude Code's own continuation.
pub fn looks_machine_made(prompt: &str) -> bool {
    let prompt = prompt.strip_prefix("Another Claude session sent a message:").unwrap_or(prompt);
    ["<task-notification", "<cross-session-message", "<teammate-message", "Your claude.ai usage limit has reset."]
        .iter()
        .any(|tag| prompt.trim_start().starts_with(tag))
}

/// The prompt without the wrapper that Claude Code puts round a paste, if the paste is all there is.
pub fn unwrapped(prompt: &str) -> &str {
    let inside = || {
        let (attributes, rest) = prompt.trim().strip_prefix("<pasted_content")?.split_once('>')?;
        rest.strip_suffix(&format!("</pasted_content{attributes}>")).or_else(|| rest.strip_suffix("</pasted_content>"))
    };
    inside().unwrap_or(prompt).trim()
}

/// Where pasted text stands within a prompt, without its wrappers.
pub fn pastes(prompt: &str) -> Vec<Range<usize>> {
    let next = |from: usize| {
        let (attributes, rest) = prompt[from..].split_once("<pasted_content")?.1.split_once('>')?;
        let length = rest.find(&format!("</pasted_content{attributes}>")).or_else(|| rest.find("</pasted_content>"))?;
        Some(prompt.len() - rest.len()..prompt.len() - rest.len() + length)
    };
    std::iter::successors(next(0), |last| next(last.end)).collect()
}

/// What follows `/name`, if the prompt is that command.
fn command_arguments<'a>(prompt: &'a str, name: &str) -> Option<&'a str> {
    let rest = prompt.trim().strip_prefix('/')?.strip_prefix(name)?;
    (rest.is_empty() || rest.starts_with(char::is_whitespace)).then(|| rest.trim())
}

/// The condition that this prompt sets with `/goal`. In the middle of a turn it arrives reworded.
pub fn goal(prompt: &str) -> Option<&str> {
    command_arguments(prompt, "goal").or_else(|| prompt.strip_prefix("Goal set: "))
}

pub fn is_handoff(prompt: &str) -> bool {
    command_arguments(prompt, "handoff").is_some()
}

pub fn is_bare_handoff(prompt: &str) -> bool {
    command_arguments(prompt, "handoff") == Some("")
}

/// The two copies of a prompt can differ in white space and in the wrapper round a paste.
pub fn same_words(a: &str, b: &str) -> bool {
    unwrapped(a).split_whitespace().eq(unwrapped(b).split_whitespace())
}

/// Who sent a prompt, as far as its text shows. In doubt it is the user.
pub fn sender(seat: &Seat, text: &str) -> Sender {
    let is_scheduled = !seat.schedules.is_empty() && seat.schedules.contains(&Sha256::of(text.trim()));
    let carried_goal = seat.session.successor.as_ref().and_then(|successor| successor.goal.as_ref());
    let sets_goal_again = goal(text).is_some_and(|goal| carried_goal == Some(&Sha256::of(goal)));
    if is_scheduled || sets_goal_again || looks_machine_made(text) { Sender::Machine } else { Sender::User }
}
