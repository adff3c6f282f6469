//! Getting the attention of a user who is not looking.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ctxswitch_rules::Pid;
use rustix::fs::{Mode, OFlags};

use super::run::run;
use crate::env;

const IS_MACOS: bool = cfg!(target_os = "macos");

/// The terminal that a process reads from. Only Linux says.
pub fn terminal_of(pid: Pid) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{pid}/fd/0"))
        .ok()
        .filter(|path| path.starts_with("/dev") && !path.ends_with("null"))
}

/// Returns whether a desktop has taken it.
pub fn on_desktop(title: &str, text: &str) -> bool {
    let is_set = |name: &&str| env::path(name).is_some();
    let mut command = Command::new(if IS_MACOS { "osascript" } else { "notify-send" });
    if IS_MACOS && is_set(&"TERM_PROGRAM") && !is_set(&"SSH_CONNECTION") {
        let script = ["on run argv", "display notification (item 2 of argv) with title (item 1 of argv)", "end run"];
        command.args(script.iter().flat_map(|line| ["-e", line])).args(["--", title, text]);
    } else if !IS_MACOS && ["DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"].iter().any(is_set) {
        // The text is read for escapes, and then as markup.
        let text = text.replace('\\', "\\\\").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        command.args(["--app-name=ctxswitch", "--", title, &text]);
    } else {
        return false;
    }
    run(&mut command, b"", Duration::from_secs(5)).is_ok_and(|done| done.status.success())
}

pub fn ring(terminal: &Path) {
    let opened =
        rustix::fs::open(terminal, OFlags::WRONLY | OFlags::NOCTTY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
    let _ = opened
        .ok()
        .map(std::fs::File::from)
        .filter(IsTerminal::is_terminal)
        .map(|mut terminal| terminal.write_all(b"\x07"));
}
