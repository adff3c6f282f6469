//! Does what the rules say, in a hook or in the background. Internal to ctxswitch: any release can change it.
//!
//! It knows no backend. Whoever calls it supplies a [`Host`].

pub mod ack;
mod git;
mod handoff;
pub mod health;
mod helper;
mod keep_going;
pub mod launch;
pub mod manual;
pub mod now;
pub mod recover;
mod reset;
mod schedule;
pub mod sinks;
mod statusline;
pub mod telemetry;
mod words;

use std::fs::File;
use std::io;

use ctxswitch_config::Config;
use ctxswitch_core::error::Result;
use ctxswitch_core::notice::Notice;
use ctxswitch_core::place::{Nomination, Place, SeatId};
use ctxswitch_core::reset::{Request, Route, TabRoute};
use ctxswitch_core::seat::Seat;
use ctxswitch_core::{Probe, RequestId};
use ctxswitch_store::Store;

pub use helper::Job;
pub use reset::on_hook;
pub use statusline::record_status;

/// What hooks need from outside. None of it is used on a tool call below the limit.
pub trait Host: Sync {
    /// The panes that this process's environment names.
    fn nominate(&self) -> Vec<Nomination>;
    fn reach(&self, seat: &Seat) -> Result<(Route, Probe)>;
    /// ctxswitch itself, as the agent is told to run it.
    fn binary(&self) -> &std::path::Path;
    /// Where a new tab would open.
    fn tab_route(&self) -> TabRoute;
    /// Has an idle session carry on with its task list. Returns at once.
    fn start_turn(&self, seat: SeatId);
    /// Expires old records. Returns at once.
    fn collect_garbage(&self);
    /// The helper takes over `lock`.
    fn start_helper(&self, request: &Request, lock: File) -> io::Result<()>;
    /// Returns at once.
    fn announce(&self, notice: &Notice);
    /// Sets the goal that a request carried, where its backend can. Returns at once.
    fn restore_goal(&self, request: &RequestId);
}

pub struct Context<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub host: &'a dyn Host,
}

/// The Claude Code process that called the hook.
pub struct Caller {
    pub seat: SeatId,
    pub place: Place,
}
