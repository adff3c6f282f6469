//! The world, as the real runner and the real typist see it: slowly, with losses, and with one guard blinded.

use std::cell::{Cell, RefCell, RefMut};
use std::io;
use std::time::Duration;

use ctxswitch_core::clock::{Clock, Steady};
use ctxswitch_core::hash::Sha256;
use ctxswitch_core::reset::{Cause, Outcome, Reason, Records, Request, Stage};
use ctxswitch_core::*;
use ctxswitch_mock::{Screen, draw};

use super::world::{BOOTSTRAP, Happening, World};

/// A guard is broken by hiding from it what it exists to see.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    LaterInput,
    TranscriptInput,
    Idleness,
    Workers,
    SameSession,
    ReadBack,
    Dialog,
    Host,
    Hash,
    DurableIntent,
    Acknowledgment,
}

pub struct Crash;

pub struct Sim {
    pub world: RefCell<World>,
    pub broken: Option<Guard>,
    /// The helper dies when this many steps have been taken.
    pub crash_after: Option<u32>,
    pub steps: Cell<u32>,
    /// One call in this many goes wrong.
    pub unreliable: u32,
}

impl Sim {
    fn step(&self) -> RefMut<'_, World> {
        self.world.borrow_mut().check_durable();
        if Some(self.steps.replace(self.steps.get() + 1)) == self.crash_after {
            std::panic::resume_unwind(Box::new(Crash));
        }
        self.world.borrow_mut()
    }

    fn breaks(&self, guard: Guard) -> bool {
        self.broken == Some(guard)
    }

    /// 0 if the call goes well, else one of `kinds` ways to fail.
    fn mishap(&self, world: &mut World, kinds: u32) -> u32 {
        if world.rng.u32(..self.unreliable) == 0 { world.rng.u32(1..=kinds) } else { 0 }
    }
}

impl Clock for Sim {
    fn now(&self) -> Time {
        self.world.borrow().wall()
    }

    fn steady(&self) -> Steady {
        Steady(Duration::from_millis(self.world.borrow().now as u64))
    }

    fn sleep(&self, duration: Duration) {
        self.step().pass(duration.as_millis() as i64);
    }
}

impl Multiplexer for &Sim {
    fn nominate(&self) -> Option<Pane> {
        None
    }

    fn view(&self, pane: &Pane, _: Pid, budget: Duration) -> Result<View, BackendError> {
        let mut world = self.step();
        let (mishap, latency) = (self.mishap(&mut world, 1), world.rng.i64(1..30));
        world.pass(if mishap == 0 { latency } else { (latency * 20).min(budget.as_millis() as i64) });
        if mishap > 0 {
            return Err(BackendError::Unavailable("no answer".into()));
        } else if world.replaced && !self.breaks(Guard::Host) {
            return Err(BackendError::NotHosted("another process".into()));
        }
        let screen = if world.picker && !self.breaks(Guard::Dialog) { Screen::Dialog } else { Screen::Prompt };
        let input = if self.breaks(Guard::ReadBack) { world.input.trim_matches('x') } else { &world.input };
        let mut view = View::new(pane.clone(), draw(screen, input, 24));
        view.obstacle = world.copy_mode.then_some(Obstacle::Scrolled).or(world.queued.then_some(Obstacle::Queued));
        Ok(view)
    }

    fn paste(&self, _: &Pane, text: &Line, _: Duration) -> Delivery {
        let mut world = self.step();
        world.require(["/clear", BOOTSTRAP].contains(&text.as_str()), "text that is not fixed was sent");
        let (latency, late) = (world.rng.i64(1..30), world.span());
        world.pass(latency);
        let (delay, delivery) = match self.mishap(&mut world, 4) {
            _ if world.copy_mode => return Delivery::Refused("copy mode".into()),
            0 => (latency, Delivery::Sent),
            1 => (late, Delivery::Unknown("late".into())),
            2 => return Delivery::Unknown("lost".into()),
            3 => return Delivery::Sent,
            _ => return Delivery::Refused("refused".into()),
        };
        world.plan(delay, Happening::Pasted(text.to_string()));
        delivery
    }

    /// No time passes between the last look and the key. That gap is real, and the docs say so.
    fn enter(&self, _: &Pane, _: Duration) -> Delivery {
        let mut world = self.step();
        let (latency, late) = (world.rng.i64(1..30), world.span());
        let (delay, delivery) = match self.mishap(&mut world, 5) {
            0 => (latency, Delivery::Sent),
            1 => (late, Delivery::Sent),
            2 => (late, Delivery::Unknown("late".into())),
            3 => return Delivery::Unknown("lost".into()),
            4 => return Delivery::Sent,
            _ => return Delivery::Refused("refused".into()),
        };
        world.press_enter(delay);
        delivery
    }
}

impl SessionTelemetry for &Sim {
    fn read(&mut self) -> Result<Telemetry, TelemetryError> {
        let mut world = self.step();
        if world.exited {
            return Err(TelemetryError::Exited);
        } else if self.mishap(&mut world, 4) == 1 {
            return Err(TelemetryError::Unreadable("torn".into()));
        }
        let mut seen = world.seat.telemetry();
        seen.as_of = world.wall();
        seen.activity = Some(if world.busy || world.agent { Activity::Busy } else { Activity::Idle });
        let transcribed = world.session == 0 && world.transcribed_at.is_some_and(|at| at <= world.now);
        seen.unseen_input = transcribed.then_some(Sender::User);
        let (marked, old) = (world.durable.snapshot.counts, world.durable.session.clone());
        match self.broken {
            Some(Guard::LaterInput) if world.session == 0 => (seen.counts, seen.unseen_input) = (marked, None),
            Some(Guard::TranscriptInput) => seen.unseen_input = None,
            Some(Guard::Idleness) => seen.activity = Some(Activity::Idle),
            Some(Guard::Workers) if !world.busy => (seen.workers, seen.activity) = (Vec::new(), Some(Activity::Idle)),
            Some(Guard::SameSession) if world.clears == 0 && world.session > 0 => {
                (seen.session, seen.counts) = (old, marked)
            }
            _ => {}
        }
        Ok(seen)
    }
}

impl ClearEvidence for &Sim {
    fn successor(&mut self, old: &SessionId, _: Time) -> Option<SessionId> {
        self.step().seat.clears.iter().find(|clear| clear.from == *old).map(|clear| clear.to.clone())
    }
}

impl Records for &Sim {
    fn save(&mut self, request: &Request) -> io::Result<()> {
        let mut world = self.step();
        if world.disk_full {
            return if self.breaks(Guard::DurableIntent) { Ok(()) } else { Err(io::ErrorKind::StorageFull.into()) };
        }
        let (old, new) = (&world.durable.progress.end, &request.progress.end);
        let kept = old.is_none() || old == new;
        world.require(kept, "a recorded outcome was rewritten");
        let truthful = world.acknowledged || new.as_ref().is_none_or(|end| end.outcome != Outcome::Resumed);
        world.require(truthful, "a session that never acknowledged counts as resumed");
        if request.progress.stage() == Stage::ClearIntent {
            world.corrupt_at_intent = world.corrupt;
        }
        world.durable = request.clone();
        Ok(())
    }

    fn write_handoff(&mut self, _: &Request) -> Result<Sha256, String> {
        if self.step().disk_full { Err("the disk is full".into()) } else { Ok(Sha256::of("")) }
    }

    fn verify(&mut self, _: &Request) -> Result<(), Reason> {
        if self.step().corrupt && !self.breaks(Guard::Hash) { Err(Reason::new(Cause::Altered, "")) } else { Ok(()) }
    }

    fn acknowledged(&mut self) -> bool {
        self.step().acknowledged || self.breaks(Guard::Acknowledgment)
    }
}
