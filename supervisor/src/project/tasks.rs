//! What `keep_going` needs to know of `TODO.md`, and the check of a task that has been ticked.

use std::collections::HashSet;
use std::time::Duration;

use ctxswitch_claude::event::Event;
use ctxswitch_claude::settings;
use ctxswitch_rules::chain::Happening;
use ctxswitch_rules::drive::{Command, World};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Attention, Errand, Input, Review};
use ctxswitch_rules::{text, texts};
use ctxswitch_store::{Logs, Store};
use ctxswitch_sys::os::{self, RunError};
use ctxswitch_tasks::{Attempt, Board, Entry, Failure, MAX_FAILURES, TaskName};

use crate::context::Context;
use crate::session::{access, sessions};

/// How much of a check's output the agent is shown.
const MAX_OUTPUT: usize = 4000;
/// What a Stop hook needs after the check.
const HOOK_RESERVE: Duration = Duration::from_secs(10);

fn board(context: &Context, seat: &Seat) -> Option<Board> {
    Some(Board::find(&context.store, &seat.place.project)).filter(|board| board.list().exists())
}

pub fn names<'a>(tasks: impl IntoIterator<Item = &'a TaskName>) -> String {
    text::sanitize_line(&Vec::from_iter(tasks.into_iter().map(ToString::to_string)).join(", "))
}

/// What sends the agent on: back to a task whose check has failed, or to the next.
pub fn message(context: &Context, seat: &Seat) -> String {
    let (settings, board) = (&context.config.keep_going, board(context, seat));
    let (set_aside, failed): (Vec<_>, Vec<_>) = board.iter().flat_map(Board::failures).partition(Failure::is_final);
    let entries = board.and_then(|board| board.entries().ok()).unwrap_or_default();
    let is_held = |failure: &&Failure| {
        entries.iter().any(|entry| entry.task.id == failure.id && entry.claimed_by == Some(seat.id))
    };
    if let Some(failure) = failed.iter().find(is_held) {
        return texts::check_failed(&names([&failure.id]), MAX_FAILURES - failure.count, &failure.output);
    }
    let usual = if settings.is_stepwise() { texts::KEEP_GOING_STEPWISE } else { texts::KEEP_GOING };
    let program = [("ctxswitch", os::shell_program(access::program_for(&seat.place)))];
    let aside = (!set_aside.is_empty()).then(|| texts::set_aside(&names(set_aside.iter().map(|failure| &failure.id))));
    let asked =
        names(entries.iter().filter(|entry| entry.awaits_answer && !entry.task.done).map(|entry| &entry.task.id));
    let asked = (!asked.is_empty()).then(|| texts::wait_for_answer(&asked));
    text::fill(settings.message.as_deref().unwrap_or(usual), &program)
        + &String::from_iter(aside.into_iter().chain(asked))
}

pub fn set_aside(context: &Context, seat: &Seat) -> Option<Attention> {
    let failures = context.config.keep_going.check.as_ref().and_then(|_| board(context, seat))?.failures();
    let ids = names(failures.iter().filter(|failure| failure.is_final()).map(|failure| &failure.id));
    (!ids.is_empty()).then(|| {
        Attention::new(
            format!("{ids} failed the check, and is set aside"),
            format!("`ctxswitch task retry {}` has the agent try again.", ids.split(',').next().unwrap_or_default()),
        )
    })
}

/// Gives a task that was set aside to a session of the list's project, and starts that. The one that had the task is
/// preferred. Without any, the task is only open again.
pub fn retry(store: &Store, board: &Board, id: &str) -> Result<Option<Seat>> {
    let last_holder = board.reopen(id)?;
    let its_board = |seat: &Seat| Board::find(store, &seat.place.project);
    let is_able = |seat: &Seat| {
        its_board(seat).is_shared_with(board) && Context::for_place(store, &seat.place).config.keep_going.enabled
    };
    let seats = sessions::watched(store)?.flatten().filter(|seat| seat.place.interactive && is_able(seat));
    let Some(seat) = seats.max_by_key(|seat| (Some(seat.id) == last_holder, seat.session.counts.work)) else {
        return Ok(None);
    };
    its_board(&seat).claim(seat.id, Some(id))?;
    Context::for_place(store, &seat.place).command(seat.id, Command::Feed(Input::Delegated(Errand::NextTask)))?;
    Ok(Some(seat))
}

/// The open tasks that it has claimed.
pub fn held(context: &Context, seat: &Seat) -> Result<Vec<String>> {
    let entries = board(context, seat).map_or(Ok(Vec::new()), |board| board.entries())?;
    let held = entries.iter().filter(|entry| entry.claimed_by == Some(seat.id) && !entry.task.done);
    Ok(held.map(|entry| entry.task.id.to_string()).collect())
}

/// Those that it has claimed count, or all if it has claimed none. A list that cannot be read proves nothing.
pub fn has_open(context: &Context, seat: &Seat) -> bool {
    let Some((Ok(entries), Ok(attempts))) = board(context, seat).map(|it| (it.entries(), it.attempts())) else {
        return true;
    };
    let claimed = Vec::from_iter(attempts.iter().filter(|attempt| attempt.seat == seat.id).map(|attempt| &attempt.id));
    let is_anothers = |entry: &Entry| entry.claimed_by.is_some_and(|holder| holder != seat.id);
    let is_its = |entry: &Entry| (claimed.is_empty() || claimed.contains(&&entry.task.id)) && !is_anothers(entry);
    entries.iter().any(|entry| entry.task.is_open() && is_its(entry))
}

pub fn has_claimed(context: &Context, seat: &Seat) -> bool {
    let is_its = |attempt: &Attempt| attempt.seat == seat.id || attempt.chain.as_ref() == Some(&seat.session.chain);
    let holds = |board: &Board| board.held().is_ok_and(|all| all.iter().any(|held| held.seat == seat.id));
    board(context, seat).is_some_and(|board| holds(&board) || board.attempts().is_ok_and(|all| all.iter().any(is_its)))
}

/// What in the list may hide a task, if the agent is to be sent through it.
pub fn warnings(context: &Context, seat: &Seat) -> Vec<String> {
    context.config.keep_going.enabled.then(|| board(context, seat)).iter().flatten().flat_map(Board::warnings).collect()
}

/// The tasks that the agent has ticked, and that must be reviewed before it takes another.
pub fn ticked(context: &Context, seat: &Seat) -> Result<Vec<TaskName>> {
    let (settings, is_reviewed) = (&context.config.keep_going, |board: &Board| !board.failures().is_empty());
    let board = settings.enabled.then(|| board(context, seat)).flatten();
    board
        .filter(|board| settings.is_stepwise() || is_reviewed(board))
        .map_or(Ok(Vec::new()), |board| board.ticked_by(seat.id))
}

/// How many tasks the agent has finished, if there is one to send it on to.
pub fn finished_so_far(context: &Context, seat: &Seat) -> Result<Option<usize>> {
    let Some(board) = context.config.keep_going.enabled.then(|| board(context, seat)).flatten() else {
        return Ok(None);
    };
    let entries = board.entries()?;
    let is_open = |entry: &Entry| entry.is_free() || (entry.claimed_by == Some(seat.id) && !entry.task.done);
    // What other sessions finish is no progress of this one's.
    let is_finished = |entry: &&Entry| entry.task.done && entry.claimed_by.is_none_or(|holder| holder == seat.id);
    let has_work = entries.iter().any(is_open) || !ticked(context, seat)?.is_empty();
    Ok(has_work.then(|| entries.iter().filter(is_finished).count()))
}

/// Runs the check, if there is one. It can take minutes, so no lock may be held.
pub fn review(context: &Context, seat: &Seat) -> Result<Review> {
    let (board, ticked) = (Board::find(&context.store, &seat.place.project), &ticked(context, seat)?);
    // A check that cannot be made is not tried at every Stop.
    let failure = check(context, seat).inspect_err(|_| drop(board.note_review(seat.id, ticked, None)))?;
    if !board.note_review(seat.id, ticked, failure.as_deref())? {
        return Ok(Review::StillAtWork);
    } else if failure.is_some() {
        let id = names(ticked);
        let why = format!(
            "{id} has failed its check {MAX_FAILURES} times, and is set aside. `ctxswitch task retry {id}` has the agent try again"
        );
        context.announce(&Notice { task: Some(id), status: "blocked".into(), ..Notice::stall(seat, why) });
    }
    let holds_another = board.entries()?.iter().any(|entry| entry.claimed_by == Some(seat.id) && !entry.is_ticked);
    Ok(if holds_another { Review::StillAtWork } else { Review::Closed })
}

/// The end of its output, if it fails.
fn check(context: &Context, seat: &Seat) -> Result<Option<String>> {
    let (settings, place) = (&context.config.keep_going, &seat.place);
    let Some(program) = &settings.check else { return Ok(None) };
    // A hook that outlasts its timeout is killed, and would leave the agent stopped.
    let installed =
        settings::effective_installation(&place.project, &place.claude_dir).filter(|_| !place.is_headless_run());
    let stop = installed.iter().flat_map(|found| &found.registrations).find(|found| found.event == Event::Stop);
    let allowed =
        stop.map_or(Duration::MAX, |stop| Duration::from_secs(stop.timeout_seconds).saturating_sub(HOOK_RESERVE));
    let tail = |output: &str| text::tail(output.trim_end(), MAX_OUTPUT / 2).to_owned();
    let mut command = program.command(str::to_owned);
    let output = match os::run(command.current_dir(&place.project), b"", settings.check_timeout.min(allowed)) {
        Ok(done) if done.status.success() => return Ok(None),
        Ok(done) => format!("{}\n{}\n({})", tail(&done.stdout), tail(&done.stderr), done.status),
        Err(RunError::Timeout(..)) if allowed < settings.check_timeout => {
            let why = "`keep_going.check` needs longer than the installed Stop hook may take, so the task is unchecked";
            return Err(Error::refused(why, "Run `ctxswitch install` again."));
        }
        Err(RunError::Timeout(limit, [out, err])) => {
            format!("{}\n{}\n(the check timed out after {limit:.0?})", tail(&out), tail(&err))
        }
        Err(error) => format!("(the check {error})"),
    };
    Ok(Some(output.trim().into()))
}

/// Puts the tasks that a seat ticks in its chain's log.
#[derive(Default)]
pub struct Ticks {
    /// Those that were done at the last look, if there has been one.
    done: Option<HashSet<String>>,
}

impl Ticks {
    pub fn attend(&mut self, context: &Context, seat: &Seat) {
        let Ok(tasks) = board(context, seat).map_or(Ok(Vec::new()), |board| board.finished_by(seat.id)) else { return };
        let Some(before) = self.done.replace(tasks.iter().map(|task| task.id.to_string()).collect()) else { return };
        for task in tasks.iter().filter(|task| !before.contains(&task.id.to_string())) {
            let text = if context.config.keep_prompts { task.text.clone() } else { task.id.to_string() };
            let text = text::one_line(&text::clip(text.lines().next().unwrap_or_default(), 200));
            context.store.log_happening(&seat.session.chain, Happening::Ticked { text });
        }
    }
}
