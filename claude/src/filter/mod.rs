//! Which calls a hook is run for: its `matcher`, and its `if`.

mod condition;
mod matcher;
mod shell;

pub use condition::Condition;
pub(crate) use condition::covers_file;
pub use matcher::Matcher;
