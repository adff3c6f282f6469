//! One thing that `doctor` found.

use std::fmt;

use ctxswitch_rules::text::sanitize_line;
use serde::Serialize;

use crate::output::{self, BAD, GOOD, WARN};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    Warning,
    /// Resets cannot work.
    Failure,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Settings,
    Claude,
    Config,
    Hooks,
    #[serde(rename = "status line")]
    StatusLine,
    Rules,
    State,
    Log,
    Mod,
    Backends,
    Limit,
    Sessions,
    // The rest are those of `--live`.
    Run,
    Reset,
    Rule,
    Fact,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Serialize)]
pub struct Finding {
    pub check: Check,
    pub level: Level,
    pub detail: String,
    pub remedy: Option<String>,
}

impl Finding {
    pub fn line(&self) -> String {
        let (style, mark) = match self.level {
            Level::Ok => (GOOD, "ok  "),
            Level::Warning => (WARN, "warn"),
            Level::Failure => (BAD, "FAIL"),
        };
        let remedy = self.remedy.as_ref().map(|remedy| format!(". {remedy}")).unwrap_or_default();
        let text = output::wrapped(
            &format!("{mark} {:<12}", self.check.to_string()),
            &sanitize_line(&format!("{}{remedy}", self.detail)),
        );
        output::paint(style, mark) + &text[mark.len()..]
    }
}
