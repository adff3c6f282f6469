//! Showing a pane to the user.

use std::process::Command;

use ctxswitch_core::{Multiplexer, Pane};
use ctxswitch_rules::reset::CALL_BUDGET;

use crate::client::run;
use crate::multiplexer::Tmux;

fn to_front<'a>(pane: &'a Pane, then: &'a str) -> [&'a str; 11] {
    ["select-window", "-t", &pane.id, ";", "select-pane", "-t", &pane.id, ";", then, "-t", &pane.id]
}

/// Returns false unless this process is in the same server, and that has a client.
pub fn switch_to(pane: &Pane) -> bool {
    Tmux.nominate().is_some_and(|own| own.socket == pane.socket)
        && run(&pane.socket, &to_front(pane, "switch-client"), "", CALL_BUDGET).is_ok()
}

/// It works inside another server too.
pub fn attach_to(pane: &Pane) -> Command {
    let mut command = Command::new("tmux");
    command.args(["-S", &pane.socket]).args(to_front(pane, "attach-session")).env_remove("TMUX");
    command
}
