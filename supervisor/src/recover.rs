//! Finishing a failed reset by hand. It never clears, and never touches the outcome.

use std::time::Duration;

use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::format::Format;
use ctxswitch_core::reset::{self, CALL_BUDGET, Evidence, Outcome, Receipt, Request, Stage, Verdict};
use ctxswitch_core::{
    Attempt, Backend, ClearEvidence, Clearance, Delivery, Line, Obstacle, SessionId, SessionTelemetry, Time,
};
use ctxswitch_store::{self as store, Finding, Folder, Recovery, Store};
use ctxswitch_sys::{clock, file};

const SUBMISSION_WAIT: Duration = Duration::from_secs(10);

fn doubt(why: impl std::fmt::Display, next: impl Into<String>) -> Error {
    Error::refused(format!("nothing was sent: {why}"), next)
}

pub fn recover(
    store: &Store,
    receipt: &Receipt,
    backend: &mut dyn Backend,
    telemetry: &mut dyn SessionTelemetry,
    evidence: &mut dyn ClearEvidence,
) -> Result<Recovery> {
    let request = &receipt.request;
    let folder = store.folder(&request.id);
    let by_hand = format!("Look at the session, and if it is right, tell it to read {}.", folder.handoff().display());
    let new_session = successor(receipt, evidence)?;
    if request.progress.new_session.is_none() && store.creator(&new_session)?.as_ref() != Some(&request.id) {
        return Err(doubt("the session went on, and a later clear started a new chain", by_hand));
    }
    let _lock = file::lock(&folder.path().join("recovery.lock"))?;
    let earlier = folder.recoveries()?;
    let record = |finding| {
        let entry = Recovery { format: Format, at: Time::now(), new_session: new_session.clone(), finding };
        store::write_record(&folder.recovery(), &[earlier.as_slice(), std::slice::from_ref(&entry)].concat())?;
        Ok::<_, Error>(entry)
    };
    let seen = telemetry.read().map_err(|error| doubt(error, &by_hand))?;
    if seen.bootstrapped.as_ref() == Some(&request.id) {
        return record(Finding::AlreadySubmitted);
    }
    if earlier.iter().any(|entry| entry.finding != Finding::Refused) {
        return Err(doubt("`recover` has sent this bootstrap before", by_hand));
    }
    let line = intact_bootstrap(request, &folder).map_err(|why| doubt(why, &by_hand))?;
    let not_ready = |verdict| match verdict {
        Verdict::Wait(reason) => doubt(reason, "Deal with that, then run this again."),
        Verdict::Refuse(reason) => doubt(reason, &by_hand),
    };
    reset::fresh_session(&new_session, &seen, Time::now()).map_err(not_ready)?;
    let mut probe = backend.probe(CALL_BUDGET).map_err(|error| doubt(error, &by_hand))?;
    if request.policy.evidence == Evidence::Strict && probe.session.as_ref() != Some(&new_session) {
        return Err(doubt("evidence is strict, and the backend does not report the new session", by_hand));
    }
    // The draft may be this very bootstrap, left without its Enter. A backend refuses to type into any other.
    probe.obstacle.take_if(|obstacle| *obstacle == Obstacle::Draft);
    reset::obstructed(&new_session, &seen, &probe).map_err(not_ready)?;

    let attempted = record(Finding::Attempted)?;
    let mut recheck = || match telemetry.read() {
        Ok(seen) if seen.bootstrapped.is_some() => Clearance::Abort("the bootstrap has arrived".into()),
        Ok(seen) => reset::fresh_session(&new_session, &seen, Time::now()).map_or_else(Into::into, |()| Clearance::Go),
        Err(error) => Clearance::Abort(error.to_string()),
    };
    if let Delivery::Refused(why) = backend.submit(&line, Attempt::new(&probe.token, &mut recheck, CALL_BUDGET)) {
        record(Finding::Refused)?;
        return Err(doubt(why, "Deal with that, then run this again."));
    }
    let arrived = clock::poll(SUBMISSION_WAIT, || telemetry.read().ok()?.bootstrapped.filter(|id| *id == request.id));
    if arrived.is_some() { record(Finding::Submitted) } else { Ok(attempted) }
}

/// The session that the request's clear created, by its own record or by later evidence.
fn successor(receipt: &Receipt, evidence: &mut dyn ClearEvidence) -> Result<SessionId> {
    let progress = &receipt.request.progress;
    let why = match (receipt.outcome(), progress.reached(Stage::ClearIntent)) {
        (None, _) => "the helper is still at work",
        _ if receipt.request.launch.is_some() => "a launch clears nothing",
        (Some(Outcome::Resumed), _) => "the request has resumed",
        (Some(outcome), Some(intent)) if outcome != Outcome::NotCleared && progress.stage() >= Stage::ClearIntent => {
            match progress.new_session.clone().or_else(|| evidence.successor(&receipt.request.session, intent)) {
                Some(session) => return Ok(session),
                None => "there is no evidence that the session was cleared, and `recover` never clears",
            }
        }
        _ => "the request sent no clear",
    };
    Err(doubt(why, receipt.advice()))
}

fn intact_bootstrap(request: &Request, folder: &Folder) -> Result<Line, String> {
    folder.verify(request).map_err(|reason| reason.detail)?;
    store::load_checkpoint(&folder.checkpoint()).map_err(|faults| faults.to_string())?;
    let expected = request.bootstrap(&folder.handoff()).map_err(|error| error.to_string())?;
    let stored = fs_err::read_to_string(folder.bootstrap()).map_err(|error| error.to_string())?;
    (stored == expected.as_str()).then_some(expected).ok_or_else(|| "bootstrap.txt has been altered".into())
}
