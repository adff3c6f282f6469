//! The two programs of the tool context-reset, whose names the binary answers to.

use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Alias {
    /// Opens a session, and leaves the caller running.
    NewSession,
    /// Opens a session, and closes the caller's tab.
    ContextReset,
}

impl Alias {
    /// Windows finds a program in any letter case, with or without `.exe`.
    pub fn of(program: &Path) -> Option<Self> {
        let name = program.file_name()?.to_str()?.to_ascii_lowercase();
        let name = name.strip_suffix(".exe").unwrap_or(&name);
        [Self::NewSession, Self::ContextReset].into_iter().find(|alias| alias.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::NewSession => "new-session",
            Self::ContextReset => "context-reset",
        }
    }
}
