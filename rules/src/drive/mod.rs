//! The one loop: load a seat's record, decide, log, perform, and repeat until nothing more follows.
//!
//! Hooks, the supervisor, `run` and the commands call [`drive`] with the real [`World`]. The simulation calls it with a
//! pretend one, which can die between any two calls.

mod arrival;
mod call;
mod commands;
mod dialogs;
mod driver;
mod effects;
mod handoff;
mod hook;
mod replies;
mod request;
mod revival;
mod schedule;
mod sender;
mod shift;
mod storage;
mod tasks;
mod telemetry;
mod upkeep;
mod vigil;
mod world;

pub use call::{AckClaim, Command, HandoffPart, Heard, Hook, HookKind, Prompt, Reading, Reply};
use driver::{Driver, Role};
pub use driver::{live, recall_seat};
pub use replies::{Spoken, refuse_agents, speak};
pub use request::run_request;
pub use revival::{Action, Asked, Starter, cut_short, dismiss, mode_for_restart, reopen, resume};
pub use schedule::{brake_before_reset, check_claim};
pub use sender::intact_bootstrap;
pub use shift::{Foreman, Site, workers_of};
pub use storage::{Letters, Logs, RequestFiles, Seats, Sought, Storage};
pub use telemetry::observe;
pub use upkeep::note_run_succeeded;
pub use vigil::Vigil;
pub use world::{CheckpointAt, Collected, Job, Need, Opening, Original, Registered, Settings, Wait, Waker, World};

use crate::error::Result;
use crate::place::SeatId;
use crate::restart::Restart;
use crate::seat::Seat;

/// Who calls, and with what.
pub enum Call<'a> {
    Hook(&'a Hook<'a>),
    Command(Command),
    /// The supervisor has woken. It knows how its seat's process was started, if it could read that in time.
    Wake(&'a mut Vigil, &'a dyn Fn(&Seat) -> Option<Restart>),
    /// The supervisor's last call, when that process has ended.
    Exit(&'a Vigil, Starter<'a>),
}

/// A hook gets an error only for a record that it must leave alone. Any other fault is in its reply.
pub fn drive(world: &impl World, seat: SeatId, call: Call<'_>) -> Result<Reply> {
    match call {
        Call::Hook(hook) => hook::answer(world, seat, hook),
        Call::Command(command) => {
            let mut driver = Driver::open(world, seat, Role::Command)?;
            let done = driver.obey(command);
            driver.close(done)
        }
        Call::Wake(vigil, started_as) => vigil.look(world, seat, started_as),
        Call::Exit(vigil, start) => {
            vigil.seat().into_iter().for_each(|seat| revival::after_exit(world, seat, start));
            Ok(Reply::default())
        }
    }
}
