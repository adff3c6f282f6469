//! The only reader of the environment. It holds API keys, so it is read by name, and never stored or logged.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;

pub type Variables = BTreeMap<OsString, OsString>;

/// Only for passing on to another process.
#[allow(clippy::disallowed_methods)]
pub fn all() -> Variables {
    std::env::vars_os().collect()
}

/// An empty variable counts as unset.
#[allow(clippy::disallowed_methods)]
pub fn path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub fn text(name: &str) -> Option<String> {
    path(name)?.into_os_string().into_string().ok()
}

pub fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_else(|| "/".into())
}

/// ctxswitch's folder under an XDG base directory. A relative value is ignored, as the specification asks.
pub fn xdg(variable: &str, fallback: &str) -> PathBuf {
    path(variable).filter(|dir| dir.is_absolute()).unwrap_or_else(|| home().join(fallback)).join("ctxswitch")
}
