//! Which Claude Code is installed, and what that version can do.

use std::fmt;
use std::time::Duration;

use ctxswitch_rules::text;
use ctxswitch_sys::os;

use crate::event::Event;
use crate::process;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u32; 3]);

impl Version {
    pub const OLDEST: Self = Self([2, 1, 278]);
    /// The first that is known to have the mod API that we use, and the Interrupt event.
    pub const WITH_MODS: Self = Self([2, 1, 340]);

    /// The newest that was tested. A later one may have events that we have never heard of.
    const NEWEST: Self = Self([2, 1, 358]);

    /// Asks the `claude` on the PATH.
    pub fn installed() -> Option<Self> {
        let output = os::run(process::command("claude").arg("--version"), b"", Duration::from_secs(20)).ok()?;
        Self::parse(output.stdout.split_whitespace().next()?)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(['.', '-']).map(|part| part.parse().ok());
        Some(Self([numbers.next()??, numbers.next()??, numbers.next()??]))
    }

    /// Whether `claude -p` waits for a background shell to end, and answers its report. An older one kills it.
    pub fn waits_for_shells(self) -> bool {
        self >= Self::WITH_MODS
    }

    /// Whether it has the setting `blockWritesOutsideWorkingDirectories`.
    pub fn can_confine_writes(self) -> bool {
        self >= Self::WITH_MODS
    }

    /// Registering an event that Claude Code does not know holds up its start with a dialog.
    pub fn knows(self, event: &Event) -> bool {
        match event {
            Event::Interrupt => self >= Self::WITH_MODS,
            Event::Other(name) if name == "PreSkillShellCommand" => self >= Self::NEWEST,
            Event::Other(_) => self > Self::NEWEST,
            _ => true,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}

/// What the installed Claude Code finds wrong with a plugin, if anything.
pub fn plugin_fault(folder: &std::path::Path) -> Option<String> {
    let done =
        os::run(process::command("claude").args(["plugin", "validate"]).arg(folder), b"", Duration::from_secs(20))
            .ok()?;
    (!done.status.success()).then(|| text::clip((done.stdout + &done.stderr).trim(), 400).into_owned())
}
