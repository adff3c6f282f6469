//! One try at what the Watcher says is owed to a session.

use std::time::Duration;

use super::storage::{Letters, Logs, RequestFiles, Seats};
use super::telemetry::SeatTelemetry;
use super::world::{CheckpointAt, World};
use crate::answer::Letter;
use crate::chain::{Finding, Recovery, RequestEvent, RequestRecord};
use crate::error::Error;
use crate::format::Format;
use crate::reset::{CALL_BUDGET, Cause, Evidence, Progress, Reason};
use crate::seat::Seat;
use crate::watcher::{Errand, SendResult, Sending};
use crate::{Activity, Line, Obstacle, Probe, clock, texts};

/// How long a bootstrap gets to arrive, before it is on record as only attempted.
const ARRIVAL_WAIT: Duration = Duration::from_secs(10);

/// `seat` is the record as the Watcher saw it.
pub(super) fn send(world: &impl World, seat: &Seat, errand: Errand) -> SendResult {
    close_limit_menu(world, seat);
    if let Some(line) = texts::line_of(errand) {
        let letter = (errand == Errand::Reply).then(|| world.store().letters(&seat.session.chain).into_iter().next());
        let users_words = letter.flatten().filter(Letter::is_plain).map(|letter| letter.text);
        let result = submit(world, seat, &line, users_words.as_deref(), Evidence::Process);
        ((errand, &result) == (Errand::CarryOn, &SendResult::Sent)).then(|| note_carried_on(world.store(), seat));
        return result;
    }
    let Some(successor) = &seat.session.successor else { return SendResult::Sent };
    match world.store().request(&successor.request) {
        Err(error) => SendResult::Held(Reason::new(Cause::Altered, error.to_string())),
        Ok(record) if errand == Errand::Goal => set_goal(world, seat, &record),
        Ok(record) => bootstrap(world, seat, &record),
    }
}

/// That menu stays open after its limit has passed. It is only ever cancelled, since some of its rows spend money.
/// The backend closes no other dialog.
fn close_limit_menu(world: &impl World, seat: &Seat) {
    let may_be_open = world.registered(seat).map_or(seat.may_show_limit_menu(), |it| it.activity == Activity::Waiting);
    if let Some(Ok((.., mut backend))) = may_be_open.then(|| world.reach(seat)) {
        let _ = backend.close_limit_menu(CALL_BUDGET);
    }
}

fn submit(world: &impl World, seat: &Seat, line: &Line, users_words: Option<&str>, evidence: Evidence) -> SendResult {
    let is_users = seat.watcher.owed().is_some_and(|owed| owed.by_user);
    let reach = || match world.reach(seat)? {
        // After Esc, Claude Code takes no line from the mod. It still takes keys.
        first @ (_, Probe { obstacle: Some(Obstacle::Interrupted), .. }, _) if is_users => {
            world.reach_by_keys(seat).or(Ok::<_, Error>(first))
        }
        first => Ok(first),
    };
    let telemetry = &mut SeatTelemetry { world, seat: seat.id, request: None };
    Sending::to(seat, telemetry, world).submit(line, users_words, || match reach() {
        Err(error) => Err(Reason::new(Cause::BackendUnavailable, error.to_string())),
        Ok((_, probe, _)) if evidence == Evidence::Strict && probe.session.as_ref() != Some(&seat.session.id) => Err(
            Reason::new(Cause::NoStrictEvidence, "evidence is strict, and the backend does not report the new session"),
        ),
        Ok((_, probe, backend)) => Ok((probe, backend)),
    })
}

/// Shows on the receipt of the session's request, if that has ended.
fn note_carried_on(store: &impl Logs, seat: &Seat) {
    let record = seat.request.as_ref().and_then(|id| store.request(id).ok());
    if let Some(request) =
        record.as_ref().map(|it| &it.request).filter(|it| it.session == seat.session.id && it.progress.end.is_some())
    {
        let progress = Progress { carried_on: true, stages: Vec::new(), ..request.progress.clone() };
        let _ = store.log_of_request(&request.id, RequestEvent::Progressed(progress.into()));
    }
}

/// The request's bootstrap, or why the files that it leads to cannot be relied on.
pub fn intact_bootstrap(world: &impl World, record: &RequestRecord) -> Result<Line, String> {
    let (store, request) = (world.store(), &record.request);
    store.verify(request, record.rewritten.as_ref()).map_err(|reason| reason.detail)?;
    world.read_checkpoint(CheckpointAt::Request(&request.id)).map_err(|faults| faults.to_string())?;
    request.bootstrap(&store.handoff_path(&request.id)).map_err(|error| error.to_string())
}

fn bootstrap(world: &impl World, seat: &Seat, record: &RequestRecord) -> SendResult {
    let result = match intact_bootstrap(world, record) {
        Ok(line) if world.has_prompt(&seat.session, &line) => return SendResult::Sent,
        Ok(line) => submit(world, seat, &line, None, record.request.policy.evidence),
        Err(why) => SendResult::Held(Reason::new(Cause::Altered, why)),
    };
    if result == SendResult::Sent {
        let has_arrived = || world.store().seat(seat.id).ok().filter(|seat| seat.session.awaited_bootstrap().is_none());
        let finding = clock::poll(world, ARRIVAL_WAIT, has_arrived).map_or(Finding::Attempted, |_| Finding::Submitted);
        let recovery = Recovery { format: Format, at: world.now(), new_session: seat.session.id.clone(), finding };
        let _ = world.store().log_of_request(&record.request.id, RequestEvent::Recovered(recovery));
    }
    result
}

/// It is tried once, and only a backend that acts from inside Claude Code can do it. The handoff states the goal too.
fn set_goal(world: &impl World, seat: &Seat, RequestRecord { request, .. }: &RequestRecord) -> SendResult {
    let (job, chain) = (world.job(request), world.store().chain(&seat.session.chain));
    let mut backend = job.backend();
    if let Some(goal) = chain.as_ref().ok().and_then(|chain| chain.goal_at(&request.id))
        && backend
            .probe(CALL_BUDGET)
            .is_ok_and(|probe| probe.in_process && probe.session.as_ref() == Some(&seat.session.id))
    {
        let _ = backend.set_goal(goal, CALL_BUDGET);
    }
    SendResult::Sent
}
