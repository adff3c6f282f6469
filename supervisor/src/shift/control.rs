//! What the user's commands do to a shift that has begun.

use std::time::Duration;

use ctxswitch_claude::account;
use ctxswitch_claude::options::Options;
use ctxswitch_claude::successor::Carried;
use ctxswitch_rules::drive::Action;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::shift::{EndCause, Retiring, Shift, ShiftEvent, Stage, TaskEvent, TaskKey, Undo};
use ctxswitch_store::Store;
use ctxswitch_sys::{clock, env};

use super::git::Git;
use super::hosting::Hosting;
use super::landing::checked_out;
use super::site::{detach, place_of};
use crate::context::Context;

const DRIVER_WAIT: Duration = Duration::from_secs(10);

/// A tool call gets half a minute to finish, and then the workers are ended.
const STOP_WAIT: Duration = Duration::from_secs(60);

fn ensure_driver(store: &Store, shift: &Shift, options: &[String]) -> Result<()> {
    if store.is_driven(&shift.id) {
        return Ok(());
    }
    detach(store, &shift.id, options)?;
    let has_acted =
        || (store.is_driven(&shift.id) || store.shift(&shift.id).is_ok_and(|now| !now.is_open())).then_some(());
    clock::poll(DRIVER_WAIT, has_acted)
        .ok_or_else(|| Error::refused("the shift's process did not start", "See `ctxswitch doctor`."))
}

/// Goes on after a crash, a reboot or `stop`, with the same terms. `given` are options that could not be stored.
pub fn resume(store: &Store, shift: &Shift, given: &[String], dry_run: bool) -> Result<Action> {
    let (restart, is_stopped) = (&shift.terms.restart, matches!(shift.ending, Some((EndCause::Stopped, _))));
    // `resume` can follow `stop` at once.
    (is_stopped && !dry_run).then(|| clock::poll(STOP_WAIT, || (!store.is_driven(&shift.id)).then_some(())));
    if store.is_driven(&shift.id) {
        return Ok(Action::Left(if shift.ending.is_some() { "it is still ending" } else { "it is running" }.into()));
    } else if !shift.is_open() && !is_stopped {
        return Ok(Action::Left("it has ended. `ctxswitch start` goes on with what is left".into()));
    }
    let given = Options::parse(given.into());
    let is_given = |name: &str| given.flags.iter().any(|flag| name.ends_with(&flag.name));
    if let Some(lacking) = restart.withheld.iter().find(|one| !is_given(&one.name)) {
        let command = format!("ctxswitch resume {} -- OPTIONS", shift.terms.branch);
        return Ok(Action::Refused(format!(
            "its workers had {}, which is not stored. Give it again: `{command}`",
            lacking.name
        )));
    }
    let mut options = Carried { options: Options::parse(restart.options.clone()), dropped: Vec::new() };
    options.add(given);
    let differences =
        account::differences(restart, &env::all(), &options.options, &place_of(&shift.terms), &shift.id.0).join("; ");
    if !differences.is_empty() {
        return Ok(Action::Refused(format!(
            "it would go to another endpoint or account: {differences}. Run this where those are as they were"
        )));
    } else if !dry_run {
        store.append_to_shift(&shift.id, &|_| Vec::from_iter(is_stopped.then_some(ShiftEvent::Resumed)))?;
        ensure_driver(store, shift, &options.words())?;
    }
    Ok(Action::Started { attach: None })
}

/// Its workers stop at their next tool boundary, and their processes are then ended.
pub fn stop(store: &Store, shift: &Shift) -> Result<()> {
    store.append_to_shift(&shift.id, &|now| {
        Vec::from_iter(now.ending.is_none().then_some(ShiftEvent::Ending(EndCause::Stopped)))
    })?;
    ensure_driver(store, shift, &[])
}

/// Removes the worktrees of a shift that is not running. What is in them is committed to their tasks' branches first.
pub fn clear_away(store: &Store, shift: &Shift) -> Result<()> {
    let context = Context::for_place(store, &place_of(&shift.terms));
    let hosting = Hosting { context: &context, shift, options: &[] };
    let attempts = shift.tasks.values().map(|task| &task.attempt).chain(shift.retiring.iter().map(|one| &one.attempt));
    let mut left = attempts.filter(|attempt| store.worktree(&shift.id, &attempt.desk).exists());
    left.try_for_each(|attempt| hosting.retire(&Retiring { attempt: attempt.clone(), landed: None }).map(drop))
}

/// Returns once the task is out again. An error says why it is not.
pub fn undo(store: &Store, shift: &Shift, task: &TaskKey) -> Result<()> {
    let terms = &shift.terms;
    if !matches!(shift.tasks.get(task).map(|task| &task.stage), Some(Stage::Landed { .. })) {
        return Err(Error::refused(format!("{task} has not landed"), "`ctxswitch review` lists the tasks."));
    } else if shift.ending.is_none() && !store.is_driven(&shift.id) {
        return Err(Error::refused(
            "the shift was cut short",
            format!("Run `ctxswitch resume` or `ctxswitch stop {}` first.", terms.branch),
        ));
    } else if let Some(folder) = Git::around(&terms.project)?.checkout_of(&terms.branch)? {
        return Err(Error::refused(checked_out(terms, &folder), ""));
    }
    store.append_to_shift(&shift.id, &|_| vec![ShiftEvent::Task(task.clone(), TaskEvent::UndoWanted)])?;
    loop {
        let now = store.shift(&shift.id)?;
        match now.tasks.get(task).and_then(|task| task.undo.as_ref()) {
            // A driver that starts workers must have the user's options, which only its own watchdog does.
            Some(Undo::Wanted) if now.ending.is_some() => ensure_driver(store, &now, &[])?,
            Some(Undo::Wanted) => {
                let is_driven = clock::poll(DRIVER_WAIT, || store.is_driven(&now.id).then_some(()));
                is_driven.ok_or_else(|| {
                    Error::refused("the shift was cut short", "`ctxswitch resume` goes on with this too.")
                })?;
            }
            _ if now.ended_at.is_some() && store.is_driven(&now.id) && !now.is_open() => {}
            Some(Undo::Refused(why)) => return Err(Error::refused(format!("{task} stays: {why}"), "")),
            None => return Ok(()),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
