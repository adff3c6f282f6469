//! Claiming a session and publishing its request. The Stop hook and the `request` command both come through here.

use std::fs::File;
use std::io;

use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::notice::Notice;
use ctxswitch_core::plan::{ResetPlan, Retry};
use ctxswitch_core::reset::{Cause, End, Outcome, Reason, Receipt, Request, Stage};
use ctxswitch_core::seat::Ask;
use ctxswitch_core::{RequestId, SessionId, Time};
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::file;

/// Whether `session` can be claimed. Returns the request that the new one would follow.
pub fn check_claim(store: &Store, session: &SessionId, retry: &Retry) -> Result<Option<RequestId>> {
    let claimant = store.claimant(session)?;
    if let Retry::Of(named) = retry
        && claimant.as_ref() != Some(named)
    {
        let next = claimant.map_or("Leave out --retry-of.".into(), |id| format!("The latest is {id}."));
        return Err(Error::refused(format!("{named} is not the latest request for this session"), next));
    }
    let Some(id) = claimant else { return Ok(None) };
    let see = format!("See `ctxswitch status --request-id {id}`.");
    if !store.folder(&id).path().exists() {
        return Err(Error::refused(
            format!("request {id} cleared this session, and a session is cleared at most once"),
            "Start a new one.",
        ));
    }
    let receipt = store.receipt(&id)?;
    match receipt.outcome() {
        // A launch that left its session running has no further claim on it.
        Some(_)
            if receipt.request.launch.is_some()
                && receipt.request.progress.stage() < Stage::ClearIntent
                && *retry != Retry::None =>
        {
            Ok(Some(id))
        }
        Some(Outcome::NotCleared) if *retry != Retry::None => Ok(Some(id)),
        Some(Outcome::NotCleared) => Err(Error::refused(
            format!("this session already had request {id}, which cleared nothing"),
            format!("Write a fresh checkpoint and add --retry-of {id}."),
        )),
        Some(outcome) => Err(Error::refused(
            format!("request {id} for this session ended as {outcome}, and a session is cleared at most once"),
            see,
        )),
        None => Err(Error::refused(format!("request {id} for this session is still running"), see)),
    }
}

/// Publishes a request, and has `start_helper` take over its lock.
pub fn schedule(
    store: &Store,
    plan: ResetPlan<'_>,
    start_helper: impl FnOnce(&Request, File) -> io::Result<()>,
) -> Result<Request> {
    let (mut request, lock) = store.update_seat(plan.seat.id, |seat| {
        if seat.session.id != plan.seat.session.id {
            return Err(Error::refused("the session has just been replaced", "Nothing needs to be done."));
        }
        let _claim = store.lock_claim(&seat.session.id)?;
        let retry_of = check_claim(store, &seat.session.id, &plan.retry)?;
        let mut request = plan.request(retry_of, Time::now());
        request.transcript_length = request.transcript.as_deref().map(ctxswitch_claude::transcript::length);
        let lock = publish(store, &request, &plan).inspect_err(|_| {
            let _ = std::fs::remove_file(store.folder(&request.id).request());
        })?;
        seat.request = Some(request.id.clone());
        if request.replaces_session() {
            seat.session.ask = Ask::Scheduled(request.id.clone());
        }
        Ok((request, lock))
    })?;
    let Err(error) = lock.try_clone().and_then(|lock| start_helper(&request, lock)) else { return Ok(request) };
    let reason = Reason::new(Cause::HelperFailed, format!("the helper could not start: {error}"));
    let refusal = Error::refused(
        format!("request {} cleared nothing: {reason}", request.id),
        format!("Fix that, then write a fresh checkpoint and add --retry-of {}.", request.id),
    );
    request.progress.end = Some(End { outcome: Outcome::NotCleared, reason, at: Time::now() });
    store.folder(&request.id).save(&request)?;
    // The refusal names the request, so a log that cannot be written must not take its place.
    let _ = Notice::outcome(&Receipt::of(request)).map(|notice| store.audit(&notice));
    Err(refusal)
}

fn publish(store: &Store, request: &Request, plan: &ResetPlan<'_>) -> Result<File> {
    let folder = store.folder(&request.id);
    let bootstrap = request
        .bootstrap(&folder.handoff())
        .map_err(|error| Error::refused(error.to_string(), "Use a state folder with a shorter, plainer path."))?;
    let lock = folder.lock()?;
    // It is only the last reply and the lists of tasks, and the handoff that is made from it is synced.
    plan.stop.iter().try_for_each(|stop| store::write_unsynced(&folder.stop(), stop))?;
    file::write_together(&[
        (&folder.checkpoint(), plan.checkpoint.json.as_bytes()),
        (&folder.bootstrap(), bootstrap.as_str().as_bytes()),
        (&folder.request(), &serde_json::to_vec_pretty(request).map_err(io::Error::from)?),
    ])?;
    store.claim(request)?;
    Ok(lock.into())
}
