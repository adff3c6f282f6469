//! Playing one schedule. Only the supervisor's process is modelled here: when it lives, wakes and starts a thread.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ctxswitch_rules::drive::{self, Call, RequestFiles, Vigil};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::restart::Restart;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{Pid, Uptime};

use super::machine::{Actor, Killed, Sim};
use super::schedule::schedule;
use super::script::{AtLimit, Guard};
use super::world::World;

/// A session that is still not at rest so long into the calm never will be.
const CALM_LASTS: i64 = 400_000;
/// Each deadline of a request, as often as it can begin again, and the last call of each.
const LONGEST_REQUEST: i64 = 40_000;

pub struct Supervisor {
    seat: SeatId,
    vigil: RefCell<Vigil>,
    wake_at: Cell<i64>,
}

/// Plays one schedule to its end.
pub fn play(seed: u64, broken: Option<Guard>, kill_at: Option<u32>) -> World {
    let mut world = schedule(seed, broken);
    // Each such limit costs five minutes.
    let end = world.setup.calm_from + CALM_LASTS * if world.setup.at_limit == AtLimit::Forgets { 3 } else { 1 };
    world.kill_at = kill_at;
    while world.now < end && world.violation.is_none() {
        let Some(seat) = world.supervised else {
            world.pass_until(end, |world| world.rung);
            world.supervised = world.rung.then_some(world.claude.seat);
            world.kill_due = false;
            continue;
        };
        let supervisor = Supervisor { seat, vigil: RefCell::default(), wake_at: Cell::new(end) };
        match catch_unwind(AssertUnwindSafe(|| supervisor.live(&mut world, end))) {
            // The next process may have rung for one of its own meanwhile.
            Ok(()) => (world.supervised, world.rung) = (None, world.claude.seat != seat && world.has_record()),
            Err(cause) => {
                assert!(cause.is::<Killed>(), "the supervisor panicked at seed {seed}");
                world.trace(|| "  killed".into());
                world.kills += 1;
                let pause = world.rng.i64(50..400);
                match world.breaks(Guard::Watchdog) {
                    true => (world.supervised, world.rung) = (None, false),
                    false => world.pass(pause),
                }
                world.kill_due = false;
            }
        }
    }
    world.check_end();
    world
}

impl Supervisor {
    fn live(&self, world: &mut World, end: i64) {
        while world.now < end && world.violation.is_none() {
            let is_alive = world.is_alive(self.seat);
            if let Some((id, _)) = world.disk.offered.take() {
                let began = world.now;
                self.vigil.borrow_mut().is_running_request = true;
                let sim = &Sim::new(world, Actor::Request(self));
                let _hold = sim.take_request(&id);
                let _ = drive::run_request(sim, &id, Pid(2));
                self.vigil.borrow_mut().is_running_request = false;
                let world = &mut sim.world.borrow_mut();
                let is_in_time = world.now - began.max(world.ledger.held_up_until) <= LONGEST_REQUEST;
                world.require(is_in_time, "a wait outlasted its deadline");
                continue;
            }
            self.look(world);
            if !is_alive {
                let sim = &Sim::new(world, Actor::Supervisor);
                let start = |chain: &_, restart: &_| sim.start_again(chain, restart);
                return drop(drive::drive(sim, self.seat, Call::Exit(&self.vigil.borrow(), &start)));
            }
            world.check_no_dead_end();
            world.pass_until(self.wake_at.get().min(end), |world| world.rung || world.kill_due);
        }
    }

    fn look(&self, world: &mut World) {
        world.rung = false;
        let (booted_at, sim) = (world.booted_at, &Sim::new(world, Actor::Supervisor));
        let started_as = |seat: &Seat| {
            sim.world.borrow_mut().ledger.is_mode_logged = true;
            Some(Restart { followed_mode: seat.followed_mode.clone(), ..Restart::default() })
        };
        let vigil = &mut *self.vigil.borrow_mut();
        let next = match drive::drive(sim, self.seat, Call::Wake(vigil, &started_as)) {
            Ok(reply) => {
                reply.wake_at.into_iter().chain(reply.look_at.filter(|_| sim.world.borrow().is_lively())).min()
            }
            Err(error) => Some(vigil.cope_with(sim, &error, true)),
        };
        self.wake_at.set(next.map_or(i64::MAX, |at| booted_at + at.since(Uptime::default()).as_millis() as i64));
    }

    /// A request runs in a thread of its own, so the supervisor goes on looking while that sleeps.
    pub fn meanwhile(&self, world: &mut World) {
        if world.rung || world.now >= self.wake_at.get() {
            let began = world.now;
            self.look(world);
            let is_held_up = world.now > began || world.seat().telemetry().is_retrying;
            is_held_up.then(|| world.ledger.held_up_until = world.now);
        }
    }
}
