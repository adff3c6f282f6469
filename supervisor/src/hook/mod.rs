//! The hooks' part: Claude Code's payload goes to the driver, and the driver's reply back to Claude Code.

mod answer;
mod messages;
mod own_files;
mod payload;
pub(crate) mod reading;

pub use answer::{Caller, on_blocked, on_hook};
