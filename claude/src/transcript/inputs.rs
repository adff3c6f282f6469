//! A session's input, as the transcript records it. It names senders, which hooks do not, and shows input that
//! fires no hook.

use std::path::PathBuf;

use ctxswitch_core::Time;

use super::lines;
use super::row::{Kind, Row, Sender, text_of};

const BLOCKED: &str = "UserPromptSubmit operation blocked";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PromptOrigin {
    Human,
    /// A task, a schedule, a plugin or another session.
    Machine,
    /// Queued, then taken back before the model saw it.
    TakenBack,
    /// A built-in command or a `!command`, which is input but no instruction.
    Local,
    /// The row does not say.
    Unmarked,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prompt {
    pub at: Time,
    pub origin: PromptOrigin,
    pub text: String,
}

/// A prompt that a hook kept from the model.
pub struct Blocked {
    pub at: Time,
    /// The hook can ask for it to be left out.
    pub text: Option<String>,
}

/// Follows a growing transcript.
pub struct TranscriptInputs {
    path: PathBuf,
    offset: u64,
    pub prompts: Vec<Prompt>,
    pub blocked: Vec<Blocked>,
    /// A queued command has no text here.
    queue: Vec<String>,
    pub command_queued_at: Option<Time>,
    /// What left the queue to start a turn, and when.
    dequeued: Vec<(Time, String)>,
    /// `None` if no goal was ever set here; else the one that is still active, if any.
    pub goal: Option<Option<String>>,
}

impl TranscriptInputs {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            offset: 0,
            prompts: Vec::new(),
            blocked: Vec::new(),
            queue: Vec::new(),
            command_queued_at: None,
            dequeued: Vec::new(),
            goal: None,
        }
    }

    /// Starts near the end, for what has only just happened.
    pub fn recent(path: PathBuf) -> Self {
        let offset = std::fs::metadata(&path).map_or(0, |file| file.len().saturating_sub(256 << 10));
        Self { offset, ..Self::new(path) }
    }

    /// Reads what has been added.
    pub fn refresh(&mut self) {
        let markers = ["\"user\"", "\"queue-operation\"", "\"queued_command\"", "\"goal_status\"", BLOCKED];
        self.offset = lines::forwards(&self.path.clone(), self.offset, |line, _| {
            Row::parse(line, &markers).into_iter().for_each(|row| self.add(row));
            true
        });
    }

    /// The input that still waits, or that reached the conversation after `time`.
    pub fn input_after(&self, time: Time) -> impl Iterator<Item = &str> {
        let counts = |prompt: &&Prompt| !matches!(prompt.origin, PromptOrigin::TakenBack | PromptOrigin::Unmarked);
        let arrived = self.prompts.iter().filter(move |prompt| prompt.at > time).filter(counts);
        let dequeued = self.dequeued.iter().filter(move |(at, _)| *at > time).map(|(_, text)| text);
        arrived.map(|prompt| &prompt.text).chain(dequeued).chain(&self.queue).map(String::as_str)
    }

    fn add(&mut self, row: Row<'_>) {
        let at = row.at().unwrap_or_default();
        let origin = |sender: Option<Sender<'_>>| match sender.map(|sender| sender.kind) {
            Some("human") => PromptOrigin::Human,
            Some(_) => PromptOrigin::Machine,
            None => PromptOrigin::Unmarked,
        };
        match (row.kind, row.attachment.kind) {
            (Kind::User, _) if !row.is_compact_summary => {
                let Some(text) = text_of(row.message.content) else { return };
                // It was typed at an idle prompt, so whatever a dead process left queued is gone.
                if row.prompt_source == Some("typed") {
                    self.queue.clear();
                }
                let is_local = text.starts_with("<bash-input>") || text.starts_with("<command-name>");
                let origin = match origin(row.origin) {
                    _ if row.is_meta && row.prompt_source.is_none() => return,
                    _ if row.is_meta => PromptOrigin::Machine,
                    PromptOrigin::Human | PromptOrigin::Unmarked if is_local => PromptOrigin::Local,
                    origin => origin,
                };
                self.prompts.push(Prompt { at, origin, text: as_typed(&text).unwrap_or(text) });
            }
            (Kind::Attachment, "queued_command") => {
                let origin = origin(row.attachment.origin);
                self.prompts.extend(text_of(row.attachment.prompt).map(|text| Prompt { at, origin, text }));
            }
            (Kind::Attachment, "goal_status") => {
                self.goal = Some(row.attachment.condition.filter(|_| !row.attachment.met).map(|condition| condition.0));
            }
            (Kind::System, _) => {
                let Some(notice) = text_of(row.content).filter(|notice| notice.starts_with(BLOCKED)) else { return };
                let text = notice.split_once("\nOriginal prompt: ").map(|(_, text)| text.into());
                self.blocked.push(Blocked { at, text });
            }
            (Kind::QueueOperation, _) => self.operate(row.operation, text_of(row.content), at),
            _ => {}
        }
    }

    fn operate(&mut self, operation: Option<&str>, content: Option<String>, at: Time) {
        if operation == Some("enqueue") {
            self.command_queued_at = content.is_none().then_some(at).or(self.command_queued_at);
            return self.queue.push(content.unwrap_or_default());
        }
        let index = self.queue.iter().position(|queued| Some(queued) == content.as_ref()).unwrap_or(0);
        let left = (index < self.queue.len()).then(|| self.queue.remove(index));
        match operation {
            Some("dequeue") => self.dequeued.push((at, left.unwrap_or_default())),
            Some("popAll" | "popOne") => {
                self.prompts.extend(content.or(left).map(|text| Prompt { at, origin: PromptOrigin::TakenBack, text }));
            }
            _ => {}
        }
    }
}

/// A slash command as the user typed it. The transcript has it in tags.
pub(super) fn as_typed(text: &str) -> Option<String> {
    let tag = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.rsplit_once(&format!("</{name}>"))?.0);
    let name = tag("command-name").filter(|_| text.starts_with("<command-"))?;
    Some(format!("{name} {}", tag("command-args").unwrap_or_default()).trim_end().to_owned())
}
