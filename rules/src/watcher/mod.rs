//! The Watcher decides when a session is asked for a checkpoint, when to back off, and when a stopped agent is started
//! again. It is one state machine without I/O: hooks, commands and the supervisor feed it, and do what it says.
//!
//! `step.rs` is the way in. `asking.rs` and `restarting.rs` hold the rules of its two regions, and
//! `outage.rs`, `forcing.rs`, `braking.rs` and `silence.rs` those for a night that goes wrong.

mod asking;
mod attention;
mod backing_off;
mod braking;
mod carrying_on;
mod following;
mod forcing;
mod outage;
mod replying;
mod restarting;
mod seated;
mod sending;
mod signals;
mod silence;
mod state;
mod step;

pub use attention::{Attention, Concern};
pub use sending::Sending;
pub use signals::*;
pub use state::{Errand, Need, Owed, ResetState, RunState, Watcher, WatcherGist};
