//! The ways of writing one path.

use std::path::{Path, PathBuf};

pub const HOME: &str = "USERPROFILE";
pub const ESSENTIAL: &[&str] = &["PATH", "PATHEXT", "SystemRoot", "ComSpec", "TEMP", "TMP"];

/// Claude Code's rules do not match a path that begins with `\\?\`. Rust puts that back where a long path needs it.
pub fn plain(path: PathBuf) -> PathBuf {
    let Some(rest) = path.to_str().and_then(|text| text.strip_prefix(r"\\?\")) else { return path };
    rest.strip_prefix("UNC").map_or_else(|| rest.into(), |share| format!(r"\{share}").into())
}

pub fn forward_slashes(path: &Path) -> PathBuf {
    plain(path.into()).to_string_lossy().replace('\\', "/").into()
}

pub fn posix(path: &Path) -> PathBuf {
    let path = forward_slashes(path);
    match path.to_string_lossy().split_once(':').filter(|(drive, _)| drive.len() == 1) {
        Some((drive, rest)) => format!("/{}{rest}", drive.to_lowercase()).into(),
        None => path.clone(),
    }
}

pub fn folded(path: &Path) -> PathBuf {
    posix(path).to_string_lossy().to_lowercase().into()
}
