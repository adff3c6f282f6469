//! The reset, from the claim to the acknowledgment.

mod ack;
mod boundary;
mod engine;
mod launch;
mod outcome;
mod receipt;
mod recover;
mod request;
mod runner;
mod schedule;

pub use ack::{Ack, AckClaim, acknowledge};
pub use boundary::{Verdict, describe, idle_session, obstructed, old_session, running};
use engine::{Action, Engine, Observation};
pub use engine::{CALL_BUDGET, Event, SETTLE};
pub use launch::{FirstPrompt, Launch, OldSession, Started, TabRoute};
pub use outcome::{Cause, End, Outcome, Reason};
pub use receipt::Receipt;
pub use recover::{Finding, Recovery, recover, recoveries};
pub use request::*;
pub use runner::{Records, Runner};
pub use schedule::{Order, Retry, check_claim, schedule};
