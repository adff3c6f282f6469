//! The commands of a shift.

mod find;
mod review;
mod start;
mod undo;

pub use find::{awaits_resume, named};
pub use review::{Review, render_review, summary};
pub use start::Start;
pub use undo::Undo;

/// A shift that has ended is shown for this long, and until the user has looked.
pub const SHOWN_FOR: std::time::Duration = std::time::Duration::from_secs(12 * 3600);
