//! Telling from a reply that the agent waits for the user.

use serde::{Deserialize, Serialize};

/// A question that the agent was sent on from, to other tasks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptQuestion {
    /// The tasks that are set aside for it.
    pub tasks: Vec<String>,
    /// `None` without `keep_prompts`.
    pub text: Option<String>,
}

const MAX_LINES_AFTER: usize = 6;

/// The last lines of a reply, last first, each with whether more follows it. A list of choices can have any length.
fn closing_lines(reply: &str) -> impl Iterator<Item = (bool, &str)> {
    let is_choice = |line: &str| {
        let label = line.trim_start_matches(['*', '(']).split([' ', '.', ')']).next().unwrap_or_default();
        line.starts_with([' ', '\t', '-', '•', '|']) || line.starts_with("* ") || label.parse::<u8>().is_ok()
    };
    let lines = reply.trim_end().rsplit('\n').take_while(|line| !line.starts_with("```"));
    let mut prose = 0;
    let lines = lines.filter(|line| !line.trim().is_empty()).take_while(move |line| {
        prose += usize::from(!is_choice(line));
        prose <= MAX_LINES_AFTER + 1
    });
    lines.enumerate().map(|(after, line)| (after > 0, line))
}

fn from_line<'a>(reply: &'a str, line: &str) -> Option<&'a str> {
    reply.rfind(line).map(|start| reply[start..].trim())
}

/// The question that a reply ends with, and any choices after it.
pub fn question_in(reply: &str) -> Option<&str> {
    let asks = |line: &str| {
        let ends_sentence = |(at, mark): (usize, &str)| {
            !line[at + mark.len()..].starts_with(|c: char| mark == "?" && !c.is_whitespace() && !"*_)\"".contains(c))
        };
        !line.starts_with(['#', '>', '|'])
            && line
                .match_indices(['?', '？', '؟'])
                .any(|found| ends_sentence(found) && line[..found.0].split('`').count() % 2 == 1)
    };
    // One that is answered on its own line, with more to follow, was not put to the user.
    let is_left_open = |line: &str| line.trim_end_matches(['*', '_', ' ', '\r']).ends_with(['?', '？', '؟', ':', ')']);
    let (_, line) = closing_lines(reply).find(|(has_more, line)| asks(line) && (!has_more || is_left_open(line)))?;
    from_line(reply, line)
}

/// What a worker needs from the user before its task can go on. To miss that would lose it, so a request without a
/// question mark counts too. Asking for leave to go on does not.
pub fn request_in(reply: &str) -> Option<&str> {
    #[rustfmt::skip]
    const REQUESTS: &[&str] = &[
        "tell me", "let me know which", "let me know whether", "let me know what", "let me know how", "let me know your",
        "please confirm", "please choose", "please pick", "please advise", "please provide", "please decide",
        "please clarify", "please specify", "i need you", "i need to know", "waiting for you", "wait for you",
        "awaiting your", "your call", "say the word", "say which", "pick one", "choose one",
    ];
    let requests = |(_, line): &(bool, &str)| {
        let line = line.to_lowercase();
        REQUESTS.iter().any(|words| line.contains(words) && !line.contains(&format!("{words} if ")))
    };
    let by_words = || from_line(reply, closing_lines(reply).find(requests)?.1);
    question_in(reply).filter(|question| !asks_leave_to_go_on(question)).or_else(by_words)
}

/// For a shift's worker, whose work must not land while it asks whether to go on with it.
pub(super) fn holds_task_up(reply: &str) -> bool {
    request_in(reply).is_some() || question_in(reply).is_some_and(|question| !is_courtesy(question))
}

/// Such as "Is there anything else that I can do?".
fn is_courtesy(question: &str) -> bool {
    let sentence = question.rsplit(['.', '!']).next().unwrap_or_default().to_lowercase();
    sentence.contains("anything else") && !sentence.contains(" or ")
}

fn asks_leave_to_go_on(question: &str) -> bool {
    const ONWARDS: &[&str] = &["continue", "proceed", "next", "going", "on"];
    #[rustfmt::skip]
    const FILLERS: &[&str] = &[
        "shall", "should", "i", "do", "you", "want", "me", "to", "would", "like", "go", "keep", "move", "with", "the", "task",
        "tasks", "one", "rest", "remaining", "now", "ready", "start", "take", "for",
    ];
    let sentence = question.rsplit(['.', '!']).next().unwrap_or_default().to_lowercase();
    let words = Vec::from_iter(sentence.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()));
    let is_id = |word: &str| word.strip_prefix('t').is_some_and(|number| number.parse::<u32>().is_ok());
    is_courtesy(question)
        || words.iter().any(|word| ONWARDS.contains(word))
            && words.iter().all(|word| ONWARDS.contains(word) || FILLERS.contains(word) || is_id(word))
}
