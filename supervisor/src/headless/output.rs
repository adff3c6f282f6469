//! What the caller gets: on standard output what a plain `claude -p` would print, and our progress on standard error.

use std::io::{self, Write};
use std::sync::Mutex;

use ctxswitch_claude::options::Options;
use ctxswitch_claude::stream::RunResult;
use ctxswitch_rules::text;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Format {
    /// With the answers of the turns so far. A report from the background starts a further turn.
    Text(Vec<String>),
    Json,
    /// `json` in verbose mode: every row in one list, at the end.
    JsonList(Vec<String>),
    Stream,
}

impl Format {
    /// `None` for what Claude Code would refuse.
    pub fn of(options: &Options, is_verbose: bool) -> Option<Self> {
        match (options.value("--output-format").unwrap_or("text"), is_verbose) {
            ("text", _) => Some(Self::Text(Vec::new())),
            ("json", false) => Some(Self::Json),
            ("json", true) => Some(Self::JsonList(Vec::new())),
            ("stream-json", true) => Some(Self::Stream),
            _ => None,
        }
    }

    /// As in a plain run, the work goes on if nobody reads.
    pub fn row(&mut self, row: String) {
        match self {
            Self::JsonList(rows) => rows.push(row),
            Self::Stream => drop(writeln!(io::stdout(), "{row}")),
            Self::Text(_) | Self::Json => {}
        }
    }

    /// For a result that has turned out not to be the last.
    pub fn earlier_result(&mut self, result: &RunResult) {
        if let Self::Text(answers) = self {
            answers.extend(
                Some(result.text())
                    .filter(|text| !result.was_stopped() && !result.is_error() && !text.trim().is_empty()),
            );
        }
    }

    pub fn finish(self, result: &RunResult) -> io::Result<()> {
        let mut stdout = io::stdout();
        match self {
            Self::Text(answers) => write!(stdout, "{}", [answers, vec![result.text()]].concat().join("\n"))?,
            Self::Json | Self::Stream => writeln!(stdout, "{}", result.json())?,
            Self::JsonList(rows) => writeln!(stdout, "[{}]", [rows, vec![result.json()]].concat().join(","))?,
        }
        stdout.flush()
    }
}

/// A warning can come both in a hook's reply and as a notice, and is printed once.
pub(super) fn progress(message: &str) {
    static LAST: Mutex<String> = Mutex::new(String::new());
    let line = text::prefixed("", message.trim_start_matches("ctxswitch: "));
    if LAST.lock().is_ok_and(|mut last| std::mem::replace(&mut *last, line.clone()) != line) {
        let _ = write!(io::stderr(), "ctxswitch: {line}");
    }
}
