//! `reply`, `approve` and `deny`: passing the user's word on, and finding out what has come of it.

use std::time::Duration;

use ctxswitch_rules::answer::{Answer, Letter, Meant, OpenDialog, Word};
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::drive::{self, Action, Spoken, World};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::Cause;
use ctxswitch_rules::shift::{Desk, ShiftEvent, ShiftId, Stage, TaskEvent};
use ctxswitch_rules::watcher::{Errand, Need, ResetState, RunState};
use ctxswitch_rules::{Activity, Turn};
use ctxswitch_store::{Letters, Seats, Store};
use ctxswitch_sys::clock;
use serde::Serialize;

use crate::context::Context;
use crate::revival;
use crate::session::sessions;

/// For an idle session to take a prompt.
const DELIVERY_WAIT: Duration = Duration::from_secs(15);

#[derive(Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Outcome {
    Approved {
        dialog: OpenDialog,
    },
    Denied {
        dialog: OpenDialog,
    },
    Answered {
        dialog: OpenDialog,
    },
    Delivered,
    /// Its process had ended.
    Resumed {
        attach: Option<String>,
    },
    /// It is passed on without the user.
    Queued {
        when: &'static str,
    },
    /// It is kept, and passed on once the user has dealt with this.
    Held {
        why: String,
    },
}

pub fn speak(store: &Store, chain: &Chain, word: &Word, meant: &Meant) -> Result<Outcome> {
    let Some(seat) = sessions::of_chain(store, &chain.id) else { return wake_for(store, chain, word, meant) };
    let context = Context::for_place(store, &seat.place);
    let (turn, activity) = (seat.session.turn, drive::observe(&context, &seat).activity);
    let was_at_work = turn == Turn::Running && activity.is_none_or(|it| it == Activity::Busy);
    Ok(match drive::speak(&context, seat.id, word, meant)? {
        Spoken::Answered(dialog, Answer::Allow) => Outcome::Approved { dialog },
        Spoken::Answered(dialog, Answer::Deny(_)) => Outcome::Denied { dialog },
        Spoken::Answered(dialog, Answer::Words(_)) => Outcome::Answered { dialog },
        Spoken::Posted(letter) => clock::poll(DELIVERY_WAIT, || fate(store, chain, seat.id, &letter, was_at_work))
            .unwrap_or(Outcome::Queued { when: "as soon as the session takes a prompt" }),
    })
}

/// `None` while that is still open.
fn fate(store: &Store, chain: &Chain, id: SeatId, letter: &Letter, was_at_work: bool) -> Option<Outcome> {
    let held = |why: &str| Some(Outcome::Held { why: why.into() });
    let seat = store.seat(id).ok()?;
    let is_at_work = was_at_work && seat.session.turn == Turn::Running;
    match seat.watcher.run_state() {
        _ if !store.letters(&chain.id).contains(letter) => Some(Outcome::Delivered),
        _ if !store.is_alive(id) => held("its process has just ended. `ctxswitch resume` starts it again"),
        _ if matches!(seat.watcher.reset_state(), ResetState::Resetting(_))
            || seat.session.awaited_bootstrap().is_some() =>
        {
            Some(Outcome::Queued { when: "after the reset that is under way" })
        }
        RunState::NeedsUser(Need::Interrupted) => {
            held("after Esc, Claude Code takes a prompt only from its own keyboard. Send any prompt there")
        }
        RunState::NeedsUser(Need::Restart(why)) => held(why),
        RunState::Owed(owed) => match owed.held.as_ref()? {
            reason if reason.cause == Cause::Busy => {
                is_at_work.then_some(Outcome::Queued { when: "after its present step" })
            }

            reason if reason.cause.passes_by_itself() => None,
            reason => held(&reason.to_string()),
        },
        _ => is_at_work.then_some(Outcome::Queued { when: "after its present step" }),
    }
}

/// For a chain that no process runs.
fn wake_for(store: &Store, chain: &Chain, word: &Word, meant: &Meant) -> Result<Outcome> {
    let context = Context::for_place(store, &chain.launched.place);
    drive::refuse_agents(context.is_under_agent(), word.command(), "answer for you")?;
    word.answer_to(None, meant)?;
    let (text, project) = (word.text().unwrap_or_default(), &chain.launched.place.project);
    if let Some((shift, desk)) = store.desk_at(project) {
        return leave_for_worker(&context, chain, (&shift, &desk), text);
    } else if chain.launched.place.is_headless_run() {
        let next = format!("`ctxswitch run PROMPT -- --resume {}` goes on with it.", chain.current);
        return Err(Error::refused("that was a headless run, and has ended", next));
    }
    let letter = store.post(&chain.id, text)?;
    let started = revival::reopen(&context, &chain.id, Errand::Reply, &[]).and_then(|action| match action {
        Action::Started { attach } => Ok(Outcome::Resumed { attach }),
        Action::Prompted => Ok(Outcome::Resumed { attach: None }),
        Action::Left(why) => Ok(Outcome::Held { why }),
        Action::Failed(why) | Action::Refused(why) => Err(Error::refused(why, "Nothing was sent.")),
    });
    started.inspect_err(|_| drop(store.remove_letter(&chain.id, &letter)))
}

/// Only its shift starts a worker, since that holds the budget and the places.
fn leave_for_worker(context: &Context, chain: &Chain, (id, desk): (&ShiftId, &Desk), text: &str) -> Result<Outcome> {
    let (store, shift) = (&context.store, context.store.shift(id)?);
    let found = shift.task_at(desk).filter(|(_, task)| !matches!(task.stage, Stage::Landed { .. }));
    let gone = || {
        Error::refused("that worker's task has landed, or has another worker", "To change it, add a task to the list.")
    };
    let (task, record) = found.ok_or_else(gone)?;
    store.post(&chain.id, text)?;
    // A parked task gets a new worker, with all that the user has said.
    let retry = ShiftEvent::Task(task.clone(), TaskEvent::RetryWanted);
    store.append_to_shift(id, &|_| Vec::from_iter((!record.is_active()).then(|| retry.clone())))?;
    Ok(match shift.ending.is_none() && store.is_driven(id) {
        true => Outcome::Queued { when: "once its shift has a place for it" },
        false => Outcome::Held {
            why: format!(
                "its shift is not running. `ctxswitch {}` goes on",
                if shift.is_open() { "resume" } else { "start" }
            ),
        },
    })
}
