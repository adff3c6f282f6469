//! What the system says of a process or a file.

use ctxswitch_rules::Pid;

use crate::env::Variables;

/// A process that is alive.
#[derive(Debug, Clone, Copy)]
pub struct Process {
    /// In the system's own unit. With the pid it names one process for good.
    pub start: u64,
    pub parent: Pid,
    /// The device number of the controlling terminal. Windows has none.
    pub terminal: u64,
    /// Whether what is typed on that terminal goes to this process's group, and it is not suspended.
    pub foreground: bool,
}

/// What a process was started with.
#[derive(Default)]
pub struct StartedWith {
    /// As it was named: by a path, or for a search of the PATH.
    pub program: std::path::PathBuf,
    /// Without the program itself.
    pub arguments: Vec<String>,
    pub environment: Variables,
}

/// How a lock is held.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    Alone,
    Shared,
}

/// Who can get into a folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exposure {
    Private,
    Open,
    /// It is no folder, or this user does not own it or cannot write it.
    NotOurs,
}
