//! What a hook answers: its fields, how Claude Code reads a hook's output, and how we write ours.

mod background;
mod denial;
mod fields;
mod read;
mod write;

pub use background::after_async_notice;
pub use fields::*;
pub use read::Exit;
pub use write::Output;
