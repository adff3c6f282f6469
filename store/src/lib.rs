//! The state folder and its formats; `docs/reference/state.md` shows the layout. Internal to ctxswitch: any release can change
//! this interface.

mod chains;
mod checkpoint;
mod gc;
mod letters;
mod log;
mod logs;
mod notes;
mod post;
mod record;
mod requests;
mod root;
mod seats;
mod shifts;

pub use checkpoint::load_checkpoint;
pub use ctxswitch_rules::drive::{Letters, Logs, RequestFiles, Seats, Sought, Storage};
pub use gc::{Expiry, Lifetime, Retention};
pub use post::{Holder, Origin, Post};
pub use record::{read_record, write_record, write_unsynced};
pub use requests::{Folder, Hold};
pub use root::Store;
pub use seats::SeatLock;
