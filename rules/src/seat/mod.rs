//! A seat is one Claude Code process. Its record is folded from the facts that hooks report, and holds ids, times
//! and states only: never a prompt or a tool's arguments.

mod ask;
mod dialogs;
mod essentials;
mod fact;
mod metering;
mod record;
mod session;
mod spending;
mod successor;
mod workers;

pub use ask::{AskReason, FileStamp, KeepGoingProgress, OpenAsk, Threshold};
pub use dialogs::{Asker, Dialog, DialogId, DialogKind, Dialogs};
pub use essentials::Essentials;
pub use fact::*;
pub use metering::{Survey, unreachable_limit};
pub use record::{Changeable, Clear, Compaction, Previous, Seat};
pub use session::{ContextSize, Metering, Session};
pub use spending::{MeteredFile, Spending};
pub use successor::{HandoffProgress, LinesRead};
pub use workers::Workers;
