//! A session that exists only in memory, and the real reset run against it.

mod report;
mod reset;
mod session;
mod world;

pub use report::{Outcome, Report};
pub use session::Scripted;
