//! What a hook answers: its fields, how Claude Code reads a hook's output, and how we write ours.

mod fields;
mod read;
mod write;

pub use fields::*;
pub use read::Exit;
pub use write::Output;
