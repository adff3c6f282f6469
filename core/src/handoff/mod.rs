//! `handoff.md`: the user's words, the tool's facts and the agent's notes, kept apart and within a bound.

mod messages;

use std::path::{Path, PathBuf};

pub use messages::{MessageKind, UserMessage, UserMessages};

use crate::checkpoint::Checkpoint;
use crate::reset::{OldSession, Request, StopRecord};
use crate::text::{self, sanitize_line};
use crate::texts;

/// Claude Code's Read stops at 25,000 tokens.
pub const MAX_BYTES: usize = 32 * 1024;
const MAX_FACTS: usize = 5 * 1024;
/// The checkpoint gets this much even when the user's words would take it all.
const MIN_NOTES: usize = 8 * 1024;

#[derive(Debug, Clone, Default)]
pub struct Git {
    pub branch: String,
    pub head: String,
    pub changed: Vec<String>,
}

pub struct Handoff<'a> {
    pub request: &'a Request,
    pub folder: &'a Path,
    pub checkpoint: &'a Checkpoint,
    pub stop: &'a StopRecord,
    /// `None` if prompts are not kept.
    pub words: Option<&'a UserMessages>,
    pub git: Option<Git>,
    /// Other files worth naming, each with what it is.
    pub files: Vec<(&'static str, PathBuf)>,
    /// The command to run after reading, if a Read does not count.
    pub ack_command: Option<String>,
}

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
        let opening =
            texts::handoff_opening(&self.request.id, self.ack_command.as_deref(), self.request.declared.is_some());
        let facts = within("facts.md", self.facts(), MAX_FACTS);
        let about_words = texts::handoff_words(self.words.map(|words| words.incomplete));
        let about_notes = &texts::handoff_notes(self.request.forced);
        let fixed = [&opening, about_words.as_str(), texts::HANDOFF_FACTS, &facts, about_notes];
        let room = MAX_BYTES.saturating_sub(fixed.iter().map(|part| part.len()).sum());
        let all_words = self.words.map(UserMessages::render_all).unwrap_or_default();
        let notes = within("checkpoint.md", self.notes(), room.saturating_sub(all_words.len()).max(MIN_NOTES));
        let rest = self.folder.join("user-words.md");
        let words = self.words.map(|words| words.render_within(room.saturating_sub(notes.len()), &shown(&rest)));
        let words = words.unwrap_or_default();
        let text = [&opening, &about_words, &words, texts::HANDOFF_FACTS, &facts, about_notes, &notes].concat();
        if words != all_words {
            overflow.push((rest, all_words));
        }
        Rendered { text, overflow }
    }

    /// The most needed come first, because the end is what overflows.
    fn facts(&self) -> String {
        let (request, checkpoint) = (self.request, self.checkpoint);
        let mut facts = String::new();
        let mut add = |name: &str, value: &str| facts += &format!("- {name}: {}\n", sanitize_line(value));
        let directory = request.cwd.as_ref().unwrap_or(&request.place.project);
        add("Worktree", &shown(checkpoint.worktree.as_ref().unwrap_or(directory)));
        add("Directory at the checkpoint", &shown(directory));
        add("Chain", &format!("this is reset {}; the previous session was {}", request.number, request.session));
        request.instructions.iter().for_each(|path| add("Instruction file that Claude Code loaded", &shown(path)));
        checkpoint.instructions.iter().for_each(|path| add("Instruction file that the agent names", &shown(path)));
        checkpoint.authority_sources.iter().for_each(|path| add("Authority file that the agent names", &shown(path)));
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
        self.files.iter().for_each(|(what, path)| add(what, &shown(path)));
        add("Checkpoint SHA-256", &request.checkpoint_sha256.to_string());
        if let Some(reply) = &self.stop.last_reply {
            add("The agent's last reply", &text::clip(reply, 1200));
        }
        if let Some(git) = &self.git {
            add("Branch", &git.branch);
            add("HEAD", &git.head);
            git.changed.iter().for_each(|file| add("Changed", file));
        }
        facts
    }

    /// Every line of the agent's stands behind a bar, so none can pass for a heading or a fence.
    fn notes(&self) -> String {
        let checkpoint = self.checkpoint;
        let mut notes = format!("task: {}\nnext_action: {}\n", checkpoint.task, checkpoint.next_action);
        if let Some(note) = &self.request.note {
            notes += &format!("note given with the request: {note}\n");
        }
        for (name, lines) in &checkpoint.notes {
            match lines.as_slice() {
                [] => {}
                [line] => notes += &format!("{name}: {line}\n"),
                lines => notes += &format!("{name}:\n- {}\n", lines.join("\n- ")),
            }
        }
        text::prefixed("| ", &notes)
    }
}
