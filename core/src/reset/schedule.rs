//! Claiming a session and publishing its request. The Stop hook and the `request` command both come through here.

use std::fs::File;
use std::io;

use super::{
    Cause, End, Launch, Mark, Outcome, Policy, Progress, Reached, Reason, Receipt, Request, Route, Stage, StopRecord,
};
use crate::checkpoint::Checkpoint;
use crate::error::{Error, Result};
use crate::notice::Notice;
use crate::seat::{Ask, Seat};
use crate::store::{self, Format, Store};
use crate::{RequestId, SessionId, Time};

/// Which earlier request for the session this one may follow. It must have finished as `not_cleared`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Retry {
    None,
    Of(RequestId),
    /// Whichever there is: the checkpoint was asked for after it ended.
    Latest,
}

pub struct Order<'a> {
    /// As it was when the checkpoint was judged fresh.
    pub seat: &'a Seat,
    pub checkpoint: &'a Checkpoint,
    pub route: Route,
    pub policy: Policy,
    pub mark: Mark,
    pub note: Option<String>,
    pub retry: Retry,
    /// `None` if the Stop is still to come.
    pub stop: Option<StopRecord>,
    pub launch: Option<Launch>,
}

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
    order: Order<'_>,
    start_helper: impl FnOnce(&Request, File) -> io::Result<()>,
) -> Result<Request> {
    let (mut request, lock) = store.update_seat(order.seat.id, |seat| {
        if seat.session.id != order.seat.session.id {
            return Err(Error::refused("the session has just been replaced", "Nothing needs to be done."));
        }
        let _claim = store.lock_claim(&seat.session.id)?;
        let retry_of = check_claim(store, &seat.session.id, &order.retry)?;
        let request = order.request(retry_of, Time::now());
        let lock = publish(store, &request, &order).inspect_err(|_| {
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

fn publish(store: &Store, request: &Request, order: &Order<'_>) -> Result<File> {
    let folder = store.folder(&request.id);
    let bootstrap = request
        .bootstrap(&folder)
        .map_err(|error| Error::refused(error.to_string(), "Use a state folder with a shorter, plainer path."))?;
    let lock = folder.lock()?;
    // It is only the last reply and the lists of tasks, and the handoff that is made from it is synced.
    order.stop.iter().try_for_each(|stop| store::write_unsynced(&folder.stop(), stop))?;
    store::write_together(&[
        (&folder.checkpoint(), order.checkpoint.json.as_bytes()),
        (&folder.bootstrap(), bootstrap.as_str().as_bytes()),
        (&folder.request(), &serde_json::to_vec_pretty(request).map_err(io::Error::from)?),
    ])?;
    store.claim(request)?;
    Ok(lock.into())
}

impl Order<'_> {
    pub fn request(&self, retry_of: Option<RequestId>, now: Time) -> Request {
        let session = &self.seat.session;
        Request {
            format: Format,
            id: RequestId::generate(now),
            created_at: now,
            seat: self.seat.id,
            place: self.seat.place.clone(),
            session: session.id.clone(),
            mode: session.mode.clone(),
            tokens: session.reading.map(|reading| reading.tokens),
            parent: session.heir.as_ref().map(|heir| heir.request.clone()),
            number: session.heir.as_ref().map_or(0, |heir| heir.resets) + 1,
            retry_of,
            checkpoint_sha256: self.checkpoint.sha256(),
            note: self.note.clone(),
            cwd: session.cwd.clone(),
            transcript: session.transcript.clone(),
            instructions: self.seat.instructions.clone(),
            route: self.route.clone(),
            policy: self.policy,
            mark: self.mark.clone(),
            launch: self.launch.clone(),
            progress: Progress { stages: vec![Reached { stage: Stage::Scheduled, at: now }], ..Progress::default() },
        }
    }
}
