//! The supervisor: one process for each seat, and the only one that sends anything to it.

mod aliases;
mod log;
mod lost_record;
mod requests;
mod sender;
mod supervise;
mod watchdog;

pub use aliases::{adopt_request, await_request};
pub use log::{log_path, start_logging};
pub use supervise::supervise;
pub use watchdog::stand_by;
