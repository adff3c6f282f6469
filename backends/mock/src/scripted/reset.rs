//! Runs the real engine on a request that is kept nowhere. Only this file knows the engine's hidden types.

use std::cell::RefCell;
use std::io;
use std::path::Path;
use std::time::Duration;

use ctxswitch_core::{Backend, BackendName, ClearEvidence, Pid, RequestId, SessionId, SessionTelemetry, Time};
use ctxswitch_rules::clock::{Clock, Steady};

use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::reset::{
    CALL_BUDGET, Cause, CheckpointSnapshot, Outcome, Policy, Progress, Reached, Reason, Records, Request, Route,
    Runner, Stage,
};

use super::report::Report;
use super::world::World;

/// Takes the session as it is now for its checkpoint, and resets it.
pub fn run(
    world: &RefCell<World>,
    backend: &mut dyn Backend,
    telemetry: &mut dyn SessionTelemetry,
    evidence: &mut dyn ClearEvidence,
) -> Report {
    let mut attempt = || {
        let seen = telemetry.read().map_err(|error| Reason::new(Cause::NoTelemetry, error.to_string()))?;
        let probe =
            backend.probe(CALL_BUDGET).map_err(|error| Reason::new(Cause::BackendUnavailable, error.to_string()))?;
        let snapshot =
            CheckpointSnapshot { counts: seen.counts, token: probe.token, clean_at: None, carried_workers: Vec::new() };
        let request = request(seen.session, snapshot, world.borrow().now());
        let handoff = Path::new("handoff.md");
        let bootstrap = request.bootstrap(handoff).map_err(|error| Reason::new(Cause::Storage, error.to_string()))?;
        world.borrow_mut().expect_bootstrap(request.id.clone(), bootstrap);
        let (records, clock) = (&mut InMemory(world), &InMemory(world));
        let ended = Runner { backend, telemetry, evidence, records, clock, handoff }.run(request, None);
        Ok(ended.progress.end)
    };
    match attempt() {
        Ok(Some(end)) => Report::new(end.outcome, end.reason),
        Ok(None) => Report::new(Outcome::ClearUncertain, Reason::new(Cause::HelperDied, "the reset has no outcome")),
        Err(reason) => Report::new(Outcome::NotCleared, reason),
    }
}

fn request(session: SessionId, snapshot: CheckpointSnapshot, now: Time) -> Request {
    Request {
        id: RequestId::generate(now, None),
        created_at: now,
        seat: SeatId { pid: Pid(0), start: 0 },
        place: Place::default(),
        session,
        mode: None,
        tokens: None,
        forced: None,

        parent: None,
        number: 1,
        retry_of: None,
        checkpoint_sha256: Sha256::of("checkpoint"),
        note: None,
        cwd: None,
        transcript: None,
        transcript_length: None,
        instructions: Vec::new(),
        route: Route { backend: BackendName::builtin("mock"), pane: None, passed_over: Vec::new() },
        policy: Policy::default(),
        snapshot,
        launch: None,
        declared: None,
        progress: Progress { stages: vec![Reached { stage: Stage::Scheduled, at: now }], ..Progress::default() },
    }
}

/// The session's virtual clock, and records that never fail.
struct InMemory<'a>(&'a RefCell<World>);

impl Clock for InMemory<'_> {
    fn now(&self) -> Time {
        self.0.borrow().now()
    }

    fn steady(&self) -> Steady {
        Steady(self.now().since(Time::default()))
    }

    fn sleep(&self, duration: Duration) {
        self.0.borrow_mut().advance(duration);
    }
}

impl Records for InMemory<'_> {
    fn save(&mut self, _request: &Request) -> io::Result<()> {
        Ok(())
    }

    fn write_handoff(&mut self, _request: &Request) -> Result<Sha256, String> {
        Ok(Sha256::of("handoff"))
    }

    fn verify(&mut self, _request: &Request) -> Result<(), Reason> {
        Ok(())
    }

    fn acknowledged(&mut self) -> bool {
        self.0.borrow().has_read_handoff()
    }
}
