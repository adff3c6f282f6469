//! Pretend sessions, for testing resets without Claude Code.
//!
//! - [`Rig`] tests the real `ctxswitch` binary. Its sessions are reached through a pretend pane or through the real
//!   bridge of the native backend, and answer input by calling the real hooks.
//! - [`Scripted`] tests the reset itself, in memory and in virtual time. It implements the traits of `ctxswitch-core`,
//!   and involves no process, file or Claude Code format.
//!
//! Both are harsher than the real thing: a scenario can make them delay, refuse, drop input, deliver late, or show a
//! draft or a dialog. `docs/testing.md` describes the scenario file.
//!
//! What this page lists is stable.
#![deny(missing_docs)]

mod activity;
mod background;
mod errand;
mod events;
mod host;
mod multiplexer;
mod native;
mod pane;
mod react;
mod registry;
mod rig;
mod scenario;
mod screen;
mod scripted;
mod sent;
mod session;
mod site;
mod tab;
mod transcript;

#[doc(hidden)]
pub use errand::play;
#[doc(hidden)]
pub use multiplexer::Mock;
pub use rig::Rig;
pub use screen::Screen;
#[doc(hidden)]
pub use screen::draw;
pub use scripted::{Outcome, Report, Scripted};
pub use sent::Sent;
pub use session::Session;
