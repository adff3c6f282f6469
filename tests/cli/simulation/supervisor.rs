//! The supervisor's loop and its watchdog, with the world in place of the disk and of processes.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use ctxswitch_rules::clock::{Clock, Steady};
use ctxswitch_rules::reset::{CALL_BUDGET, Cause, Event, Reached, Reason, Receipt, Records, Request, Runner, Stage};
use ctxswitch_rules::watcher::{Effect, Errand, Input, Occasion, ResetState, SendResult, Sending};
use ctxswitch_rules::{
    Attempt, Backend, BackendError, Clearance, Delivery, Line, Obstacle, Pid, Probe, Time, Uptime, texts,
};

use super::hooks::Reply;
use super::ports::{Killed, Sim};
use super::schedule::schedule;
use super::world::{BOOTSTRAP, DEADLINE, Guard, Happening, Tab, World};

/// A session that is still not at rest so long into the calm never will be.
const CALM_LASTS: i64 = 400_000;
/// Each deadline of a request, as often as it can begin again, and the last call of each.
const LONGEST_REQUEST: i64 = 40_000;

/// Plays one schedule to its end.
pub fn play(seed: u64, broken: Option<Guard>, kill_at: Option<u32>) -> World {
    let sim = Sim { world: schedule(seed, broken).into(), kill_at };
    while let Err(cause) = catch_unwind(AssertUnwindSafe(|| supervise(&sim))) {
        assert!(cause.is::<Killed>(), "the supervisor panicked at seed {seed}");
        let mut world = sim.world.borrow_mut();
        world.trace(|| "  killed".into());
        if world.violation.is_some() {
            break;
        }
        world.kills += 1;
        // A request that nobody has taken up is still held by the hook that offers it.
        world.folders.iter_mut().for_each(|folder| folder.is_held &= folder.request.progress.helper_pid.is_none());
        let (pause, end) = (world.rng.i64(50..400), world.setup.calm_from + CALM_LASTS);
        match world.breaks(Guard::Watchdog) {
            true => {
                world.rung = false;
                world.pass_until(end, |world| world.rung);
            }
            false => world.pass(pause),
        }
    }
    let mut world = sim.world.into_inner();
    world.check_end();
    world
}

fn supervise(sim: &Sim) {
    loop {
        let end = sim.world.borrow().setup.calm_from + CALM_LASTS;
        if sim.world.borrow().now >= end {
            return;
        }
        sim.step().rung = false;
        attend_to_request(sim);
        let has_exited = sim.world.borrow().claude.exited;
        let wake_at = serve_watcher(sim, if has_exited { Input::Exited } else { Input::Tick });
        let mut world = sim.world.borrow_mut();
        world.check_no_dead_end();
        if has_exited || world.violation.is_some() {
            return;
        }
        let wake_at = wake_at.map_or(end, |at| at.since(Uptime::default()).as_millis() as i64);
        world.pass_until(wake_at.min(end), |world| world.rung || world.kill_due);
    }
}

fn serve_watcher(sim: &Sim, mut input: Input) -> Option<Uptime> {
    loop {
        let mut world = sim.step();
        let may_have_missed_clear = match world.seat.watcher().reset_state() {
            ResetState::Resetting(id) => !world.folder(id).is_held,
            state => matches!(state, ResetState::Barred { .. }),
        };
        if may_have_missed_clear {
            world.adopt_unreported_clear();
        }
        let effects = world.feed(input, Occasion::Other, &mut Reply::default());
        drop(world);
        let Some(Effect::Send(errand)) = effects.list.first() else { return effects.wake_at };
        input = Input::Sent(*errand, send(sim, *errand));
    }
}

/// The clock of a request. It runs in a thread of its own, so retries go out while it waits for the acknowledgment.
struct Meanwhile<'a>(&'a Sim);

impl Clock for Meanwhile<'_> {
    fn now(&self) -> Time {
        self.0.now()
    }

    fn steady(&self) -> Steady {
        self.0.steady()
    }

    fn sleep(&self, duration: Duration) {
        self.0.sleep(duration);
        let seen = self.0.world.borrow().seat.telemetry();
        if seen.is_retrying && seen.bootstrapped == self.0.world.borrow().seat.request {
            self.0.world.borrow_mut().ledger.outage_seen_at = self.steady().0.as_millis() as i64;
            serve_watcher(self.0, Input::Tick);
        }
    }
}

fn attend_to_request(sim: &Sim) {
    let latest = sim.world.borrow().folders.last().map(|folder| (folder.is_held, folder.receipt()));
    let request = match latest {
        Some((true, receipt)) => run(sim, receipt.request),
        Some((false, Receipt { mut request, end })) if request.progress.end.is_none() => {
            if request.launch.is_some() && request.progress.reached(Stage::Working).is_none() {
                let _ = settle_launch(sim, &mut request);
            }
            request.progress.end = end;
            let _ = (&mut &*sim).save(&request);
            request
        }
        _ => return,
    };
    let mut world = sim.step();
    world.trace(|| format!("  ended at {}: {:?}", request.progress.stage(), request.progress.end));
    world.ledger.reported |= Receipt::of(request).needs_user() && !world.breaks(Guard::Notices);
    drop(world);
    // A further request can have been made meanwhile.
    if sim.world.borrow().folders.last().is_some_and(|folder| folder.is_held) {
        attend_to_request(sim);
    }
}

fn run(sim: &Sim, mut request: Request) -> Request {
    let (id, began) = (request.id.clone(), sim.world.borrow().now);
    request.progress.helper_pid = Some(Pid(2));
    sim.world.borrow_mut().folder(&id).request.progress.helper_pid = request.progress.helper_pid;
    let first = request.launch.is_some().then(|| {
        let mut world = sim.step();
        world.tab = Tab::Starting;
        world.soon(0, Happening::TabWorks);
        let deadline = world.now + DEADLINE.as_millis() as i64;
        world.pass_until(deadline, |world| world.tab != Tab::Starting || world.kill_due);
        drop(world);
        Event::Launched(settle_launch(sim, &mut request))
    });
    let backend = &mut *if first.is_some() { Box::new(Ending(sim, sim.backend())) } else { sim.backend() };
    let bootstrap = &Line::lossy(BOOTSTRAP);
    let request = Runner {
        backend,
        telemetry: &mut &*sim,
        evidence: &mut &*sim,
        records: &mut &*sim,
        clock: &Meanwhile(sim),
        bootstrap,
    }
    .run(request, first);
    let mut world = sim.world.borrow_mut();
    world.folder(&id).is_held = false;
    let is_in_time = world.now - began.max(world.ledger.outage_seen_at) <= LONGEST_REQUEST;
    world.require(is_in_time, "a wait outlasted its deadline");
    request
}

/// Either the new tab works and is on record as working, or it is ended.
fn settle_launch(sim: &Sim, request: &mut Request) -> Result<(), Reason> {
    if matches!(sim.step().tab, Tab::WorksSince(_)) {
        request.progress.stages.push(Reached { stage: Stage::Working, at: sim.now() });
        if (&mut &*sim).save(request).is_ok() {
            return Ok(());
        }
        request.progress.stages.pop();
    }
    sim.step().tab = Tab::None;
    Err(Reason::new(Cause::LaunchFailed, "the new session did not answer"))
}

/// A backend whose clear ends the process.
struct Ending<'a>(&'a Sim, Box<dyn Backend + 'a>);

impl Backend for Ending<'_> {
    fn probe(&mut self, budget: Duration) -> Result<Probe, BackendError> {
        self.1.probe(budget)
    }

    fn clear(&mut self, attempt: Attempt<'_>) -> Delivery {
        let is_untouched = |probe: Probe| {
            probe.token == *attempt.token && probe.obstacle.is_none_or(|obstacle| obstacle == Obstacle::LooksBusy)
        };
        if !self.1.probe(attempt.budget).is_ok_and(is_untouched) || (attempt.recheck)() != Clearance::Go {
            return Delivery::Refused("the session has just changed".into());
        }
        let mut world = self.0.step();
        world.note_send(true);
        world.check_clear();
        let has_draft = !world.claude.input.is_empty() && !World::is_our_text(&world.claude.input);
        world.require(!has_draft, "a draft was lost with its process");
        world.exit();
        Delivery::Sent
    }

    fn submit(&mut self, line: &Line, attempt: Attempt<'_>) -> Delivery {
        self.1.submit(line, attempt)
    }
}

fn send(sim: &Sim, errand: Errand) -> SendResult {
    let seat = sim.world.borrow().seat.clone();
    if errand == Errand::Bootstrap {
        let request = sim.world.borrow_mut().folder(&seat.session.successor.as_ref().unwrap().request).request.clone();
        if let Err(reason) = (&mut &*sim).verify(&request) {
            return SendResult::Held(reason);
        }
    }
    Sending::to(&seat, &mut &*sim, sim).submit(&texts::line_of(errand).unwrap_or(Line::lossy(BOOTSTRAP)), || {
        let mut backend = sim.backend();
        let probe =
            backend.probe(CALL_BUDGET).map_err(|error| Reason::new(Cause::BackendUnavailable, error.to_string()))?;
        Ok((probe, backend))
    })
}
