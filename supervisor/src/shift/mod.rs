//! The real site of a shift: its repository, its worktrees and its workers. Nothing is decided here.

mod briefing;
mod checking;
mod control;
mod git;
mod hosting;
mod landing;
mod prepare;
mod review;
mod site;
mod start;
mod watching;
mod worktree;

pub(crate) use briefing::{brief, rework};
pub use control::{clear_away, resume, stop, undo};
pub use prepare::{Order, Prepared, prepare};
pub use review::{Detail, ShiftReport, ShiftState, TaskReport, detail};
pub use site::{drive, watch_over};
pub use start::start;
