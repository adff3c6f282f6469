//! Tying a clear to the request that sent it, also when the hook that should have reported it has failed.

use ctxswitch_claude::transcript;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::reset::{Request, Stage};
use ctxswitch_rules::seat::{Fact, Report, Seat, Start};
use ctxswitch_rules::{QueuedClear, SessionId, Time};
use ctxswitch_store::Store;
use ctxswitch_sys::os;

/// Whether Claude Code has queued the request's clear behind a turn, and nobody has taken it back.
pub(crate) fn was_queued(request: &Request) -> bool {
    request.progress.stage() >= Stage::ClearIntent && transcript::queued_clear(request).is_some_and(QueuedClear::stands)
}

/// Makes a session that has just been cleared the successor of the seat's request. Returns that request, if the clear
/// was its own.
pub(crate) fn adopt(store: &Store, seat: &mut Seat) -> Result<Option<Request>> {
    let Some(id) = seat.request.clone().filter(|_| seat.session.successor.is_none()) else { return Ok(None) };
    let (receipt, folder) = (store.receipt(&id)?, store.folder(&id));
    let is_possible = folder.may_have_cleared(&receipt.request);
    let adopted = is_possible.then(|| seat.adopt_clear(&receipt, was_queued(&receipt.request))).flatten();
    let Some(successor) = adopted else { return Ok(None) };
    successor.goal = folder.goal().map(|goal| Sha256::of(goal.trim()));
    successor.goal_due = successor.goal.is_some();
    Ok(Some(receipt.request))
}

/// The seat runs `present`, and no SessionStart has said so. If its request may have cleared the session on record, and
/// the model has not yet spoken in this one, that clear has come. Returns whether it has.
pub(crate) fn adopt_unreported(store: &Store, seat: &mut Seat, present: &SessionId) -> bool {
    let is_waiting = |request: &Request| {
        request.session == seat.session.id
            && request.launch.is_none()
            && store.folder(&request.id).may_have_cleared(request)
    };
    let request = seat.request.as_ref().filter(|_| *present != seat.session.id).and_then(|id| store.request(id).ok());
    if !request.as_ref().is_some_and(is_waiting) {
        return false;
    }
    let transcript = transcript::find(&seat.place.claude_dir, present);
    if transcript.as_deref().is_some_and(transcript::has_reply) {
        return false;
    }
    seat.apply(&Report { transcript, ..Report::new(present.clone(), Fact::Started(Start::Clear)) }, Time::now());
    seat.session.has_begun = true;
    // The chain can be made again from the request.
    adopt(store, seat).into_iter().flatten().for_each(|request| drop(store.link(present, &request)));
    true
}

/// A session has been resumed. If its process ended while a clear was in doubt, that clear can no longer come.
pub(crate) fn release_unconfirmed(store: &Store, held: &Seat) -> Result<()> {
    let session = &held.session.id;
    let Some(request) = store.claimant(session)?.and_then(|id| store.request(&id).ok()) else { return Ok(()) };
    let id = request.id.clone();
    let was_seen = store.seat_beside(Some(held), request.seat).is_ok_and(|seat| seat.cleared_into(session).is_some());
    let is_in_doubt = request.launch.is_none() && request.progress.stage() < Stage::Cleared && !was_seen;
    if is_in_doubt && store.folder(&id).may_have_cleared(&request) && !os::is_alive(request.seat) {
        store.folder(&id).mark_never_cleared()?;
    }
    Ok(())
}
