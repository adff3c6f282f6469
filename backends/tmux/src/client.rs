//! Running one tmux command.

use std::process::Command;
use std::time::Duration;

use ctxswitch_core::{BackendError, Pane};
use ctxswitch_rules::error::CallFailure;
use ctxswitch_sys::os::{self, RunError};

/// An empty `socket` means the default server.
pub fn run(socket: &str, arguments: &[&str], input: &str, budget: Duration) -> Result<String, CallFailure> {
    let server = Some(socket).filter(|socket| !socket.is_empty()).map(|socket| format!("-S{socket}"));
    // Without -u, a client in a plain locale replaces what is not ASCII.
    match os::run(Command::new("tmux").arg("-u").args(server).args(arguments), input.as_bytes(), budget) {
        Ok(done) if done.status.success() => Ok(done.stdout),
        Ok(done) => Err(match done.stderr.trim() {
            why if why.contains("Permission denied") || why.contains("not permitted") => {
                CallFailure::Rejected(BackendError::Forbidden(format!("the tmux socket {socket}")))
            }
            why if why.starts_with("can't find") => CallFailure::Rejected(BackendError::NotHosted(why.into())),
            why if why.starts_with("no server") || why.starts_with("error connecting") => {
                CallFailure::Rejected(BackendError::Unavailable(why.into()))
            }
            why => CallFailure::Unanswered(format!("tmux failed: {why}")),
        }),
        Err(RunError::Start(error)) => Err(CallFailure::Rejected(BackendError::Unavailable(format!("tmux: {error}")))),
        Err(error) => Err(CallFailure::Unanswered(format!("tmux {error}"))),
    }
}

/// An empty target would mean the active pane, and the id goes into a command string.
pub fn target(pane: &Pane) -> Result<&str, BackendError> {
    let valid = pane.id.strip_prefix('%').is_some_and(|n| !n.is_empty() && n.bytes().all(|b| b.is_ascii_digit()));
    valid.then_some(pane.id.as_str()).ok_or_else(|| BackendError::NotHosted(format!("{:?} is no tmux pane", pane.id)))
}
