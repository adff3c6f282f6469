//! The ways of writing one path.

use std::path::{Path, PathBuf};

/// The variable that names the home folder.
pub const HOME: &str = "HOME";
/// The variables without which no program runs.
pub const ESSENTIAL: &[&str] = &["PATH"];

/// As other programs take it.
pub fn plain(path: PathBuf) -> PathBuf {
    path
}

pub fn forward_slashes(path: &Path) -> PathBuf {
    path.into()
}

/// As Git Bash and Claude Code's permission rules write it: `/c/code` for `C:\code`.
pub fn posix(path: &Path) -> PathBuf {
    path.into()
}

/// One form for any two spellings that the system takes for one path. Links are not followed.
pub fn folded(path: &Path) -> PathBuf {
    path.into()
}
