//! Speaking to a session from outside its hooks: the user asks for a checkpoint, and the supervisor does the sending.

use std::time::Duration;

use ctxswitch_claude::transcript::TranscriptInputs;
use ctxswitch_claude::{commands, prompt};
use ctxswitch_rules::drive::{self, Command, World};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::plan::Retry;
use ctxswitch_rules::reset::{Cause, Reason};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Input, Need, ResetState, RunState};
use ctxswitch_rules::{Activity, Time, Turn};
use ctxswitch_store::{Logs, Seats, Store};
use ctxswitch_sys::clock;
use serde::Serialize;

use crate::context::Context;

/// A session is busy for a moment after its turn, and for as long as its Stop hooks run.
const SEND_WAIT: Duration = Duration::from_secs(15);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Asked {
    /// The session is at work, and hears of it at its next tool boundary or Stop.
    AtNextBoundary,
    /// The session was idle, and got one fixed line.
    ByPrompt,
}

/// Refuses if the session cannot be reset.
fn check(context: &Context, seat: &Seat) -> Result<()> {
    if seat.is_stopped {
        return Err(Error::refused("you have stopped this session", "Run `ctxswitch resume` first."));
    }
    // The turn in which the agent is asked shows whether a clear was still to come.
    if !matches!(seat.watcher.reset_state(), ResetState::Barred { .. }) {
        drive::check_claim(&context.store, &*context.store.chain(&seat.session.chain)?, seat, &Retry::Latest)?;
    }
    context.check_access(seat, drive::Need::WholeReset)?;
    match seat.session.is_planning() {
        true => Err(Error::refused(
            "the session is in plan mode, where it cannot write a checkpoint",
            "Leave plan mode first.",
        )),
        false => Ok(()),
    }
}

/// Acts on a `/handoff` that was typed during a turn, and would otherwise wait for the turn's end. Returns whether
/// the queued command is spent. With a backend that types it is not: nothing is typed while input is queued.
pub fn take_queued(context: &Context, seat: &Seat, text: &str) -> Result<bool> {
    if seat.session.turn != Turn::Running || commands::has_own_handoff(&seat.place.project, &seat.place.claude_dir) {
        return Ok(false);
    }
    // The transcript shows that a command was queued, though not which.
    let since = Time::now() - Duration::from_secs(1);
    let mut inputs = TranscriptInputs::recent(seat.session.transcript.clone().unwrap_or_default());
    let queued = clock::poll(Duration::from_secs(1), || {
        inputs.refresh();
        inputs.command_queued_at.filter(|at| *at >= since)
    });
    if queued.is_none() || !prompt::is_handoff(text) {
        return Ok(false);
    }
    let spent = context.backends().reach(seat)?.1.in_process;
    check(context, seat)?;
    context.command(seat.id, Command::QueuedHandoff(spent.then(|| text.into()))).map(|_| spent)
}

pub fn ask(context: &Context, seat: &Seat) -> Result<Asked> {
    context.backends().reach(seat)?;
    check(context, seat)?;
    // Some versions fire nothing on Esc, so by the hooks alone a turn can seem to run for ever.
    let seen = drive::observe(context, seat);
    let idle = seen.turn != Turn::Running || seen.activity.is_some_and(|activity| activity != Activity::Busy);
    let asked = context.command(seat.id, Command::Feed(Input::Requested { idle }))?.seat.filter(|_| idle);
    let Some(asked) = asked else { return Ok(Asked::AtNextBoundary) };
    let Err(reason) = await_send(&context.store, &asked) else { return Ok(Asked::ByPrompt) };
    context.command(seat.id, Command::Feed(Input::Withdrawn))?;
    match reason.cause {
        Cause::Busy => Ok(Asked::AtNextBoundary),
        _ => {
            Err(Error::refused(format!("the session was not prompted: {reason}"), "It will be asked in its next turn."))
        }
    }
}

/// Waits for the supervisor's first try at the line that is owed in `before`, or for input that makes it needless.
pub(crate) fn await_send(store: &Store, before: &Seat) -> Result<(), Reason> {
    let mut held = Reason::new(Cause::HelperFailed, "the supervisor did not answer");
    let decided = clock::poll(SEND_WAIT, || {
        let seat = store.seat(before.id).ok()?;
        match seat.watcher.run_state() {
            _ if seat.session.counts.other_inputs > before.session.counts.other_inputs => Some(Ok(())),
            RunState::Owed(owed) if owed.sends > 0 => Some(Ok(())),
            RunState::Owed(owed) => {
                held = owed.held.clone()?;
                (held.cause != Cause::Busy).then(|| Err(held.clone()))
            }
            RunState::NeedsUser(Need::Restart(why)) => Some(Err(Reason::new(Cause::SendRefused, why))),
            RunState::NeedsUser(_) => Some(Err(Reason::new(Cause::Interrupted, "the user pressed Esc"))),
            RunState::Working | RunState::Idle | RunState::Gone => {
                Some(Err(Reason::new(Cause::Busy, "the session has moved on")))
            }
        }
    });
    decided.unwrap_or(Err(held))
}
