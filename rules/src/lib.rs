//! Every rule of ctxswitch, and all text for the model, without I/O. Internal to ctxswitch: any release can change it.
//!
//! [`drive::drive`] is the way in. It reaches the machine only through a [`drive::World`], so the simulation runs this
//! very code.

pub mod alias;
pub mod answer;
pub mod budget;
pub mod chain;
pub mod checkpoint;
pub mod clock;
pub mod confinement;
pub mod drive;
pub mod error;
mod forced;
pub mod format;
pub mod handoff;
pub mod hash;
pub mod limit;
pub mod notice;
pub mod place;
pub mod plan;
pub mod reset;
pub mod restart;
pub mod screen;
pub mod seat;
pub mod shift;
pub mod text;
pub mod texts;
pub mod watcher;

pub use clock::Uptime;
pub use ctxswitch_core::*;
