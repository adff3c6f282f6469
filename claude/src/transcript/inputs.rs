//! A session's input, as the transcript records it. It names senders, which hooks do not, and shows input that
//! fires no hook.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_rules::seat::TurnId;
use ctxswitch_rules::{QueuedClear, Time, text};

use super::lines;
use super::row::{Kind, Row, Sender, text_of};
use crate::{commands, prompt, task_list};

const BLOCKED: &str = "UserPromptSubmit operation blocked";
/// How the row that Esc leaves begins.
pub(super) const INTERRUPTED: &str = "[Request interrupted by user";
/// How the row begins that puts a skill in front of the model.
const SKILL: &str = "Base directory for this skill: ";
const MAX_REPLY: usize = 600;
/// No row takes longer than this to reach the file.
const MAX_LAG: Duration = Duration::from_secs(2);

/// The transcript's length in bytes. It is 0 if there is no such file.
pub fn length(path: &Path) -> u64 {
    std::fs::metadata(path).ok().filter(|file| file.is_file()).map_or(0, |file| file.len())
}

/// A point in a transcript.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// The file's length at that point.
    pub length: u64,
    pub at: Time,
}

impl Position {
    /// The file gives the order, since the clock can step. The time only tells a row that was already on its way.
    fn is_after(self, other: Position) -> bool {
        self.length > other.length && !(other.at - MAX_LAG..=other.at).contains(&self.at)
    }
}

/// Why a transcript does not show all of its session's input.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Gap {
    /// It does not exist or has no rows, as when Claude Code keeps none.
    Missing,
    /// It is there and cannot be read, or has lost what it had.
    Unreadable(String),
}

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
    pub position: Position,
    pub origin: PromptOrigin,
    pub text: String,
    /// The end of what the agent had said since the prompt before it, if it began a turn.
    pub after_reply: String,
    /// Where its row begins, if that holds images.
    pub images_at: Option<u64>,
    /// Whether it joined a turn that was running.
    pub is_mid_turn: bool,
}

impl Prompt {
    fn new(position: Position, origin: PromptOrigin, text: String) -> Self {
        Self { position, origin, text, after_reply: String::new(), images_at: None, is_mid_turn: false }
    }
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
    /// The greatest length that the file is known to have had.
    longest: u64,
    has_rows: bool,
    /// As of the last refresh.
    pub gap: Option<Gap>,
    pub prompts: Vec<Prompt>,
    pub blocked: Vec<Blocked>,
    /// A queued command has no text here.
    queue: Vec<String>,
    pub command_queued_at: Option<Time>,
    /// All that was ever put in the queue, and when.
    pub enqueued: Vec<(Time, String)>,
    pub turns: Vec<TurnId>,
    pub replied_at: Option<Time>,
    /// Each queued entry that is a clear or, having no text, may be one: the file's length then, and how it has left the queue.
    clears: Vec<(u64, Option<QueuedClear>)>,
    /// What left the queue to start a turn, and when.
    dequeued: Vec<(Position, String)>,
    /// The file's length after the latest Esc.
    interrupted_at: Option<u64>,
    /// The row that closes the latest turn, once all its hooks have returned.
    closed_at: Option<Position>,
    /// `None` if no goal was ever set here; else the one that is still active, if any.
    pub goal: Option<Option<String>>,
    /// The skills that were loaded, oldest first.
    pub skills: Vec<String>,
    /// The open items of the last TodoWrite, if there was one.
    pub todos: Option<Vec<String>>,
    recent_replies: String,
}

impl TranscriptInputs {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            offset: 0,
            longest: 0,
            has_rows: false,
            gap: None,
            prompts: Vec::new(),
            blocked: Vec::new(),
            queue: Vec::new(),
            command_queued_at: None,
            enqueued: Vec::new(),
            turns: Vec::new(),
            replied_at: None,
            clears: Vec::new(),
            dequeued: Vec::new(),
            interrupted_at: None,
            closed_at: None,
            goal: None,
            skills: Vec::new(),
            todos: None,
            recent_replies: String::new(),
        }
    }

    /// For a transcript that was this long earlier.
    pub fn at_least(path: PathBuf, length: u64) -> Self {
        Self { longest: length, ..Self::new(path) }
    }

    /// Passes over what the file held when it had this length.
    pub fn after(path: PathBuf, length: u64) -> Self {
        Self { offset: length, ..Self::new(path) }
    }

    /// Starts near the end, for what has only just happened.
    pub fn recent(path: PathBuf) -> Self {
        let offset = length(&path).saturating_sub(256 << 10);
        Self { offset, ..Self::new(path) }
    }

    /// Reads what has been added.
    pub fn refresh(&mut self) {
        let markers = [
            "\"user\"",
            "\"assistant\"",
            "\"queue-operation\"",
            "\"queued_command\"",
            "\"goal_status\"",
            "\"turn_duration\"",
            BLOCKED,
        ];
        self.offset = lines::forwards(&self.path.clone(), self.offset, |line, length| {
            self.has_rows |= line.starts_with(b"{");
            Row::parse(line, &markers).into_iter().for_each(|row| self.add(row, length - line.len() as u64..length));
            true
        });
        self.longest = self.longest.max(self.offset);
        self.gap = self.find_gap();
    }

    fn find_gap(&self) -> Option<Gap> {
        // Only a plain file is opened, because opening a pipe would block.
        let readable_length = std::fs::metadata(&self.path).and_then(|file| match file.is_file() {
            true => File::open(&self.path)?.read(&mut [0]).map(|_| file.len()),
            false => Err(std::io::Error::other("it is not a file")),
        });
        let why = match readable_length {
            Ok(length) if length >= self.longest => return (!self.has_rows).then_some(Gap::Missing),
            Ok(_) => "it has been cut short".into(),
            Err(error) if error.kind() != ErrorKind::NotFound => error.to_string(),
            Err(_) if self.longest == 0 => return Some(Gap::Missing),
            Err(_) => "it has been removed".into(),
        };
        Some(Gap::Unreadable(format!("the transcript {} cannot be read: {why}", self.path.display())))
    }

    /// How long the file was at `time`, going by the times of its inputs. It is for when nobody measured it then.
    pub fn length_at(&mut self, time: Time) -> u64 {
        self.refresh();
        let inputs =
            self.prompts.iter().map(|prompt| prompt.position).chain(self.dequeued.iter().map(|(left, _)| *left));
        inputs.filter(|input| input.at > time).map(|input| input.length - 1).min().unwrap_or(self.offset)
    }

    /// The input that still waits, or that reached the conversation after `point`.
    pub fn input_after(&self, point: Position) -> impl Iterator<Item = &str> {
        let counts = |prompt: &&Prompt| !matches!(prompt.origin, PromptOrigin::TakenBack | PromptOrigin::Unmarked);
        let arrived = self.prompts.iter().filter(move |prompt| prompt.position.is_after(point)).filter(counts);
        let dequeued = self.dequeued.iter().filter(move |(left, _)| left.is_after(point)).map(|(_, text)| text);
        arrived.map(|prompt| &prompt.text).chain(dequeued).chain(&self.queue).map(String::as_str)
    }

    /// What has become of a clear that was queued after the file had this length.
    pub fn clear_queued_after(&self, length: u64) -> Option<QueuedClear> {
        let (_, left) = self.clears.iter().find(|(queued, _)| *queued > length)?;
        let typed = self.queue.iter().filter(|text| !prompt::looks_machine_made(text)).count();
        Some(left.unwrap_or(if typed > 1 { QueuedClear::AmongInput } else { QueuedClear::Alone }))
    }

    /// Whether this prompt is still in the queue.
    pub fn is_queued(&self, is_it: impl Fn(&str) -> bool) -> bool {
        self.queue.iter().any(|text| is_it(text))
    }

    /// Whether the user has pressed Esc since `point`. Some versions fire no hook for that.
    pub fn is_interrupted_after(&self, point: Position) -> bool {
        self.interrupted_at.is_some_and(|length| length > point.length)
    }

    /// Whether a turn's last hook has returned since `point`.
    pub fn has_closed_turn_after(&self, point: Position) -> bool {
        self.closed_at.is_some_and(|closed| closed.is_after(point))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn add_reply(&mut self, row: &Row<'_>) {
        for block in row.blocks() {
            if block.kind == "text" {
                let joined = format!("{}\n{}", self.recent_replies, block.text.0);
                self.recent_replies = text::tail(joined.trim(), MAX_REPLY).into();
            } else if block.name == "TodoWrite" {
                self.todos = Some(task_list::open_todos(block.input));
            }
        }
    }

    fn add(&mut self, row: Row<'_>, bytes: Range<u64>) {
        let is_new = |id: &&str| self.turns.last().is_none_or(|last| last.0 != *id);
        self.turns.extend(row.prompt_id.filter(is_new).map(|id| TurnId(id.into())));
        let length = bytes.end;
        let has_images = || row.blocks().iter().any(|block| block.kind == "image");
        let images_at = (row.kind != Kind::Assistant && has_images()).then_some(bytes.start);
        let position = Position { length, at: row.at().unwrap_or_default() };
        let origin = |sender: Option<Sender<'_>>| match sender.map(|sender| sender.kind()) {
            Some("human") => PromptOrigin::Human,
            Some(_) => PromptOrigin::Machine,
            None => PromptOrigin::Unmarked,
        };
        match (row.kind, row.attachment.kind) {
            (Kind::Assistant, _) if row.is_from_model() => {
                // The conversation goes on, so what ran was another command.
                self.clears.retain(|(_, left)| *left != Some(QueuedClear::Running));
                self.replied_at = row.at().or(self.replied_at);
                self.add_reply(&row);
            }
            (Kind::User, _) if !row.is_compact_summary => {
                let Some(text) = text_of(row.message.content) else { return };
                let skill = text
                    .strip_prefix(SKILL)
                    .filter(|_| row.is_meta)
                    .and_then(|rest| rest.lines().next()?.rsplit(['/', '\\']).next());
                self.skills.extend(skill.filter(|name| *name != "handoff").map(String::from));
                if row.origin.is_none() && text.starts_with(INTERRUPTED) {
                    self.interrupted_at = Some(length);
                }
                // It was typed at an idle prompt, so whatever a dead process left queued is gone.
                if row.prompt_source == Some("typed") {
                    self.queue.clear();
                    self.clears.retain(|(_, left)| left.is_some());
                }
                let is_local = text.starts_with("<bash-input>") || text.starts_with("<command-name>");
                let origin = match origin(row.origin) {
                    _ if row.is_meta && row.prompt_source.is_none() => return,
                    _ if row.is_meta => PromptOrigin::Machine,
                    PromptOrigin::Human | PromptOrigin::Unmarked if is_local => PromptOrigin::Local,
                    // A teammate's message names no sender and fires no hook, so only its text shows it.
                    PromptOrigin::Unmarked if prompt::looks_machine_made(&text) => PromptOrigin::Machine,
                    // The prompt of `claude -p`.
                    PromptOrigin::Unmarked if row.prompt_source == Some("sdk") => PromptOrigin::Human,
                    origin => origin,
                };
                let after_reply = if origin == PromptOrigin::Human {
                    std::mem::take(&mut self.recent_replies)
                } else {
                    String::new()
                };
                self.prompts.push(Prompt {
                    position,
                    origin,
                    text: as_typed(&text).unwrap_or(text),
                    after_reply,
                    images_at,
                    is_mid_turn: false,
                });
            }
            (Kind::Attachment, "queued_command") => {
                let origin = origin(row.attachment.origin);
                self.prompts.extend(text_of(row.attachment.prompt).map(|text| Prompt {
                    images_at,
                    is_mid_turn: true,
                    ..Prompt::new(position, origin, text)
                }));
            }
            (Kind::Attachment, "goal_status") => {
                self.goal = Some(row.attachment.condition.filter(|_| !row.attachment.met).map(|condition| condition.0));
            }
            (Kind::System, _) if row.subtype == Some("turn_duration") => self.closed_at = Some(position),
            (Kind::System, _) => {
                let Some(notice) = text_of(row.content).filter(|notice| notice.starts_with(BLOCKED)) else { return };
                let text = notice.split_once("\nOriginal prompt: ").map(|(_, text)| text.into());
                self.blocked.push(Blocked { at: position.at, text });
            }
            (Kind::QueueOperation, _) => self.operate(row.operation, text_of(row.content), position),
            _ => {}
        }
    }

    fn operate(&mut self, operation: Option<&str>, content: Option<String>, position: Position) {
        let may_be_clear = |text: &str| text.is_empty() || commands::is_clear(text);
        if operation == Some("enqueue") {
            self.command_queued_at = content.is_none().then_some(position.at).or(self.command_queued_at);
            let text = content.unwrap_or_default();
            self.enqueued.push((position.at, text.clone()));
            self.clears.extend(may_be_clear(&text).then_some((position.length, None)));
            return self.queue.push(text);
        }
        let is_taken_back = matches!(operation, Some("popAll" | "popOne"));
        let named = self.queue.iter().position(|queued| Some(queued) == content.as_ref());
        let command = || self.queue.iter().position(String::is_empty).filter(|_| is_taken_back);
        let index = named.or_else(command).unwrap_or(0);
        let left = (index < self.queue.len()).then(|| self.queue.remove(index));
        let waiting = self.clears.iter_mut().find(|(_, left)| left.is_none());
        if let Some((_, fate)) = waiting.filter(|_| left.as_deref().is_some_and(may_be_clear)) {
            *fate = Some(if is_taken_back { QueuedClear::TakenBack } else { QueuedClear::Running });
        }
        match operation {
            Some("dequeue") => self.dequeued.push((position, left.unwrap_or_default())),
            _ if is_taken_back => {
                self.prompts.extend(content.or(left).map(|text| Prompt::new(position, PromptOrigin::TakenBack, text)));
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
