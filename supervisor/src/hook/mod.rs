//! The hooks' part: fold each event into the seat's record, feed the Watcher, and answer as it says.

mod call;
mod compact;
mod effects;
mod event;
mod inputs;
mod measure;
mod own_files;
mod reading;
mod resumed;
mod stop;
mod successor;

pub use event::{Caller, on_blocked, on_hook};
