//! The reset, from the claim to the acknowledgment.

mod boundary;
mod engine;
mod launch;
mod outcome;
mod receipt;
mod request;
mod runner;

pub use boundary::{Verdict, describe, fresh_session, idle_session, obstructed, old_session, running};
pub use engine::{CALL_BUDGET, CALM, Event};
pub use launch::{FirstPrompt, Launch, OldSession, Started, TabRoute};
pub use outcome::{Cause, End, Outcome, Reason};
pub use receipt::Receipt;
pub use request::*;
pub use runner::{Records, Runner};
