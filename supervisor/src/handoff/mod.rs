//! One request's dealings with the machine, and above all the making of its handoff.

pub mod blocked;
mod collect;
pub mod job;
pub mod messages;
mod state_file;
