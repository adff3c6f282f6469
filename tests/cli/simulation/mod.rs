//! Seeded schedules of delays, lost and late sends, user input and crashes, through the real engine, runner, typist
//! and screen reader. `SCHEDULES` sets how many.

mod ports;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use ctxswitch_backends::Typist;
use ctxswitch_core::checkpoint::Checkpoint;
use ctxswitch_core::place::{Place, SeatId};
use ctxswitch_core::plan::{ResetPlan, Retry};
use ctxswitch_core::reset::{CheckpointSnapshot, Deadline, Outcome, Policy, Route, Runner};
use ctxswitch_core::seat::{Fact, Report, Seat, Stop};
use ctxswitch_core::{Pane, Pid, Time, Token};
use ctxswitch_sys::env;
use ports::{Crash, Guard, Sim};
use world::Happening::*;
use world::{BOOTSTRAP, World};

/// Four deadlines of two seconds, and the last call of each phase.
const LONGEST_RUN: i64 = 10_000;

/// A session whose Stop hook has just scheduled a request, and what will happen to it.
fn schedule(seed: u64) -> World {
    let mut rng = fastrand::Rng::with_seed(seed);
    let start = Time::from_millis(0);
    let mut seat = Seat::new(SeatId { pid: Pid(1), start: 0 }, Place::default(), "s0".parse().unwrap(), start);
    seat.apply(&Report::new(seat.session.id.clone(), Fact::Stopped(Stop::default())), start);
    let deadline = Deadline::new(Duration::from_secs(2)).unwrap();
    let typing_already = rng.u8(..8) == 0;
    let plan = ResetPlan {
        seat: &seat,
        checkpoint: &Checkpoint::parse(&crate::common::checkpoint(().into())).unwrap(),
        route: Route { backend: "sim".parse().unwrap(), pane: None, passed_over: Vec::new() },
        policy: Policy {
            idle_deadline: deadline,
            clear_deadline: deadline,
            ack_deadline: deadline,
            ..Policy::default()
        },
        snapshot: CheckpointSnapshot {
            counts: seat.session.counts,
            token: Token(String::new()),
            clean_at: (!typing_already).then_some(start),
            carried_workers: Vec::new(),
        },
        note: None,
        retry: Retry::None,
        stop: None,
        launch: None,
    };
    let request = plan.request(None, start);
    let mut world = World::new(rng, seat, request);
    let stop_hooks_end = world.span();
    world.plan(stop_hooks_end, Settles);
    let submission =
        |world: &mut World| [Erase, Prompt, ShellCommand, LocalCommand, ManualClear][world.rng.usize(..5)].clone();
    if typing_already {
        world.input.push('x');
        let (delay, then) = (world.span(), submission(&mut world));
        world.plan(delay, then);
    }
    if world.rng.u8(..4) == 0 {
        let (at, hours) = (world.span(), world.rng.i64(-1..=1));
        world.plan(at, ClockSteps(hours * 3_600_000));
    }
    for _ in 0..world.rng.u8(..4) {
        let (at, length) = (world.span() + world.span(), world.span());
        let (begin, end) = match world.rng.u8(..12) {
            0 => (Notification, None),
            1 => (AgentStarts, None),
            2 => (Picker(true), Some(Picker(false))),
            3 => (CopyMode(true), Some(CopyMode(false))),
            4 => (DiskFull(true), Some(DiskFull(false))),
            5 => (PaneReplaced, None),
            6 => (Exit, None),
            7 => (Corrupt, None),
            _ => (Type(Box::new(submission(&mut world))), None),
        };
        world.plan(at, begin);
        end.into_iter().for_each(|end| world.plan(at + length, end));
    }
    world
}

/// Returns the outcome and the number of steps, or the invariant that broke.
fn play(seed: u64, broken: Option<Guard>, crash_after: Option<u32>) -> Result<(Outcome, u32), &'static str> {
    let world = schedule(seed);
    let request = world.durable.clone();
    let sim =
        Sim { world: world.into(), broken, crash_after, steps: 0.into(), unreliable: [4, 20, 1000][seed as usize % 3] };
    let ran = catch_unwind(AssertUnwindSafe(|| {
        let pane = Pane { socket: String::new(), id: String::new() };
        let clear_command = Box::new(|| "/clear".parse().ok());
        let backend =
            &mut Typist::new(Box::new(&sim), pane, Pid(1), ctxswitch_claude::screen::read, clear_command, &sim);
        let bootstrap = &BOOTSTRAP.parse().unwrap();
        Runner { backend, telemetry: &mut &sim, evidence: &mut &sim, records: &mut &sim, clock: &sim, bootstrap }
            .run(request, None)
    }));
    let mut world = sim.world.borrow_mut();
    let in_time = world.now <= LONGEST_RUN;
    world.require(in_time, "a wait outlasted its deadline");
    // What was sent late still arrives.
    world.pass(LONGEST_RUN);
    world.check_durable();
    let outcome = match ran {
        Ok(request) => request.progress.end.ok_or("the helper ended without an outcome")?.outcome,
        Err(cause) if cause.is::<Crash>() => Outcome::InterruptedUncertain,
        Err(_) => return Err("the helper panicked"),
    };
    let truthful = outcome != Outcome::NotCleared || world.clears == 0;
    world.require(truthful, "a cleared session counts as not cleared");
    world.violation.map_or(Ok((outcome, sim.steps.get())), Err)
}

#[test]
fn no_schedule_breaks_an_invariant() {
    let schedules: u64 = env::text("SCHEDULES").map_or(10_000, |count| count.parse().unwrap());
    let mut outcomes = BTreeMap::new();
    for seed in 0..schedules {
        let crash_after = (seed % 7 == 0).then(|| fastrand::Rng::with_seed(seed).u32(..200));
        let (outcome, _) = play(seed, None, crash_after).unwrap_or_else(|broken| panic!("seed {seed}: {broken}"));
        *outcomes.entry(outcome).or_insert(0) += 1;
    }
    println!("{outcomes:?}");
    assert!(outcomes.len() == 5 && outcomes.values().all(|count| count * 50 > schedules), "{outcomes:?}");
}

#[test]
fn a_crash_at_every_step_breaks_none() {
    for seed in 0..12 {
        let (_, steps) = play(seed, None, None).unwrap();
        (0..steps).for_each(|step| {
            assert_eq!(play(seed, None, Some(step)).map(|ran| ran.0), Ok(Outcome::InterruptedUncertain))
        });
    }
}

#[test]
fn each_broken_guard_is_caught() {
    use Guard::*;
    let expected = [
        (LaterInput, "input that the agent had not seen"),
        (TranscriptInput, "input that the agent had not seen"),
        (Idleness, "a busy session"),
        (Workers, "a busy session"),
        (SameSession, "the wrong one"),
        (ReadBack, "Enter was pressed"),
        (Dialog, "Enter was pressed"),
        (Host, "Enter was pressed"),
        (Hash, "sound checkpoint"),
        (DurableIntent, "durable record"),
        (Acknowledgment, "never acknowledged"),
    ];
    for (guard, invariant) in expected {
        let caught =
            (0..10_000).any(|seed| play(seed, Some(guard), None).is_err_and(|broken| broken.contains(invariant)));
        assert!(caught, "breaking {guard:?} went unnoticed");
    }
}
