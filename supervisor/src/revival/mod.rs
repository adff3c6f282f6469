//! Starting a chain's process again in a new tab, as the same worker.

mod same_worker;
mod start;

pub(crate) use start::{reopen, revive};
pub use start::{Resumed, resume};
