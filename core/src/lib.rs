//! The traits between ctxswitch's reset engine and the world, and the engine itself.
//!
//! A reset must never clear the wrong thing, so the rules live in one place and everything around them only reports
//! and obeys. A [`Multiplexer`] knows panes and nothing about safety. A [`Backend`] can say whether a session is
//! ready and send to it. [`SessionTelemetry`] and [`ClearEvidence`] say what happened. The engine does no I/O, so
//! tests drive it in virtual time.
//!
//! What this page lists is stable. The hidden modules are shared with the other ctxswitch crates and can change in
//! any release.
#![deny(missing_docs)]

mod backend;
mod forced;
mod ids;
#[doc(hidden)]
pub mod journal;
mod launcher;
mod telemetry;
mod time;

pub use backend::*;
pub use ids::{BackendName, InvalidText, Line, Pid, RequestId, SessionId};
pub use launcher::*;
pub use telemetry::*;
pub use time::Time;
#[doc(hidden)]
pub use time::Uptime;

#[doc(hidden)]
pub mod alias;
#[doc(hidden)]
pub mod budget;
#[doc(hidden)]
pub mod chain;
#[doc(hidden)]
pub mod checkpoint;
#[doc(hidden)]
pub mod clock;
#[doc(hidden)]
pub mod confinement;
#[doc(hidden)]
pub mod error;
#[doc(hidden)]
pub mod format;
#[doc(hidden)]
pub mod handoff;
#[doc(hidden)]
pub mod hash;
#[doc(hidden)]
pub mod limit;
#[doc(hidden)]
pub mod notice;
#[doc(hidden)]
pub mod place;
#[doc(hidden)]
pub mod plan;
#[doc(hidden)]
pub mod reset;
#[doc(hidden)]
pub mod restart;
#[doc(hidden)]
pub mod screen;
#[doc(hidden)]
pub mod seat;
#[doc(hidden)]
pub mod text;
#[doc(hidden)]
pub mod texts;
#[doc(hidden)]
pub mod watcher;
