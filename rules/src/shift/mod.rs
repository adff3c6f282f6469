//! A shift works through one task list, into one branch. Each task has a worker, which is an ordinary chain.
//!
//! ```text
//! waiting → ready → working → landing → landed
//!                     ↕          ↓ a conflict or a failed check: back to its worker, three times
//!                 needs you    parked
//! ```
//!
//! A [`Shift`] is the fold of its log. `decide` says which events follow from what is seen, and `due` which jobs follow
//! from the state. Each job can be repeated, so the driver can be killed at any moment.

mod allowance;
mod decide;
mod due;
mod event;
mod flags;
mod job;
mod outcome;
mod plan;
mod recognising;
mod record;
mod seen;
mod standing;

pub use allowance::Allowance;
pub use decide::{decide, forgotten_at_start};
pub use due::{due, must_abort};
pub use event::*;
pub use flags::{ChangedFile, flags_of};
pub use job::{Job, JobKey, Outcome};
pub use outcome::events_after;
pub use plan::{Listed, Plan, Planned, TaskKey};
pub use record::{Attempt, MAX_SETBACKS, Retiring, Shift, Stage, TaskRecord, Undo};
pub use seen::{Doing, Seen, Worker};
pub use standing::{TaskStanding, TaskState};
