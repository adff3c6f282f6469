//! Does what the Watcher says: in a hook, for a command, or in the one background process that each seat has.
//! Internal to ctxswitch: any release can change it.

mod access;
pub mod ack;
pub mod background;
mod blocked;
mod chronicle;
mod clears;
mod context;
mod feed;
mod fork;
pub mod git;
mod handoff;
pub mod headless;
pub mod health;
mod hook;
mod job;
pub mod launch;
mod loops;
pub mod manual;
pub mod metering;
pub mod now;
pub mod recover;
pub mod revival;
mod schedule;
pub mod secrets;
pub mod sessions;
mod sinks;
mod standstill;
mod state_file;
mod statusline;
pub mod summary;
mod tasks;
mod telemetry;
mod wake;
mod words;

pub use context::{Context, NOTICE_VARIABLE, binary};
pub use hook::{Caller, on_blocked, on_hook};
pub use statusline::record_status;
pub use wake::{replace_lost_supervisors, wake_supervisor};
