//! Starting a chain's process again in a new tab, as the same worker.

mod same_worker;
mod start;

pub use start::{Resumed, resume};
pub(crate) use start::{has_session_to_go_on_in, reopen, revive};
