//! How running a program, or calling a socket, can end.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

/// For each of stdout and stderr.
pub const MAX_OUTPUT: usize = 64 << 20;

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// Nothing ran.
    #[error("could not start: {0}")]
    Start(io::Error),
    /// With what it had written to stdout and to stderr.
    #[error("timed out after {0:.1?}")]
    Timeout(Duration, [String; 2]),
    #[error("wrote more than {} MiB", MAX_OUTPUT >> 20)]
    Flood,
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum ExchangeError {
    /// The other side got nothing.
    #[error(transparent)]
    NotSent(io::Error),
    /// The other side may have acted, or may yet.
    #[error("no reply: {0}")]
    NoReply(io::Error),
}
