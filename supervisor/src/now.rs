//! Speaking to a session from outside its hooks: to ask for a checkpoint because the user says so, or to send it on.

use std::time::Duration;

use ctxswitch_claude::transcript::TranscriptInputs;
use ctxswitch_claude::{commands, prompt};
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::place::SeatId;
use ctxswitch_core::plan::Retry;
use ctxswitch_core::reset::{self, CALL_BUDGET, Cause, Reason, Request, Verdict};
use ctxswitch_core::seat::{Ask, AskReason, Seat};
use ctxswitch_core::{Attempt, Backend, Clearance, Delivery, Line, Obstacle, Time, Turn, texts};
use ctxswitch_store::{EntryKind, Store};
use ctxswitch_sys::clock;
use serde::Serialize;

use crate::{Context, schedule, telemetry};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Asked {
    /// The session is at work, and hears of it at its next tool boundary or Stop.
    AtNextBoundary,
    /// The session was idle, and got one fixed line.
    ByPrompt,
}

/// Marks the ask as due, unless the session cannot be reset.
pub(crate) fn make_due(store: &Store, seat: &mut Seat) -> Result<()> {
    schedule::check_claim(store, &seat.session.id, &Retry::Latest)?;
    if seat.session.is_planning() {
        return Err(Error::refused(
            "the session is in plan mode, where it cannot write a checkpoint",
            "Leave plan mode first.",
        ));
    }
    (seat.session.ask, seat.session.pending_notice) = (Ask::Due(AskReason::Requested), None);
    Ok(())
}

/// Acts on a `/handoff` that was typed during a turn, and would otherwise wait for the turn's end. Returns whether
/// the queued command is spent. With a backend that types it is not: nothing is typed while input is queued.
pub fn take_queued(context: &Context<'_>, seat: &Seat, text: &str) -> Result<bool> {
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
    let spent = context.host.reach(seat)?.1.in_process;
    context
        .store
        .update_seat(seat.id, |seat| make_due(context.store, seat).map(|()| seat.session.handoff_spent = spent))?;
    if spent && context.config.keep_prompts {
        context.store.archive(&seat.session.id).add(EntryKind::Note, text, Time::now())?;
    }
    Ok(spent)
}

pub fn ask(store: &Store, id: SeatId, backend: &mut dyn Backend) -> Result<Asked> {
    let seat = store.update_seat(id, |seat| make_due(store, seat).map(|()| seat.clone()))?;
    let still_due = |now: &Seat| now.session.ask == Ask::Due(AskReason::Requested);
    match prompt_idle(store, &seat, backend, texts::NOW_LINE, still_due) {
        Ok(true) => Ok(Asked::ByPrompt),
        Ok(false) => Ok(Asked::AtNextBoundary),
        Err(reason) if reason.cause == Cause::Busy => Ok(Asked::AtNextBoundary),
        Err(reason) => {
            Err(Error::refused(format!("the session was not prompted: {reason}"), "It will be asked in its next turn."))
        }
    }
}

/// Sets a request's `/goal` again, if the backend can and still sees the session that the request created.
pub fn restore_goal(store: &Store, request: &Request, backend: &mut dyn Backend) {
    let Some(goal) = store.folder(&request.id).goal() else { return };
    if backend.probe(CALL_BUDGET).is_ok_and(|probe| probe.in_process && probe.session == request.progress.new_session) {
        let _ = backend.set_goal(&goal, CALL_BUDGET);
    }
}

/// Starts a turn for the task list, unless something else has started one since `seat` was read.
pub fn send_on(store: &Store, seat: &Seat, backend: &mut dyn Backend) -> Result<(), Reason> {
    prompt_idle(store, seat, backend, texts::KEEP_GOING_LINE, |now| now.session.counts == seat.session.counts).map(drop)
}

/// Submits one fixed line once the session is idle. Returns false if it is at work, or the line is no longer `wanted`.
fn prompt_idle(
    store: &Store,
    seat: &Seat,
    backend: &mut dyn Backend,
    line: &str,
    wanted: impl Fn(&Seat) -> bool,
) -> Result<bool, Reason> {
    let session = &seat.session.id;
    let look = || {
        let now =
            store.seat(seat.id).map_err(|error| Verdict::Wait(Reason::new(Cause::NoTelemetry, error.to_string())))?;
        let mut seen = telemetry::observe(&now);
        if !wanted(&now) || (seen.turn == Turn::Running && telemetry::is_working(&seen)) {
            return Ok(None);
        }
        // A turn that failed or was interrupted is over, though some versions never say so.
        (seen.turn, seen.tools) = (Turn::Over, Vec::new());
        reset::idle_session(session, &seen, Time::now()).map(|()| Some(seen))
    };
    let mut attempt = || {
        let Some(seen) = look()? else { return Ok(false) };
        let unsent = |why: String| Verdict::Refuse(Reason::new(Cause::SendRefused, why));
        let mut probe = backend.probe(CALL_BUDGET).map_err(|error| unsent(error.to_string()))?;
        let in_process = probe.in_process;
        probe.obstacle.take_if(|obstacle| in_process && *obstacle == Obstacle::Draft);
        reset::obstructed(session, &seen, &probe)?;
        let mut recheck = || match look() {
            Ok(Some(_)) => Clearance::Go,
            Ok(None) => Clearance::Abort("the session has begun a turn".into()),
            Err(verdict) => verdict.into(),
        };
        match backend.submit(&Line::lossy(line), Attempt::new(&probe.token, &mut recheck, CALL_BUDGET)) {
            Delivery::Sent => Ok(true),
            Delivery::Refused(why) | Delivery::Unknown(why) => Err(unsent(why)),
        }
    };
    // A session is busy for a moment after its turn, and for as long as its Stop hooks run.
    let passing =
        |result: &Result<bool, Verdict>| matches!(result, Err(Verdict::Wait(reason)) if reason.cause == Cause::Busy);
    let result = clock::poll(CALL_BUDGET * 3, || Some(attempt()).filter(|result| !passing(result)));
    result.unwrap_or_else(attempt).map_err(Verdict::reason)
}
