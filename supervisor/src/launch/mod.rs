//! Handing work to a fresh Claude Code process. If any step fails, the old session is untouched.

mod caller;
mod inheritance;
mod plan;
mod retire;
mod start;
mod state_file;

pub use caller::{LaunchCaller, request};
pub use inheritance::Inheritance;
pub use plan::plan;
pub use start::arguments;
pub(crate) use start::{NewTab, settle_dead_launch};
