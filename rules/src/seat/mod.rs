//! A seat is one Claude Code process. Its record is folded from the facts that hooks report, and holds ids, times
//! and states only: never a prompt or a tool's arguments.

mod ask;
mod fact;
mod record;
mod session;
mod successor;
mod workers;

pub(crate) use ask::Ask;
pub use ask::{AskReason, FileStamp, KeepGoingProgress, OpenAsk, Threshold};
pub use fact::*;
pub use record::{Changeable, Clear, Compaction, Seat};
pub use session::{ContextSize, Metering, Session};
pub use successor::{HandoffProgress, LinesRead};
pub use workers::Workers;
