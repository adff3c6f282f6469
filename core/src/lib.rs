//! The traits between ctxswitch and the programs that it drives, and their types.
//!
//! A reset must never clear the wrong thing, so ctxswitch keeps its rules in one place, and whatever implements these
//! traits only reports and obeys. A [`Multiplexer`] knows panes and nothing about safety. A [`Backend`] can say whether
//! a session is ready and send to it. [`SessionTelemetry`] and [`ClearEvidence`] say what happened.
//!
//! All of this crate is stable.

#![deny(missing_docs)]

mod backend;
mod ids;
mod launcher;
mod telemetry;
mod time;

pub use backend::*;
pub use ids::{BackendName, InvalidText, Line, Pid, RequestId, SessionId};
pub use launcher::*;
pub use telemetry::*;
pub use time::Time;
