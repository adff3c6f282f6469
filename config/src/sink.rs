//! `[[notify]]`.

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::Program;
use crate::layer::Fields;
use crate::value::Value;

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

impl Sink {
    pub(crate) const KEYS: &[&str] = &["command", "url", "body", "token_env"];

    pub(crate) fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        match (fields.optional("command"), fields.optional::<String>("url")) {
            (Some(program), None) => Some(Self::Command(program)),
            (None, Some(url)) if url.starts_with("http://") || url.starts_with("https://") => {
                Some(Self::Http { url, body: fields.optional("body"), token_env: fields.optional("token_env") })
            }
            _ => fields.lacks("either `command` or a `url` that starts with http:// or https://"),
        }
    }

    pub(crate) fn show(&self) -> Json {
        match self {
            Self::Command(program) => json!({"command": program.show()}),
            Self::Http { url, body, token_env } => json!({"url": url, "body": body, "token_env": token_env}),
        }
    }
}
