//! Claiming a session and publishing its request. The Stop hook and the `request` command both come through here.

use std::io;
use std::time::Duration;

use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::plan::{ResetPlan, Retry};
use ctxswitch_rules::reset::{Cause, End, Outcome, Reason, Receipt, Request, StopRecord};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Input, Surroundings};
use ctxswitch_rules::{RequestId, Time};
use ctxswitch_store::{self as store, Origin, Store};
use ctxswitch_sys::{clock, file};
use fs_err::File;

use crate::context::Context;
use crate::wake::provide_supervisor;

/// A supervisor that is sending a line, or ending the request before this one, takes a few seconds at most.
const TAKE_WAIT: Duration = Duration::from_secs(10);
/// Within that time it is called again this often, in case it has died or another has taken over.
const CALL_EVERY: Duration = Duration::from_secs(1);

/// Whether the seat's session can be claimed. Returns the request that the new one would be a retry of.
pub fn check_claim(store: &Store, seat: &Seat, retry: &Retry) -> Result<Option<RequestId>> {
    let claimant = store.claimant(&seat.session.id)?;
    if let Retry::Of(named) = retry
        && claimant.as_ref() != Some(named)
    {
        let next = claimant.map_or("Leave out --retry-of.".into(), |id| format!("The latest is {id}."));
        return Err(Error::refused(format!("{named} is not the latest request for this session"), next));
    }
    let Some(id) = claimant else { return Ok(None) };
    let see = format!("See `ctxswitch status --request-id {id}`.");
    let receipt = match store.receipt(&id) {
        // Nobody can run it any more, and the Watcher knows whether its clear may still come.
        Err(error) if error.is_torn() && !store.folder(&id).is_held()? => return Ok(None),
        receipt => receipt?,
    };
    match receipt.outcome() {
        Some(_) if has_come_back(store, seat, &receipt.request) => Ok(None),
        Some(_) if !store.folder(&id).may_have_cleared(&receipt.request) => match retry {
            Retry::None => Err(Error::refused(
                format!("this session already had request {id}, which cleared nothing"),
                format!("Write a fresh checkpoint and add --retry-of {id}."),
            )),
            Retry::Of(_) | Retry::Latest => Ok(Some(id)),
        },
        Some(outcome) => {
            Err(Error::refused(format!("request {id} for this session ended as {outcome}, and is not made twice"), see))
        }
        None => Err(Error::refused(format!("request {id} for this session is still running"), see)),
    }
}

/// Whether the request's work went on in a new session, and the user has since returned to the old one.
fn has_come_back(store: &Store, seat: &Seat, request: &Request) -> bool {
    let came_late = || {
        let chain = store.chain(&store.chain_of(&request.session)).ok().flatten();
        chain.is_some_and(|chain| chain.sessions.iter().any(|session| session.created_by.as_ref() == Some(&request.id)))
    };
    // After a launch the old session can stay open, and its agent must not launch again unasked.
    let has_stayed = request.launch.is_some()
        && seat.id == request.seat
        && seat.session.counts.user_inputs <= request.snapshot.counts.user_inputs;
    !has_stayed && (request.progress.new_session.is_some() || came_late())
}

/// Publishes a request, and returns once the seat's supervisor has taken it up.
pub fn schedule(context: &Context, mut plan: ResetPlan<'_>, origin: &Origin) -> Result<Request> {
    plan.stop = plan.stop.map(|stop| storable(context, stop));
    let store = &context.store;
    let (request, offer) = store.update_seat(plan.seat.id, |seat| {
        if seat.session.id != plan.seat.session.id {
            return Err(Error::refused("the session has just been replaced", "Nothing needs to be done."));
        }
        let _claim = store.lock_claim(&seat.session.id)?;
        let retry_of = check_claim(store, seat, &plan.retry)?;
        let mut request = plan.request(retry_of, Time::now());
        request.transcript_length = request.transcript.as_deref().map(ctxswitch_claude::transcript::length);
        let offer = publish(store, &request, &plan, origin).inspect_err(|_| {
            let _ = std::fs::remove_file(store.folder(&request.id).request());
        })?;
        seat.note_request(request.id.clone());
        if request.replaces_session() {
            let effects = context.watch(seat, Input::Scheduled(request.id.clone()), Surroundings::default());
            effects.list.into_iter().for_each(|effect| drop(context.perform(seat, effect)));
        }
        Ok((request, offer))
    })?;
    let folder = store.folder(&request.id);
    hand_to_supervisor(store, request, offer, origin, |_| folder.is_running().unwrap_or(false))
}

/// Keeps `offer` until the request has ended, or `is_taken` says that the supervisor has it. A request that nobody
/// takes ends here.
pub(crate) fn hand_to_supervisor(
    store: &Store,
    mut request: Request,
    offer: File,
    origin: &Origin,
    is_taken: impl Fn(&Request) -> bool,
) -> Result<Request> {
    let folder = store.folder(&request.id);
    let taken = || store.request(&request.id).ok().filter(|now| now.progress.end.is_some() || is_taken(now));
    let call = || provide_supervisor(store, request.seat, origin).map(|()| clock::poll(CALL_EVERY, taken)).transpose();
    let why = match clock::poll(TAKE_WAIT, call) {
        Some(Ok(_)) => return Ok(request),
        Some(Err(error)) => error.to_string(),
        None => "it did not take up the request".into(),
    };
    // With this lock, no supervisor can start on it any more.
    let Some(_lock) = folder.lock_unless_running()? else { return Ok(request) };
    if store.request(&request.id)?.progress != request.progress {
        return Ok(request);
    }
    let reason = Reason::new(Cause::HelperFailed, format!("the supervisor could not start: {why}"));
    let refusal = Error::refused(
        format!("request {} cleared nothing: {reason}", request.id),
        format!("Fix that, then write a fresh checkpoint and add --retry-of {}.", request.id),
    );
    request.progress.end = Some(End { outcome: Outcome::NotCleared, reason, at: Time::now() });
    folder.save(&request)?;
    drop(offer);
    // The refusal names the request, so a log that cannot be written must not take its place.
    let _ = Notice::outcome(&Receipt::of(request)).map(|notice| store.audit(&notice));
    Err(refusal)
}

/// Returns the offer.
fn publish(store: &Store, request: &Request, plan: &ResetPlan<'_>, origin: &Origin) -> Result<File> {
    let folder = store.folder(&request.id);
    let bootstrap = request
        .bootstrap(&folder.handoff())
        .map_err(|error| Error::refused(error.to_string(), "Use a state folder with a shorter, plainer path."))?;
    store.keep_out_of_git();
    let offer = folder.offer(origin)?;
    // It is only the last reply and the lists of tasks, and the handoff that is made from it is synced.
    plan.stop.iter().try_for_each(|stop| store::write_unsynced(&folder.stop(), stop))?;
    file::write_together(&[
        (&folder.checkpoint(), plan.checkpoint.json.as_bytes()),
        (&folder.bootstrap(), bootstrap.as_str().as_bytes()),
        (&folder.request(), &serde_json::to_vec_pretty(request).map_err(io::Error::from)?),
    ])?;
    store.claim(request)?;
    Ok(offer)
}

/// Without `keep_prompts`, the agent's replies are not stored either.
pub(crate) fn storable(context: &Context, stop: StopRecord) -> StopRecord {
    if context.config.keep_prompts { stop } else { StopRecord { last_reply: None, answer: None, ..stop } }
}
