//! What Claude Code says of its own process: in the environment of its children, and in its registry.

use std::path::{Path, PathBuf};

use ctxswitch_core::place::SeatId;
use ctxswitch_core::{Activity, Pid, SessionId};
use ctxswitch_store as store;
use ctxswitch_sys::{env, file, os};
use serde::Deserialize;

pub fn config_dir() -> PathBuf {
    let dir = env::path("CLAUDE_CONFIG_DIR").unwrap_or_else(|| env::home().join(".claude"));
    std::path::absolute(&dir).unwrap_or(dir)
}

/// Hooks and the status line get this; the agent's Bash does not.
pub fn project_dir() -> Option<PathBuf> {
    env::path(PROJECT_DIR)
}

pub const PROJECT_DIR: &str = "CLAUDE_PROJECT_DIR";
pub const PID: &str = "CLAUDE_PID";

/// The process that the environment names. Anything that it starts inherits the name, so it can be stale.
pub fn named_pid() -> Option<Pid> {
    env::text(PID)?.parse().ok().map(Pid)
}

pub fn named_seat() -> Option<SeatId> {
    os::seat_of(named_pid()?)
}

pub fn named_session() -> Option<SessionId> {
    env::text("CLAUDE_CODE_SESSION_ID")?.parse().ok()
}

/// False under `claude -p` and the SDK.
pub fn is_interactive() -> bool {
    env::text("CLAUDE_CODE_SESSION_ATTENDED").is_none_or(|attended| attended != "0")
        && env::text("CLAUDE_CODE_ENTRYPOINT").is_none_or(|entry| !entry.starts_with("sdk"))
}

/// An entry of the process registry. The file is Claude Code's own, so anything unexpected is no entry.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registered {
    pub session_id: SessionId,
    pub status: Activity,
}

pub fn registered(claude_dir: &Path, pid: Pid) -> Option<Registered> {
    store::read_record(&claude_dir.join(format!("sessions/{pid}.json"))).ok()?
}

pub fn registered_pids(claude_dir: &Path) -> Vec<Pid> {
    let names = file::names_in(&claude_dir.join("sessions")).unwrap_or_default();
    names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).map(Pid).collect()
}

/// Names the file in which a hook can set variables for the agent's Bash.
pub const ENV_FILE: &str = "CLAUDE_ENV_FILE";

/// What one session gives its children, and a new session must not inherit.
pub const SESSION_VARIABLES: [&str; 10] = [
    "CLAUDECODE",
    PID,
    "CLAUDE_PROJECT_DIR",
    ENV_FILE,
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
];
