//! `[[notify]]`.

use ctxswitch_rules::notice::Topic;

use crate::handler::Program;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sink {
    pub to: Destination,
    /// `None` is all of them.
    pub topics: Option<Vec<Topic>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Destination {
    /// It gets the notice as JSON on standard input.
    Command(Program),
    Http {
        url: String,
        body: Option<String>,
        token_env: Option<String>,
    },
}
