//! Claude Code's background service, which hosts sessions that have no terminal.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ctxswitch_rules::Pid;
use ctxswitch_rules::text;
use ctxswitch_store as store;
use ctxswitch_sys::os;
use serde::Deserialize;

const BUDGET: Duration = Duration::from_secs(60);

/// The service's process. Its sessions get its environment, and not that of whoever asks for them.
pub fn process(claude_dir: &Path) -> Option<Pid> {
    #[derive(Deserialize)]
    struct Lock {
        pid: Pid,
    }
    let Lock { pid } = store::read_record(&claude_dir.join("daemon.lock")).ok()??;
    os::started_with(pid)?.arguments.iter().any(|word| word == "daemon").then_some(pid)
}

/// Runs a command of Claude Code's that talks to the service.
pub fn call(command: &mut Command) -> Result<(), String> {
    let done = os::run(command, b"", BUDGET).map_err(|error| format!("claude {error}"))?;
    done.status.success().then_some(()).ok_or_else(|| text::one_line(&text::clip(&(done.stderr + &done.stdout), 600)))
}
