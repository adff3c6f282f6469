//! Telling the user, wherever they are.

mod deliver;
pub mod secrets;
mod sinks;

pub use deliver::NOTICE_VARIABLE;
