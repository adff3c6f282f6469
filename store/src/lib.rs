//! The state folder and its formats; `docs/state.md` shows the layout. Internal to ctxswitch: any release can change
//! this interface.

mod chains;
mod checkpoint;
mod claims;
mod folder;
mod gc;
mod journal;
mod learnt;
mod links;
mod notes;
mod post;
mod prompts;
mod record;
mod recovery;
mod requests;
mod root;
mod seats;

pub use checkpoint::load_checkpoint;
pub use folder::Folder;
pub use gc::{Lifetime, Retention};
pub use journal::LastSaid;
pub use post::{Holder, Origin, Post};
pub use prompts::{Archive, Entry, EntryKind};
pub use record::{read_or_rebuild, read_record, write_record, write_unsynced};
pub use recovery::{Finding, Recovery};
pub use root::Store;
pub use seats::SeatLock;
