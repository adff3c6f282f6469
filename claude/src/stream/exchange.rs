//! The rows of a stream that show what the agent does: its calls of tools, and their results.

use std::path::PathBuf;

use ctxswitch_rules::SessionId;
use serde::Deserialize;
use serde_json::Value;

/// One message of the model's, or the results that it is given.
pub struct Exchange {
    pub session: SessionId,
    /// Only a message of the model's has one.
    pub model: Option<String>,
    pub calls: Vec<FileCall>,
    /// The content of each result, as JSON.
    pub results: Vec<String>,
}

/// A call of a tool that takes a file.
pub struct FileCall {
    pub tool: String,
    pub file: PathBuf,
}

#[derive(Deserialize)]
struct Row {
    session_id: SessionId,
    message: Message,
}

#[derive(Deserialize)]
struct Message {
    model: Option<String>,
    content: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block {
    ToolUse {
        name: String,
        input: Value,
    },
    ToolResult {
        #[serde(default)]
        content: Value,
    },
    #[serde(other)]
    Other,
}

impl Exchange {
    /// `None` for any other row.
    pub fn parse(line: &str) -> Option<Self> {
        let Row { session_id: session, message } = serde_json::from_str(line).ok()?;
        // An API error is written as a message too.
        let model = message.model.filter(|model| model != "<synthetic>");
        let mut this = Self { session, model, calls: Vec::new(), results: Vec::new() };
        for block in message.content {
            match block {
                Block::ToolUse { name, input } => {
                    this.calls
                        .extend(input["file_path"].as_str().map(|file| FileCall { tool: name, file: file.into() }));
                }
                Block::ToolResult { content } => this.results.push(content.to_string()),
                Block::Other => {}
            }
        }
        Some(this)
    }
}
