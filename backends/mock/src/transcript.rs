//! The transcript, which Claude Code writes some time after the hooks have fired.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use ctxswitch_core::Time;
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The rows that have not reached their files yet, oldest first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Unwritten(VecDeque<Row>);

#[derive(Debug, Serialize, Deserialize)]
struct Row {
    file: PathBuf,
    due: Time,
    line: String,
}

impl Unwritten {
    /// The row is stamped with the present, however late it is written.
    pub fn add(&mut self, file: PathBuf, mut row: Value, lag: Duration) {
        let now = Time::now();
        row["timestamp"] = now.to_string().into();
        self.0.push_back(Row { file, due: now + lag, line: format!("{row}\n") });
    }

    pub fn write_what_is_due(&mut self) -> io::Result<()> {
        let due = self.0.iter().take_while(|row| row.due <= Time::now()).count();
        self.0.drain(..due).try_for_each(|row| file::append(&row.file, &row.line))
    }
}
