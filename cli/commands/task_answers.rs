//! The JSON of context-reset's `task_claims.py`, which its scripts parse.

use std::collections::BTreeMap;

use ctxswitch_rules::Pid;
use ctxswitch_rules::error::Result;
use ctxswitch_tasks::{Attempt, AttemptEnd, Board, Claimed, Entry, Held, TaskName};
use serde::Serialize;

/// The answer of `claim`, `next` and `release`. Each has only some of the fields.
#[derive(Default, Serialize)]
pub struct Answer {
    /// For `next` it is always there, and null if there is no task.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<Option<TaskName>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    claimed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    released: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    task: Option<TaskName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    already_mine: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    claimed_tasks: Option<BTreeMap<String, String>>,
}

/// context-reset shows this much of a session's id.
fn short(session: &str) -> String {
    session.chars().take(12).collect()
}

pub fn owner(held: &Held) -> String {
    held.session.as_deref().map_or_else(|| format!("pid {}", held.seat.pid), short)
}

/// To context-reset, a missing list is an empty one.
pub fn entries(board: &Board) -> Result<Vec<Entry>> {
    if board.list().exists() { board.entries() } else { Ok(Vec::new()) }
}

fn project(board: &Board) -> String {
    board.list().parent().and_then(|dir| dir.file_name()).unwrap_or_default().to_string_lossy().into()
}

impl Answer {
    pub fn of_claim(claimed: Claimed) -> Self {
        let refused = Self { claimed: Some(false), ..Self::default() };
        match claimed {
            Claimed::Now(id) => Self { claimed: Some(true), task: Some(id), ..Self::default() },
            Claimed::Already(held) => Self { owner: Some(owner(&held)), reason: Some("already_claimed"), ..refused },
            Claimed::NothingFree => Self { reason: Some("all_claimed"), ..refused },
        }
    }

    pub fn of_next(claimed: Claimed, board: &Board) -> Result<Self> {
        let taken = |id| Self { next: Some(Some(id)), claimed: Some(true), ..Self::default() };
        let none = |reason| Self { next: Some(None), reason: Some(reason), ..Self::default() };
        Ok(match claimed {
            Claimed::Now(id) => taken(id),
            Claimed::Already(held) => Self { already_mine: Some(true), ..taken(held.id) },
            Claimed::NothingFree if entries(board)?.iter().all(|entry| entry.task.done) => none("no_unchecked_tasks"),
            Claimed::NothingFree => {
                let owners = board.held()?.iter().map(|held| (held.id.to_string(), owner(held))).collect();
                Self { claimed_tasks: Some(owners), ..none("all_claimed") }
            }
        })
    }

    pub fn of_release(released: Option<TaskName>, status: &str) -> Self {
        match released {
            Some(id) => Self { released: Some(true), task: Some(id), status: Some(status.into()), ..Self::default() },
            None => Self { released: Some(false), reason: Some("not_claimed"), ..Self::default() },
        }
    }

    pub fn withheld(reason: &'static str) -> Self {
        Self { next: Some(None), claimed: Some(false), reason: Some(reason), ..Self::default() }
    }
}

#[derive(Serialize)]
pub struct Status {
    project: String,
    unchecked_tasks: Vec<TaskName>,
    claims: BTreeMap<String, Claim>,
    available: Vec<TaskName>,
    /// The open tasks whose latest claim has lapsed.
    released_dead: Vec<TaskName>,
}

#[derive(Serialize)]
struct Claim {
    session: String,
    pid: Pid,
    alive: bool,
    since: String,
}

impl Status {
    pub fn of(board: &Board) -> Result<Self> {
        let (entries, attempts) = (entries(board)?, board.attempts()?);
        let ids = |wanted: &dyn Fn(&Entry) -> bool| {
            Vec::from_iter(entries.iter().filter(|entry| wanted(entry)).map(|entry| entry.task.id.clone()))
        };
        let has_lapsed = |entry: &Entry| {
            let latest = attempts.iter().rfind(|attempt| attempt.id == entry.task.id);
            entry.is_free() && latest.is_some_and(|attempt| attempt.end == Some(AttemptEnd::Lapsed))
        };
        let unchecked_tasks = ids(&|entry| !entry.task.done);
        let claim = |held: &Held| {
            let since = held.since.map_or("?".into(), |since| since.to_string());
            (held.id.to_string(), Claim { session: owner(held), pid: held.seat.pid, alive: true, since })
        };
        Ok(Self {
            project: project(board),
            claims: board.held()?.iter().filter(|held| unchecked_tasks.contains(&held.id)).map(claim).collect(),
            available: ids(&Entry::is_free),
            released_dead: ids(&has_lapsed),
            unchecked_tasks,
        })
    }
}

#[derive(Serialize)]
pub struct Activity {
    project: String,
    total_claims: usize,
    total_completions: usize,
    auto_released_dead: usize,
    sessions: BTreeMap<String, SessionActivity>,
    /// The tasks that were claimed more than once, and by whom.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    duplicate_work: BTreeMap<String, Vec<String>>,
}

#[derive(Serialize)]
struct SessionActivity {
    tasks_claimed: usize,
    tasks_completed: usize,
    tasks: Vec<String>,
    active_period: String,
}

impl Activity {
    pub fn of(board: &Board, attempts: &[Attempt]) -> Self {
        // context-reset counts every release as a completion, whatever its status.
        let is_completed = |attempt: &Attempt| attempt.ended_at().is_some();
        let (mut sessions, mut duplicate_work) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::<_, Vec<_>>::new());
        for attempt in attempts {
            let name = short(&attempt.session.clone().unwrap_or_else(|| attempt.worker()));
            sessions.entry(name.clone()).or_default().push(attempt);
            duplicate_work.entry(attempt.id.to_string()).or_default().push(name);
        }
        duplicate_work.retain(|_, names| names.len() > 1);
        let summary = |own: Vec<&Attempt>| {
            let times = own.iter().flat_map(|attempt| [Some(attempt.began), attempt.ended_at()]).flatten();
            let mut tasks = Vec::from_iter(own.iter().map(|attempt| attempt.id.to_string()));
            tasks.sort();
            tasks.dedup();
            let (first, last) = (times.clone().min().unwrap_or_default(), times.max().unwrap_or_default());
            SessionActivity {
                tasks_claimed: own.len(),
                tasks_completed: own.iter().filter(|attempt| is_completed(attempt)).count(),
                tasks,
                active_period: format!("{first} → {last}"),
            }
        };
        Self {
            project: project(board),
            total_claims: attempts.len(),
            total_completions: attempts.iter().filter(|attempt| is_completed(attempt)).count(),
            auto_released_dead: attempts.iter().filter(|attempt| attempt.end == Some(AttemptEnd::Lapsed)).count(),
            sessions: sessions.into_iter().map(|(name, own)| (name, summary(own))).collect(),
            duplicate_work,
        }
    }
}
