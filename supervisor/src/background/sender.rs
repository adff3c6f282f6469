//! One try at what the Watcher says is owed to a session.

use ctxswitch_rules::reset::{CALL_BUDGET, Cause, Evidence, Reason, Request};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Errand, SendResult, Sending};
use ctxswitch_rules::{Line, texts};
use ctxswitch_store::Finding;
use ctxswitch_sys::clock::SystemClock;

use crate::context::Context;
use crate::recover;
use crate::telemetry::HookTelemetry;

/// `seat` is the record as the Watcher saw it.
pub(super) fn send(context: &Context, seat: &Seat, errand: Errand) -> SendResult {
    if let Some(line) = texts::line_of(errand) {
        let result = submit(context, seat, &line, Evidence::Process);
        if (errand, &result) == (Errand::CarryOn, &SendResult::Sent) {
            note_carried_on(context, seat);
        }
        return result;
    }
    let Some(successor) = &seat.session.successor else { return SendResult::Sent };
    match context.store.request(&successor.request) {
        Err(error) => SendResult::Held(Reason::new(Cause::Storage, error.to_string())),
        Ok(request) if errand == Errand::Goal => set_goal(context, seat, &request),
        Ok(request) => bootstrap(context, seat, &request),
    }
}

fn submit(context: &Context, seat: &Seat, line: &Line, evidence: Evidence) -> SendResult {
    let session = &seat.session;
    let telemetry = &mut HookTelemetry::new(&context.store, seat.id);
    Sending::to(seat, telemetry, &SystemClock).submit(line, || match context.backends().reach(seat) {
        Err(error) => Err(Reason::new(Cause::BackendUnavailable, error.to_string())),
        Ok((_, probe, _)) if evidence == Evidence::Strict && probe.session.as_ref() != Some(&session.id) => Err(
            Reason::new(Cause::NoStrictEvidence, "evidence is strict, and the backend does not report the new session"),
        ),
        Ok((_, probe, backend)) => Ok((probe, backend)),
    })
}

/// Shows on the receipt of the session's request, if that has ended.
fn note_carried_on(context: &Context, seat: &Seat) {
    let request = seat.request.as_ref().and_then(|id| context.store.request(id).ok());
    if let Some(mut request) =
        request.filter(|request| request.session == seat.session.id && request.progress.end.is_some())
    {
        request.progress.carried_on = true;
        let _ = context.store.folder(&request.id).save(&request);
    }
}

fn bootstrap(context: &Context, seat: &Seat, request: &Request) -> SendResult {
    let folder = context.store.folder(&request.id);
    let line = match recover::intact_bootstrap(request, &folder) {
        Ok(line) => line,
        Err(why) => return SendResult::Held(Reason::new(Cause::Altered, why)),
    };
    let result = submit(context, seat, &line, request.policy.evidence);
    if result == SendResult::Sent {
        let arrived = recover::comes_to(&context.store, seat.id, |seat| seat.session.awaited_bootstrap().is_none());
        let _ = folder
            .note_recovery(seat.session.id.clone(), if arrived { Finding::Submitted } else { Finding::Attempted });
    }
    result
}

/// It is tried once, and only a backend that acts from inside Claude Code can do it. The handoff states the goal too.
fn set_goal(context: &Context, seat: &Seat, request: &Request) -> SendResult {
    let _ = context.store.update_seat(seat.id, |seat| {
        seat.session.successor.iter_mut().for_each(|successor| successor.goal_due = false);
        Ok(())
    });
    let mut backend = context.backends().of_request(request);
    if let Some(goal) = context.store.folder(&request.id).goal()
        && backend
            .probe(CALL_BUDGET)
            .is_ok_and(|probe| probe.in_process && probe.session.as_ref() == Some(&seat.session.id))
    {
        let _ = backend.set_goal(&goal, CALL_BUDGET);
    }
    SendResult::Sent
}
