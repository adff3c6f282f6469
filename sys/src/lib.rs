//! All that differs by operating system: processes, clocks, locks, private files and local sockets. Internal to
//! ctxswitch: any release can change it.
//!
//! `unix/` and `windows/` have the same files, with the same items in them.

pub mod checkout;
pub mod clock;
mod ending;
pub mod env;
pub mod file;
mod info;
pub mod os;
mod outcomes;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod platform;
mod processes;
pub mod undo;

pub use platform::{alarm, alert, boot, spelling};
