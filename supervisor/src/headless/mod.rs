//! `ctxswitch run`: one `claude -p` process, driven through stream-json, that is reset like any other seat.
//!
//! The run stands in for two things. It answers Claude Code's hooks on the stream, so nothing has to be installed. And
//! it answers the supervisor on the seat's socket, as the mod's bridge does.

mod backend;
mod between_turns;
mod caps;
mod command;
mod hooks;
mod link;
mod output;
mod process;

pub use command::{Command, Unsupported};
pub use process::{claude_command, run};
