//! Chains whose process has ended in mid-work: finding them, telling the user, and starting them again.

mod exit;
mod interrupted;
mod start;

pub(crate) use exit::{after_exit, restart_of};
pub(crate) use interrupted::cut_short;
pub use interrupted::{Interrupted, interrupted};
pub use start::{Action, Resumed, dismiss, resume};
