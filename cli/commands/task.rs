use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, Subcommand};
use ctxswitch_claude::process::{self, Role};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::{Pid, SessionId, clock, text, texts};
use ctxswitch_store::{Logs, Sought, Store};
use ctxswitch_supervisor::manual;
use ctxswitch_sys::os;
use ctxswitch_tasks::{Attempt, Board, COMPLETED, Claimant, ClaimantName, Claimed, Entry, Held, TaskName};
use serde::Serialize;
use serde_json::json;

use super::args;
use super::globals::Globals;
use super::task_answers::{self, Activity, Answer};
use crate::output::{self, Exit, Output};

/// Share out the checkboxes of TODO.md between sessions
#[derive(Args)]
#[command(
    after_help = "Examples:\n  ctxswitch task claim        Take the next free task\n  ctxswitch task release T034"
)]
pub struct Task {
    #[command(subcommand)]
    action: Action,
    /// The folder with TODO.md [default: the nearest one upwards]
    #[arg(long, global = true, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Like --project, and `status` and `stats` answer with context-reset's JSON
    #[arg(long, global = true, value_name = "DIR", conflicts_with = "project")]
    project_dir: Option<OsString>,
    /// Act for this session, or under this name, and answer with context-reset's JSON
    #[arg(long, global = true, value_name = "ID", value_parser = word)]
    session: Option<String>,
    /// The claim lapses when this process ends, unless --session names a running session
    #[arg(long, global = true, value_name = "PID", value_parser = clap::value_parser!(u32).range(1..))]
    pid: Option<u32>,
}

#[derive(Subcommand)]
enum Action {
    /// Show the next free task. With --session, claim it
    Next,
    /// Claim a task, or the next free one. The claim lapses when the calling session exits
    Claim { id: Option<String> },
    /// Give up a claim, or all of the caller's
    Release {
        id: Option<String>,
        /// Also if another session holds it
        #[arg(long)]
        force: bool,
        /// How it went, such as `failed` or `blocked`. `completed`, the default with --session, counts as finished in `stats`
        #[arg(long, value_name = "WORD", value_parser = ctxswitch_tasks::known_status)]
        status: Option<&'static str>,
    },
    /// Have a session try a task again that was set aside
    Retry { id: String },
    /// List every task, and who holds it
    Status,
    /// Count the tasks, and show how many each chain has finished and in what time
    Stats,
}

#[derive(Serialize)]
struct Stats {
    total: usize,
    done: usize,
    claimed: usize,
    open: usize,
    blocked: usize,
    /// In the order of their first claims.
    chains: Vec<ChainStats>,
}

#[derive(Serialize)]
struct ChainStats {
    chain: String,
    finished: usize,
    /// From claim to finish, summed over those tasks.
    seconds: f64,
    tasks: Vec<TaskName>,
}

#[derive(Serialize)]
struct BothStats {
    #[serde(flatten)]
    theirs: Activity,
    #[serde(flatten)]
    ours: Stats,
}

impl Stats {
    fn of(entries: &[Entry], attempts: &[Attempt]) -> Self {
        let done = entries.iter().filter(|entry| entry.task.done).count();
        let claimed = entries.iter().filter(|entry| !entry.task.done && entry.claimed_by.is_some()).count();
        let blocked = entries.iter().filter(|entry| entry.blocked && entry.claimed_by.is_none()).count();
        let mut workers = Vec::new();
        for worker in attempts.iter().map(Attempt::worker) {
            workers.extend((!workers.contains(&worker)).then_some(worker));
        }
        let of_chain = |chain: String| {
            let finished = Vec::from_iter(attempts.iter().filter(|it| it.is_finished() && it.worker() == chain));
            let took: Duration = finished.iter().filter_map(|it| Some(it.ended_at()?.since(it.began))).sum();
            let tasks = Vec::from_iter(finished.iter().map(|attempt| attempt.id.clone()));
            ChainStats { chain, finished: tasks.len(), seconds: took.as_secs_f64(), tasks }
        };
        let (total, chains) = (entries.len(), workers.into_iter().map(of_chain).collect());
        let open = entries.iter().filter(|it| it.task.is_open() && !it.blocked && it.claimed_by.is_none()).count();
        Self { total, done, claimed, open, blocked, chains }
    }

    fn describe(&self) -> String {
        let Self { total, done, claimed, open, blocked, chains } = self;
        let blocked = if *blocked > 0 { format!(", {blocked} blocked") } else { String::new() };
        let mut text = format!("{total} tasks: {done} done, {claimed} claimed, {open} open{blocked}\n");
        for ChainStats { chain, finished, seconds, .. } in chains.iter().filter(|chain| chain.finished > 0) {
            let (chain, took) = (text::sanitize_line(chain), clock::brief(Duration::from_secs_f64(*seconds)));
            text += &format!("  {chain}  {finished} finished in {took}\n");
        }
        text
    }
}

fn word(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() || text.len() > 200 { Err("give 1 to 200 bytes of text") } else { Ok(text.into()) }
}

fn line(entry: &Entry) -> String {
    let state = match entry.claimed_by {
        _ if entry.task.done => "done".into(),
        _ if entry.blocked => "blocked".into(),
        None if entry.task.left_out.is_some() => "left out".into(),
        Some(seat) => format!("pid {}", seat.pid),
        None => "open".into(),
    };
    text::sanitize_line(&format!("{:<9} {state:<11} {}", entry.task.id, entry.task.text)) + "\n"
}

impl Task {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        // Only context-reset's scripts give these flags and no `--json`, and they parse that tool's JSON.
        let is_their_line = self.session.is_some() || self.project_dir.is_some();
        let answers_as_theirs = is_their_line && !globals.output.json;
        let folder = self.project.or(self.project_dir.map(|dir| Path::new(".").join(dir)));
        let named = folder.is_some();
        let here = args::project(folder)?;
        let above = here.ancestors().find(|dir| named || dir.join("TODO.md").exists());
        let claimant = claimant(&globals.store_for(&here), self.session, self.pid.map(Pid))?;
        let nearest =
            Some(Board::find(&globals.store_for(&here), &here)).filter(|board| !named && board.list().exists());
        let project = above.unwrap_or(&here);
        let board = nearest.unwrap_or_else(|| Board::new(&globals.store_for(project), project));
        board.warnings().iter().for_each(output::warn);
        let one = |entry: Option<Entry>| {
            globals.done(&json!({"task": entry}), |_| entry.as_ref().map_or("No task is free.".into(), line))
        };
        let must_end_turn = || {
            let is_stepwise =
                manual::calling_process().is_ok() && globals.context_for(&here).config.keep_going.is_stepwise();
            Ok::<_, Error>(is_stepwise && !board.ticked_by(claimant.seat)?.is_empty())
        };
        let is_named = claimant.name.is_some();
        match self.action {
            Action::Next if !is_named => one(board.entries()?.into_iter().find(Entry::is_free)),
            Action::Next | Action::Claim { .. } if must_end_turn()? => match answers_as_theirs {
                true => answer(&Answer::withheld(texts::END_TURN_AFTER_TASK)),
                false => globals.done(&json!({"task": null, "next": texts::END_TURN_AFTER_TASK}), |_| {
                    texts::END_TURN_AFTER_TASK.into()
                }),
            },
            Action::Claim { id } if !is_named => one(board.claim(claimant.seat, id.as_deref())?),
            Action::Next | Action::Claim { id: None } if answers_as_theirs => {
                answer(&Answer::of_next(board.claim_as(&claimant, None)?, &board)?)
            }
            Action::Claim { id } if answers_as_theirs => {
                answer(&Answer::of_claim(board.claim_as(&claimant, id.as_deref())?))
            }
            Action::Next => one(claim_by_name(&board, &claimant, None)?),
            Action::Claim { id } => one(claim_by_name(&board, &claimant, id.as_deref())?),
            Action::Release { id, force, status } => {
                // context-reset releases a claim whoever holds it, and takes that to be its completion.
                let status = status.or(is_named.then_some(COMPLETED));
                let released = board.release(&claimant, id.as_deref(), force || is_named, status)?;
                match status.filter(|_| answers_as_theirs && is_named) {
                    Some(status) => answer(&Answer::of_release(released.into_iter().next(), status)),
                    None => globals
                        .done(&json!({"released": released}), |_| format!("Released {} claim(s).", released.len())),
                }
            }
            Action::Retry { id } => {
                let session = ctxswitch_supervisor::retry_task(&globals.store_for(project), &board, &id)?
                    .map(|seat| seat.session.id);
                globals.done(&json!({"task": id, "session_id": session}), |_| match &session {
                    Some(session) => format!("Session {:.8} has {id} again, and is told to go on.", session.as_str()),
                    None => format!("{id} is open again. No session here has `keep_going`, so tell one to do it."),
                })
            }
            Action::Status if answers_as_theirs => report(&task_answers::Status::of(&board)?),
            Action::Status => {
                let entries = board.entries()?;
                globals.done(&json!({"tasks": entries}), |_| entries.iter().map(line).collect())
            }
            Action::Stats if answers_as_theirs => {
                let attempts = board.attempts()?;
                let ours = Stats::of(&task_answers::entries(&board)?, &attempts);
                report(&BothStats { theirs: Activity::of(&board, &attempts), ours })
            }
            Action::Stats => globals.done(&Stats::of(&board.entries()?, &board.attempts()?), Stats::describe),
        }
    }
}

/// A claim lasts as long as the session that is named, else the process that is named, else the calling session.
/// Outside a session, it lasts as long as the shell or script that made it.
fn claimant(store: &Store, session: Option<String>, pid: Option<Pid>) -> Result<Claimant> {
    let running = session.as_ref().and_then(|id| process_of(store, &id.parse().ok()?));
    let lapsed = |pid| {
        crate::output::warn(format!("there is no process {pid}, so its claim lapses at once"));
        SeatId { pid, start: 0 }
    };
    let named = || pid.map(|pid| os::seat_of(pid).unwrap_or_else(|| lapsed(pid)));
    let seat = running.or_else(named).or_else(|| manual::calling_process().ok()).or_else(calling_shell);
    let seat = seat.ok_or_else(|| Error::refused("the caller has gone", "Run it again."))?;
    Ok(Claimant::new(
        store,
        seat,
        session.map(if running.is_some() { ClaimantName::Session } else { ClaimantName::Label }),
    ))
}

/// A pipeline runs in a copy of its shell, which has the same arguments and ends at once.
fn calling_shell() -> Option<SeatId> {
    let (parent, arguments) = (os::parent_seat()?, |pid| os::started_with(pid).map(|started| started.arguments));
    let own = arguments(parent.pid);
    let copies = os::lineage(parent.pid).take_while(|pid| own.is_some() && arguments(*pid) == own);
    copies.last().and_then(os::seat_of).or(Some(parent))
}

/// The process that runs this session, or the session that has taken its work over.
fn process_of(store: &Store, session: &SessionId) -> Option<SeatId> {
    let chain = store.find_chain(Sought::Session(session));
    let latest = chain.as_ref().and_then(|chain| chain.last_successor_of(session)).unwrap_or(session).clone();
    let watched = store.live_seats().into_iter().flatten().flatten().find(|seat| seat.session.id == latest);
    let claude_dir = process::config_dir();
    let runs_it = |seat: &SeatId| {
        let role = Role::of(&claude_dir, seat.pid);
        role.describes(*seat) && role.session_id.as_ref() == Some(&latest)
    };
    let registered = || process::registered_pids(&claude_dir).into_iter().filter_map(os::seat_of).find(runs_it);
    watched.map(|seat| seat.id).or_else(registered)
}

/// `--session` with `--json`: the answer and the refusals are those of a plain claim.
fn claim_by_name(board: &Board, claimant: &Claimant, id: Option<&str>) -> Result<Option<Entry>> {
    id.map(|id| board.check_open(id)).transpose()?;
    let id = match board.claim_as(claimant, id)? {
        Claimed::Already(held) if !claimant.holds(&held) => {
            let why = format!("{} holds {}", task_answers::owner(&held), held.id);
            return Err(Error::refused(why, "`ctxswitch task status` lists the tasks."));
        }
        Claimed::Now(id) | Claimed::Already(Held { id, .. }) => id,
        Claimed::NothingFree => return Ok(None),
    };
    Ok(board.entries()?.into_iter().find(|entry| entry.task.id == id))
}

/// One line, spaced as Python writes it, since a shell script may search it for `"claimed": true`.
fn answer(answer: &Answer) -> Result<Exit> {
    let pretty = serde_json::to_string_pretty(answer).map_err(std::io::Error::from)?;
    let lines = pretty.lines().map(str::trim_start);
    output::say(String::from_iter(lines.flat_map(|line| [line, if line.ends_with(',') { " " } else { "" }])));
    Ok(Exit::Success)
}

fn report(value: &impl Serialize) -> Result<Exit> {
    Output { json: true }.print(value, |_| String::new());
    Ok(Exit::Success)
}
