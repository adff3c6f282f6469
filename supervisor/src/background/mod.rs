//! The supervisor: one process for each seat, and the only one that sends anything to it.

mod log;
mod supervise;
pub(crate) mod wake;
mod watchdog;

pub use log::{log_path, start_logging};
pub use supervise::supervise;
pub use watchdog::stand_by;
