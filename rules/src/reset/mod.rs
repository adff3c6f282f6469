//! The reset, from the claim to the acknowledgment.

mod boundary;
mod calm;
mod engine;
mod launch;
mod outcome;
mod policy;
mod receipt;
mod request;
mod runner;
mod step;

pub use boundary::{Verdict, describe, fresh_session, idle_session, obstructed, old_session, running, without_agents};
pub use calm::CALM;
pub use engine::CALL_BUDGET;
pub use launch::{Asker, FirstPrompt, Launch, OldSession, TabRoute, tab_for};
pub use outcome::{Cause, End, Outcome, Reason};
pub use policy::{AckBy, Deadline, Evidence, Policy, Shells};
pub use receipt::Receipt;
pub use request::*;
pub use runner::{Records, Runner};
pub use step::Event;

pub use crate::forced::Forced;
