//! Resets from inside Claude Code, with no terminal and no keystrokes: a mod, the bridge that it talks to, and the
//! backend that calls the bridge. Internal to ctxswitch: any release can change it.

mod backend;
pub mod bridge;
pub mod package;
pub mod server;
mod socket;
pub mod wire;

pub use backend::Native;
