//! What can be seen of a running Claude Code.

pub mod access;
pub mod dialog;
pub mod fork;
pub mod loops;
pub mod sessions;
pub mod statusline;
