//! Taking one request to its end: the engine's runner, joined to the log and the world.

use std::io;
use std::time::Duration;

use super::storage::{Logs, RequestFiles, Seats};
use super::telemetry::SeatTelemetry;
use super::world::{Job, Need, World};
use crate::chain::{ChainId, Event, RequestEvent, WorkMark};
use crate::error::{Error, Result};
use crate::hash::Sha256;
use crate::place::SeatId;
use crate::reset::{self, Cause, OldSession, Progress, Reached, Reason, Records, Request, Runner, Stage};
use crate::{Attempt, Backend, BackendError, Clearance, Delivery, Line, Obstacle, Pid, Probe, RequestId, clock};

/// A tab that was opening when its supervisor died gets this long to say so. A later one finds the request ended.
const TAB_WAIT: Duration = Duration::from_secs(2);

/// For the supervisor `by`, which has taken the request's lock. Its next look announces the outcome.
pub fn run_request(world: &impl World, id: &RequestId, by: Pid) -> Result<()> {
    let chain = world.store().chain_with(id)?;
    let (mut request, chain) = (chain.requests[id].request.clone(), chain.id.clone());
    if request.progress.end.is_some() || request.progress.helper_pid.replace(by).is_some() {
        return Ok(());
    }
    tracing::info!(request = %id, session = %request.session, backend = %request.route.backend, "started");
    let handoff = &world.store().handoff_path(id);
    let (job, watched) = (&*world.job(&request), &request.clone());
    let records = &mut LoggedRecords { world, job, chain, request: watched, warning: None };

    let launched = request.launch.as_ref().is_some_and(|launch| !launch.opens_nothing).then(|| {
        let started =
            job.start_successor(&mut request, records).map_err(|reason| abandon(world, job, &request, reason))?;
        note_working(world, job, &mut request, started)
    });
    let backend =
        &mut *if request.launch.is_some() { Box::new(Retiring { backend: job.backend(), job }) } else { job.backend() };
    let [mut telemetry, mut evidence] =
        [(); 2].map(|()| SeatTelemetry { world, seat: watched.seat, request: Some((watched, job)) });
    let runner = Runner { backend, telemetry: &mut telemetry, evidence: &mut evidence, records, clock: world, handoff };
    let mut request = runner.run(request, launched.map(reset::Event::Launched));

    let closes_tab = request.launch.as_ref().is_some_and(|launch| launch.old == OldSession::EndAndClose);
    if let Some(Err(why)) = (closes_tab && request.progress.stage() == Stage::Retired).then(|| job.close_old_tab()) {
        request.progress.warning = Some(format!("the old tab stays open: {why}"));
    }
    tracing::info!(request = %id, end = ?request.progress.end, "finished");
    // Once more, in case the runner could not. An end that cannot be saved looks like a death, and is announced as one.
    Ok(records.save(&request)?)
}

/// Logs what is new in a request's progress.
pub(super) fn save_progress(store: &impl Logs, chain: &ChainId, request: &Request) -> Result<()> {
    store.append(chain, |chain| {
        let Some(logged) = chain.requests.get(&request.id).map(|record| &record.request.progress) else {
            return Ok(vec![Event::Requested(request.clone().into())]);
        };
        let stages = request.progress.stages.get(logged.stages.len()..).unwrap_or_default().into();
        let news = RequestEvent::Progressed(Progress { stages, ..request.progress.clone() }.into());
        Ok(Vec::from_iter((*logged != request.progress).then(|| Event::Request(request.id.clone(), news))))
    })
}

/// Returns the handoff's hash, and why it may lack some of the user's words.
pub(super) fn write_handoff(
    world: &impl World,
    job: &dyn Job,
    request: &Request,
    is_late: bool,
) -> Result<(Sha256, Option<String>)> {
    let (store, id) = (world.store(), &request.id);
    let chain = store.chain_with(id)?;
    // The seat's record is only a cache, and may have forgotten it.
    let parent = request.parent.as_ref().or(chain.creator_of(&request.session).filter(|id| chain.remembers(id)));
    let before = chain.memory_at(parent);
    let collected = job.collect(&chain, &before, is_late)?;
    let hash = Sha256::of(collected.files.last().map_or("", |(_, handoff)| handoff));
    // A word from the user begins the count again.
    let earlier = parent
        .filter(|_| request.snapshot.counts.user_inputs == 0)
        .and_then(|id| chain.requests.get(id)?.work.as_ref());
    let streak =
        earlier.filter(|earlier| earlier.fingerprint == collected.work).map_or(1, |earlier| earlier.streak + 1);
    let mark = match is_late {
        true => RequestEvent::Rewritten(hash.clone()),
        false => RequestEvent::WorkMarked(WorkMark { fingerprint: collected.work, streak }),
    };
    // First, so that the new file is never taken for an altered one.
    let mut events = vec![chain.remember(id, parent, &before, &collected.memory), Event::Request(id.clone(), mark)];
    events.extend(collected.unlisted.map(|found| Event::Request(id.clone(), RequestEvent::Stopped(found))));
    store.append(&chain.id.clone(), |_| Ok(events.clone()))?;
    store.write_files(&collected.files)?;
    Ok((hash, collected.warning.or(job.after_handoff()?)))
}

struct LoggedRecords<'a, W> {
    world: &'a W,
    job: &'a dyn Job,
    chain: ChainId,
    request: &'a Request,
    warning: Option<String>,
}

impl<W: World> Records for LoggedRecords<'_, W> {
    fn save(&mut self, request: &Request) -> io::Result<()> {
        save_progress(self.world.store(), &self.chain, request).map_err(io::Error::other)
    }

    fn write_handoff(&mut self, request: &Request) -> Result<Sha256, String> {
        let written = write_handoff(self.world, self.job, request, false);
        let (hash, warning) = written.map_err(|error| format!("the handoff could not be written: {error}"))?;
        self.warning = warning;
        Ok(hash)
    }

    fn handoff_warning(&self) -> Option<String> {
        self.warning.clone()
    }

    fn handoff(&self, request: &Request) -> Option<String> {
        self.world.store().read_handoff(&request.id)
    }

    fn verify(&mut self, request: &Request) -> Result<(), Reason> {
        let store = self.world.store();
        let logged = store.request(&request.id).map_err(|error| Reason::new(Cause::Altered, error.to_string()))?;
        store.verify(request, logged.rewritten.as_ref())?;
        // The settings can change between the ask and the clear.
        let is_before_clear = request.launch.is_none() && request.progress.stage() < Stage::ClearIntent;
        let Some(seat) = is_before_clear.then(|| store.seat(request.seat).ok()).flatten() else { return Ok(()) };
        let barrier = |barrier| Reason::new(Cause::Storage, Error::from(barrier).in_full().trim_end_matches('.'));
        self.world.check_access(&seat, Need::ReadHandoff).map_err(barrier)
    }

    fn acknowledged(&mut self) -> bool {
        let (store, Request { id, seat, .. }) = (self.world.store(), self.request);
        store
            .seat(*seat)
            .is_ok_and(|seat| seat.session.successor_of(id).is_some_and(|successor| successor.is_acknowledged))
            || store.request(id).is_ok_and(|record| record.ack.is_some())
    }
}

/// The old session is retired by this record, so the work is not handed over unless it can be saved.
fn note_working(world: &impl World, job: &dyn Job, request: &mut Request, successor: SeatId) -> Result<(), Reason> {
    let (store, mut working) = (world.store(), request.clone());
    let Some(launch) = &request.launch else { return Ok(()) };
    working.progress.new_session = Some(launch.session.clone());
    working.progress.stages.push(Reached { stage: Stage::Working, at: world.now() });
    let saved = store.chain_with(&request.id).and_then(|chain| save_progress(store, &chain.id, &working));
    if let Some(error) = saved.err().filter(|_| request.replaces_session()) {
        return Err(abandon(world, job, request, Reason::new(Cause::Storage, error.to_string())));
    }
    request.continues_chain().then(|| world.pass_tasks(&launch.project, request.seat, successor));
    *request = working;
    Ok(())
}

fn tab_of(world: &impl World, request: &Request) -> Option<Result<SeatId, String>> {
    world.store().request(&request.id).ok()?.tab.clone()
}

/// The old session goes on, so the new one must not wake up later and do the same work. One that the user has spoken to
/// is theirs.
fn abandon(world: &impl World, job: &dyn Job, request: &Request, mut reason: Reason) -> Reason {
    let Some(Ok(started)) = tab_of(world, request).filter(|_| request.replaces_session()) else { return reason };
    let (store, (new, _)) = (world.store(), job.successor_behind(started));
    let is_users = store.seat(new).is_ok_and(|seat| seat.session.counts.user_inputs > 0);
    if !is_users && store.is_alive(new) && job.end_successor(new) {
        reason.detail += ", so it was ended";
    }
    reason
}

/// After the death of the supervisor that ran a launch: either the new session works, and is recorded so, or it ends.
pub(super) fn settle_dead_launch(world: &impl World, request: &mut Request, reason: Reason) -> Reason {
    let is_open = request.launch.is_some() && !request.is_stop() && request.progress.reached(Stage::Working).is_none();
    let Some(Some(Ok(started))) = is_open.then(|| clock::poll(world, TAB_WAIT, || tab_of(world, request))) else {
        return reason;
    };
    let job = world.job(request);
    match job.successor_behind(started) {
        (new, true) if world.store().is_alive(started) => {
            note_working(world, &*job, request, new).err().unwrap_or(reason)
        }
        _ => abandon(world, &*job, request, reason),
    }
}

/// A backend whose clear ends the process. The engine finds the safe boundary, as it does for a clear.
struct Retiring<'a> {
    backend: Box<dyn Backend + 'a>,
    job: &'a dyn Job,
}

impl Backend for Retiring<'_> {
    fn probe(&mut self, budget: Duration) -> Result<Probe, BackendError> {
        self.backend.probe(budget)
    }

    fn clear(&mut self, attempt: Attempt<'_>) -> Delivery {
        self.job.keep_old_tab();
        // A guess at busyness is left to the engine, which has better evidence.
        let is_untouched =
            |probe: Probe| probe.token == *attempt.token && probe.obstacle.is_none_or(|it| it == Obstacle::LooksBusy);
        let is_untouched = self.backend.probe(attempt.budget).is_ok_and(is_untouched);
        match (attempt.recheck)() {
            Clearance::Hold(why) | Clearance::Abort(why) => Delivery::Refused(why),
            Clearance::Go if !is_untouched => Delivery::Refused("the session has just changed".into()),
            Clearance::Go => self.job.end_old_process(),
        }
    }

    fn submit(&mut self, line: &Line, attempt: Attempt<'_>) -> Delivery {
        self.backend.submit(line, attempt)
    }

    fn show_hold(&mut self, hold: Option<&Line>, budget: Duration) {
        self.backend.show_hold(hold, budget);
    }
}
