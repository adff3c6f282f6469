//! Which process a session runs in, where, and in which chain.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::limit::Limit;
use crate::{BackendName, Pane, Pid, SessionId};

/// A chain is named after its first session.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChainId(pub SessionId);

impl fmt::Display for ChainId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SeatId {
    pub pid: Pid,
    pub start: u64,
}

impl FromStr for SeatId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(pid, start): (&str, &str)| Some(Self { pid: Pid(pid.parse().ok()?), start: start.parse().ok()? });
        text.split_once('-').and_then(parse).ok_or("a seat is PID-START")
    }
}

impl fmt::Display for SeatId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.pid, self.start)
    }
}

/// The flags that `install` wrote on the hook's command line. They are the top layer of the config.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Flags {
    pub limit: Option<Limit>,
    pub backend: Option<BackendName>,
    /// Record lifecycle, and ask for nothing.
    pub manual: bool,
}

/// What the hook's environment says of its process, kept for commands that run somewhere else.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// False for a plain `claude -p` and for SDK sessions, which are recorded and otherwise left alone.
    pub interactive: bool,
    pub project: PathBuf,
    pub claude_dir: PathBuf,
    pub flags: Flags,
}

impl Place {
    /// The backend of a session under `ctxswitch run`.
    pub const HEADLESS: &str = "headless";

    pub fn is_headless_run(&self) -> bool {
        self.flags.backend.as_ref().is_some_and(|name| name.as_str() == Self::HEADLESS)
    }
}

/// A pane that the environment names. Only its backend can confirm it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nomination {
    pub backend: BackendName,
    pub pane: Pane,
}

/// A permission mode. Claude Code adds new ones, and we only compare them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mode(pub String);

impl Mode {
    pub fn is(&self, name: &str) -> bool {
        self.0 == name
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model(pub String);
