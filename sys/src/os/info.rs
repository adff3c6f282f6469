//! What the system says of one process.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use ctxswitch_core::Pid;

use crate::env::Variables;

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

/// What a process was started with.
#[derive(Default)]
pub struct StartedWith {
    /// Without the program itself.
    pub arguments: Vec<String>,
    pub environment: Variables,
}

impl StartedWith {
    pub(super) fn parse<'a>(words: impl Iterator<Item = &'a [u8]>, variables: impl Iterator<Item = &'a [u8]>) -> Self {
        let variable = |text: &[u8]| {
            let (name, value) = text.split_at(text.iter().position(|byte| *byte == b'=')?);
            Some((OsStr::from_bytes(name).into(), OsStr::from_bytes(&value[1..]).into()))
        };
        let arguments = words.skip(1).map(|word| String::from_utf8_lossy(word).into()).collect();
        Self { arguments, environment: variables.filter_map(variable).collect() }
    }
}
