//! The hook dispatcher: a payload comes in, handlers run, and their replies are merged. Internal to ctxswitch: any
//! release can change it.

mod dispatch;
mod handler;
pub mod merge;
mod registrations;
mod user;

pub use dispatch::{Ran, dispatch, explain};
pub use handler::HookCall;
pub use registrations::{drift, registrations, unregistered};
