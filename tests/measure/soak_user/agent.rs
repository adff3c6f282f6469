//! An agent that does as it is told and no more. Once it has written a checkpoint it rests until somebody tells it to
//! go on, and a new session knows only what its handoff holds.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::json;

use super::plan::Moment;
use crate::harness::agent::{Conversation, Move, bash, between, checkpoint};

/// The user's words that send it back to work.
pub const GO_ON: &str = "Go on counting";
/// What the numbered words in a conversation begin with: a finished step of work, something that the user typed, and
/// the output of a `!` command.
pub const STEP: &str = "step-";
pub const MARK: &str = "mark-";
pub const OUTPUT: &str = "output-";

/// The limit that the harness installs.
const LIMIT: u64 = 60_000;
const TOKENS_PER_REPLY: u64 = 15_000;
/// The limit is off once the agent has worked through this many tokens above it, with no ask.
const LONGEST_UNASKED: u64 = 90_000;
/// How long the replies round a checkpoint take, so that keys can land on either side of them.
const THINKING: Duration = Duration::from_millis(200);

pub fn tokens(heard: &Conversation) -> u64 {
    TOKENS_PER_REPLY * (heard.replies + 1)
}

/// Every number that follows `prefix` and ends in a full stop.
pub fn numbers(text: &str, prefix: &str) -> BTreeSet<usize> {
    text.split(prefix).skip(1).filter_map(|rest| rest.split_once('.')?.0.parse().ok()).collect()
}

/// The handoff that this session was told of.
pub fn handoff_path(heard: &Conversation) -> Option<&str> {
    between(&heard.told, "The handoff is ", " - ")
        .or(between(&heard.told, "] Read all of ", " and continue the task."))
        .or(between(&heard.told, "] Your handoff is above, copied from ", " for you."))
}

#[derive(Clone)]
pub struct Progress {
    /// How often each moment has come, in the order of [`Moment`].
    pub moments: [u32; 4],
    pub resets: u32,
    /// The task is finished after this many resets. It has no end until that is set.
    pub last_reset: Option<u32>,
    pub is_finished: bool,
    pub is_limit_off: bool,
    pub last_heard: Instant,
    unasked_tokens: u64,
}

pub struct Agent(Mutex<Progress>);

impl Agent {
    pub fn new() -> Self {
        Self(Mutex::new(Progress {
            moments: [0; 4],
            resets: 0,
            last_reset: None,
            is_finished: false,
            is_limit_off: false,
            last_heard: Instant::now(),
            unasked_tokens: 0,
        }))
    }

    pub fn progress(&self) -> Progress {
        self.0.lock().unwrap().clone()
    }

    pub fn finish_after(&self, more_resets: u32) {
        let mut progress = self.0.lock().unwrap();
        progress.last_reset = Some(progress.resets + more_resets);
    }

    pub fn reply(&self, heard: &Conversation) -> Move {
        let (next, moment) = decide(heard, &mut self.0.lock().unwrap());
        let note = |moment: Moment| self.0.lock().unwrap().moments[moment as usize] += 1;
        // Through the mod, the first request has the handoff already.
        if let Some(moment) = moment.or((heard.replies == 0 && heard.has_bootstrap()).then_some(Moment::Bootstrap)) {
            note(moment);
            std::thread::sleep(THINKING);
        }
        // Most turns end at the Write, with no further request.
        (moment == Some(Moment::Ask)).then(|| note(Moment::Checkpoint));
        next
    }
}

fn decide(heard: &Conversation, progress: &mut Progress) -> (Move, Option<Moment>) {
    let (told, say) = (&heard.told, |text: &str| Move::Say(text.into()));
    let last = |phrases: &[&str]| phrases.iter().filter_map(|phrase| told.rfind(phrase)).max();
    let asked = last(&["checkpoint to /", "Save it to /"]);
    let written = last(&["File created successfully", "has been updated"]);
    let called_off = last(&["Carry on with the task in this session"]);
    let is_asked = asked > written.max(called_off);
    (progress.last_heard, progress.resets) = (Instant::now(), progress.resets.max(heard.resets()));

    if let Some(path) = handoff_path(heard).filter(|_| !told.contains("# Handoff")) {
        // The announcement of a clear only says that a prompt will follow.
        let prompts = [
            "] Read all of ",
            "] Your handoff is above",
            "previous session was cleared",
            "You have not read your handoff",
            GO_ON,
        ];
        progress.unasked_tokens = 0;
        return match is_asked || last(&prompts).is_some() {
            true => (Move::Call("Read", json!({"file_path": path})), Some(Moment::Bootstrap)),
            false => (say("Noted."), None),
        };
    }
    if let Some(at) = asked.filter(|_| is_asked) {
        progress.unasked_tokens = 0;
        let path = told[at..].split_whitespace().find(|word| word.starts_with('/')).unwrap();
        return (Move::Call("Write", json!({"file_path": path, "content": notes(told)})), Some(Moment::Ask));
    }
    if written > called_off.max(last(&[GO_ON])) {
        let is_new = written >= Some(told.len() - heard.news.len());
        return if is_new { (say("Checkpoint saved."), Some(Moment::Checkpoint)) } else { (say("Noted."), None) };
    }
    if !told.contains("Count on") {
        return (say("I know of no task."), None);
    }
    if progress.last_reset.is_some_and(|last| heard.resets() >= last) {
        progress.is_finished = true;
        return (say("All done."), None);
    }
    if progress.unasked_tokens >= LONGEST_UNASKED {
        progress.is_limit_off = true;
        return (say("My context is far over the limit."), None);
    }
    progress.unasked_tokens += if tokens(heard) >= LIMIT { TOKENS_PER_REPLY } else { 0 };
    let step = numbers(told, STEP).last().map_or(1, |done| done + 1);
    // The sleep lets the transcript catch up.
    (bash(&format!("sleep 0.15; echo {STEP}{step}.")), None)
}

/// A checkpoint with its work and what the user's commands printed. Carrying the prompts is ctxswitch's job.
fn notes(told: &str) -> String {
    let words = |prefix: &'static str| numbers(told, prefix).into_iter().map(move |n| format!("{prefix}{n}."));
    let mut notes = checkpoint();
    notes["completed"] = words(STEP).chain(words(OUTPUT)).collect();
    notes.to_string()
}
