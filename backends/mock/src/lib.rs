//! A scripted pane with a pretend Claude Code session in it, for testing against the real `ctxswitch` binary.
//!
//! The mock is harsher than a real terminal: a scenario can make it delay, refuse, drop an Enter, deliver late, show
//! a draft or a dialog, or turn into another pane. It answers input by calling the real hooks, so everything but the
//! terminal and the model is the product. `docs/testing.md` describes the scenario file.
//!
//! Start with [`Rig`]. What this page lists is stable.
#![deny(missing_docs)]

mod multiplexer;
mod pane;
mod react;
mod rig;
mod scenario;
mod tab;

#[doc(hidden)]
pub use multiplexer::Mock;
#[doc(hidden)]
pub use pane::draw;
pub use pane::{Screen, Sent};
pub use rig::{Rig, Session};
