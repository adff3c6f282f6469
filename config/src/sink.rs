//! `[[notify]]`.

use serde::{Deserialize, Serialize};

use crate::handler::Program;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sink {
    /// It gets the notice as JSON on standard input.
    Command(Program),
    Http {
        url: String,
        body: Option<String>,
        token_env: Option<String>,
    },
}
