//! `handoff.md`: the user's words, the tool's facts and the agent's notes, kept apart and within a bound.

mod last_command;
mod learnt;
mod memory;
mod messages;

use std::path::{Path, PathBuf};

pub use last_command::LastCommand;
pub use learnt::{Learnt, Lesson, LessonKind};
pub use memory::{Memory, MemoryChange};
pub use messages::{MessageKind, UserMessage, UserMessages};

use crate::checkpoint::Checkpoint;
use crate::reset::{OldSession, Request, StopRecord};
use crate::text::{self, sanitize_line, short_commit, to_the_second};
use crate::texts::handoff as texts;

/// Claude Code's Read stops at 25,000 tokens.
pub const MAX_BYTES: usize = 32 * 1024;
const MAX_FACTS: usize = 5 * 1024;
/// The checkpoint and the lessons get this much even when the user's typed words would take it all.
const MIN_NOTES: usize = 6 * 1024;
/// For what the old session did after its checkpoint.
const MAX_LATE_WORK: usize = 6 * 1024;

const MIN_LESSONS: usize = 3 * 1024;
/// If there is pasted text, they leave it this much.
const MIN_PASTED: usize = 4 * 1024;

/// The typed words, if the handoff has no room for them. The new session must then read this file too.
pub const TYPED_WORDS: &str = "user-words.md";
/// More than this would fill the new session.
const MAX_TYPED_WORDS: usize = 160 * 1024;
const ALL_WORDS: &str = "user-words-whole.md";
const ALL_LESSONS: &str = "decisions.md";
/// The files that grow with the whole chain. Those of an earlier handoff say nothing that a later one's lack.
pub const CUMULATIVE_FILES: [&str; 3] = [TYPED_WORDS, ALL_WORDS, ALL_LESSONS];

#[derive(Debug, Clone, Default)]
pub struct Git {
    pub branch: String,
    pub head: String,
    pub changed: Vec<String>,
    /// The commit at which the chain began.
    pub first: Option<String>,
}

pub struct Handoff<'a> {
    pub request: &'a Request,
    pub folder: &'a Path,
    pub checkpoint: &'a Checkpoint,
    pub stop: &'a StopRecord,
    /// `None` if prompts are not kept.
    pub words: Option<&'a UserMessages>,
    pub learnt: &'a Learnt,
    pub git: Option<Git>,
    pub last_command: Option<LastCommand>,
    /// What the API answered, if that is the reason for this reset.
    pub refusal: Option<String>,
    pub digest: Option<PathBuf>,
    /// The digest of what the old session did after its checkpoint, if it went on. It is empty if none is kept.
    pub late_work: Option<String>,
    /// How the agent runs `recall`, if it may.
    pub recall_command: Option<String>,
    /// The command to run after reading, if a Read does not count.
    pub ack_command: Option<String>,
}

#[derive(Default)]
pub struct Rendered {
    pub text: String,
    /// Files that the text names, in the same folder.
    pub overflow: Vec<(PathBuf, String)>,
}

fn shown(path: &Path) -> String {
    sanitize_line(&path.to_string_lossy())
}

impl Handoff<'_> {
    pub fn render(&self) -> Rendered {
        let mut overflow = Vec::new();
        let mut within = |name: &str, whole: String, room: usize| {
            if whole.len() <= room {
                return whole;
            }
            let path = self.folder.join(name);
            let pointer = format!("\n\nThis part did not fit. All of it is in {}. Read it there.\n", shown(&path));
            let cut = format!("{}{pointer}", text::head(&whole, room.saturating_sub(pointer.len())));
            overflow.push((path, whole));
            cut
        };
        let (request, no_words) = (self.request, UserMessages::default());
        let words = self.words.unwrap_or(&no_words);
        let opening = texts::opening(request, self.checkpoint, self.ack_command.as_deref());
        let facts = within("facts.md", self.facts(), MAX_FACTS);
        let has_paste = words.words.iter().any(|word| word.kind != MessageKind::Plan && !word.untyped.is_empty());
        let about_words = texts::about_words(self.words.map(|words| words.incomplete), has_paste);
        let about_notes = texts::about_notes(request.forced, self.digest.is_some());
        let late = self.late_work.as_ref().map_or(String::new(), |digest| {
            texts::LATE_WORK.to_owned() + &within("after-checkpoint.md", text::prefixed("| ", digest), MAX_LATE_WORK)
        });
        let command = self.last_command.as_ref().map(LastCommand::render);
        let late = command.into_iter().chain(self.refusal.as_deref().map(texts::refusal)).collect::<String>() + &late;
        let fixed = [&opening, &about_words, texts::FACTS, &facts, &about_notes, &late];
        let room = MAX_BYTES.saturating_sub(fixed.iter().map(|part| part.len()).sum());

        let (typed, whole, lessons) = (words.typed(), words.render_all(), self.lessons());
        let spare = room.saturating_sub(whole.len().min(typed.render_all().len() + MIN_PASTED));
        let notes =
            within("checkpoint.md", self.notes(), spare.saturating_sub(lessons.len().min(MIN_LESSONS)).max(MIN_NOTES));
        let lessons = within(ALL_LESSONS, lessons, spare.saturating_sub(notes.len()).max(MIN_LESSONS));
        let [typed_file, whole_file] = [TYPED_WORDS, ALL_WORDS].map(|name| self.folder.join(name));
        let fit =
            |words: &UserMessages, room, rest: &Path| words.render_within(room, &shown(rest), &shown(&whole_file));
        let fitted = fit(words, room.saturating_sub(notes.len() + lessons.len()), &typed_file);
        let beside = fitted.lacks_typed.then(|| fit(&typed, MAX_TYPED_WORDS, &whole_file));
        if fitted.lacks_pasted || beside.as_ref().is_some_and(|beside| beside.lacks_typed) {
            overflow.push((whole_file, whole));
        }
        overflow.extend(beside.map(|beside| (typed_file, beside.text)));
        let parts = [&opening, &about_words, &fitted.text, texts::FACTS, &facts, &about_notes, &notes, &lessons, &late];
        Rendered { text: parts.concat(), overflow }
    }

    /// The most needed come first, because the end is what overflows.
    fn facts(&self) -> String {
        let (request, checkpoint, project) = (self.request, self.checkpoint, &self.request.place.project);
        let mut facts = String::new();
        let mut add = |name: &str, value: &str| facts += &format!("- {name}: {}\n", sanitize_line(value));
        let directory = request.cwd.as_ref().unwrap_or(project);
        let worktree = checkpoint.worktree.as_ref().unwrap_or(directory);
        add(if worktree == project { "Worktree" } else { "Worktree (go back there)" }, &shown(worktree));
        (directory != worktree).then(|| add("Directory at the checkpoint", &shown(directory)));
        add("Time of this reset", &to_the_second(request.created_at));
        self.recall_command
            .iter()
            .for_each(|command| add("To search all earlier sessions", &format!("{command} WORDS")));
        request.instructions.iter().for_each(|path| add("Loaded by Claude Code", &shown(path)));
        checkpoint.instructions.iter().for_each(|path| add("Instruction file", &shown(path)));
        checkpoint.authority_sources.iter().for_each(|path| add("Authority file", &shown(path)));
        if let Some(goal) = self.words.and_then(|words| words.goal.as_ref()) {
            add("The user's /goal, which was active and still applies", goal);
        }
        let (task_is, job_is) = match request.launch.as_ref().map(|launch| launch.old) {
            None => ("still running", "still set"),
            Some(OldSession::Keep) => ("left to the previous process", "left to the previous process"),
            Some(_) => ("lost with the previous process", "lost with the previous process; set it again"),
        };
        self.stop.background.iter().for_each(|task| add(&format!("Background task, {task_is}"), task));
        self.stop.schedules.iter().for_each(|job| add(&format!("Scheduled job, {job_is}"), job));
        self.digest.iter().for_each(|path| add("Digest of the last session", &shown(path)));
        self.learnt.skills.iter().for_each(|skill| add("Skill in use; load it again if it still applies", skill));
        // What the agent says after it has written a checkpoint only repeats that.
        let is_whole_reply_news = request.declared.is_some() || request.forced.is_some() || request.launch.is_some();
        let reply = self.stop.last_reply.as_ref().filter(|_| is_whole_reply_news).or(self.stop.answer.as_ref());
        reply.iter().for_each(|reply| add("The agent's last reply", &text::clip(reply, 1200)));
        let git = self.git.as_ref();
        git.iter().for_each(|git| add("Branch", &git.branch));
        git.iter().for_each(|git| add("HEAD", &git.head));
        self.learnt.open_items.iter().for_each(|item| add("Open in your last task list", &text::clip(item, 300)));
        // Claude Code itself lists the latest commits.
        let first = git.and_then(|git| git.first.as_ref().filter(|first| **first != git.head));
        first.iter().for_each(|first| add("This work began at commit", &short_commit(first)));
        git.iter().flat_map(|git| &git.changed).for_each(|file| add("Changed", file));
        facts
    }

    /// Every line of the agent's stands behind a bar, so none can pass for a heading or a fence.
    fn notes(&self) -> String {
        let checkpoint = self.checkpoint;
        let mut notes = format!("task: {}\nnext_action: {}\n", checkpoint.task, checkpoint.next_action);
        if let Some(note) = &self.request.note {
            notes += &format!("note given with the request: {note}\n");
        }
        for (name, lines) in checkpoint.notes.iter().filter(|(name, _)| !Learnt::FIELDS.contains(&name.as_str())) {
            match lines.as_slice() {
                [] => {}
                [line] => notes += &format!("{name}: {line}\n"),
                lines => notes += &format!("{name}:\n- {}\n", lines.join("\n- ")),
            }
        }
        text::prefixed("| ", &notes)
    }

    fn lessons(&self) -> String {
        let lines =
            String::from_iter(self.learnt.lessons.iter().rev().map(|lesson| text::prefixed("| ", &lesson.to_string())));
        let retired = Some(self.learnt.retired()).filter(|ids| !ids.is_empty()).map(|ids| texts::retired(&ids));
        let lines = lines + &retired.unwrap_or_default();
        if lines.is_empty() { lines } else { format!("{}{lines}", texts::LESSONS) }
    }
}
