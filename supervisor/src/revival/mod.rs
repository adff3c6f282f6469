//! Chains whose process has ended in mid-work: finding them, telling the user, and starting them again.

mod exit;
mod interrupted;
mod same_worker;
mod start;

pub(crate) use exit::after_exit;
pub use interrupted::{Interrupted, interrupted};
pub(crate) use interrupted::{cut_short, is_running};
pub use start::{Action, Asked, Resumed, dismiss, resume};
