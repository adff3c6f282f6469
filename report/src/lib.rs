//! Looking back: the report of what each chain did, and the replay of past sessions that suggests a limit.
//! Internal to ctxswitch: any release can change it.

mod chart;
mod clock;
mod events;
mod gather;
mod page;
pub mod tune;

pub use clock::clock;
pub use events::{Event, events};
pub use gather::{ChainReport, Report};
pub use page::page;
