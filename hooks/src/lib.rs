//! The hook dispatcher: a payload comes in, handlers run, and their replies are merged. Internal to ctxswitch: any
//! release can change it.

mod background;
mod call;
mod dispatch;
mod env_file;
pub mod merge;
mod registrations;
mod user;

pub use background::run_alone;
pub use call::HookCall;
pub use dispatch::{Ran, dispatch, explain, unreadable};
pub use registrations::{drift, is_dispensable, registrations, unregistered};
