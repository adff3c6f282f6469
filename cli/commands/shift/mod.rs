//! The commands of a shift.

mod find;
mod review;
mod start;
mod undo;

pub use find::named;
pub use review::{Review, summary};
pub use start::Start;
pub use undo::Undo;
