//! What the system says of one process.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ctxswitch_core::Pid;

/// A process that is alive.
#[derive(Debug, Clone, Copy)]
pub struct Process {
    /// In the system's own unit. With the pid it names one process for good.
    pub start: u64,
    pub parent: Pid,
    /// The device number of the controlling terminal.
    pub terminal: u64,
    /// Whether what is typed on that terminal goes to this process's group, and it is not suspended.
    pub foreground: bool,
}

impl Process {
    /// Whether keys sent to the terminal device at `tty` reach this process.
    pub fn reads_from(&self, tty: &Path) -> bool {
        self.foreground && std::fs::metadata(tty).is_ok_and(|device| device.rdev() == self.terminal)
    }
}
