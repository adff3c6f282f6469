//! How far the transcripts of a session have been metered.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Time;

/// What the replies in a session's transcripts come to at list prices, those of its subagents too.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub usd: f64,
    pub files: Vec<MeteredFile>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MeteredFile {
    pub path: PathBuf,
    /// How much of it has been counted.
    pub offset: u64,
    /// The id, the price and the time of the last reply, which can take several rows.
    pub last: Option<(String, f64, Time)>,
}
