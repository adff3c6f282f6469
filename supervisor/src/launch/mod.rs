//! Handing work to a fresh Claude Code process. If any step fails, the old session is untouched.

mod as_started;
mod caller;
mod heir;
mod inheritance;
mod plan;
mod start;
mod tab;
pub(crate) mod worker_tab;

pub use caller::{LaunchCaller, request};
pub use inheritance::Inheritance;
pub use plan::{plan, plan_stop};
pub use start::arguments;
pub(crate) use start::{start, successor_behind};

pub(crate) use as_started::AsStarted;
pub(crate) use tab::{Destination, NewTab};
