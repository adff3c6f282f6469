//! Windows as tabs.

use std::time::Duration;

use ctxswitch_core::{BackendError, Launcher, Opened, Pane, Tab};
use ctxswitch_rules::text;

use crate::client::{run, target};
use crate::multiplexer::Tmux;

/// tmux ends a command at an argument that ends in a semicolon.
pub(crate) fn word(text: &str) -> String {
    text.strip_suffix(';').map_or_else(|| text.into(), |rest| format!("{rest}\\;"))
}

/// Names and folders are formats, in which `#(...)` runs a command.
pub(crate) fn unexpanded(text: &str) -> String {
    word(&text.replace('#', "##"))
}

/// A session of its own that nobody is attached to, for when there is no terminal at all.
pub struct Detached;

impl Launcher for Detached {
    fn open(&self, tab: &Tab, budget: Duration) -> Result<Opened, BackendError> {
        create("", None, tab, budget / 2)
    }

    fn close(&self, pane: &Pane, budget: Duration) -> Result<(), BackendError> {
        Tmux.close(pane, budget)
    }
}

/// A window in `session`, or else a new session.
fn create(socket: &str, session: Option<&str>, tab: &Tab, budget: Duration) -> Result<Opened, BackendError> {
    let place = session.map_or(vec!["new-session"], |session| vec!["new-window", "-t", session]);
    // From 3.7 on, tmux refuses a window's name with the characters that part a target.
    let (title, dir) =
        (unexpanded(&tab.title.as_str().replace(['.', ':'], "_")), unexpanded(&tab.dir.to_string_lossy()));
    let options = ["-d", "-P", "-F", "#{pane_id} #{socket_path}", "-n", &title, "-c", &dir, "--"];
    let command: Vec<String> = tab.command.iter().map(|argument| word(argument)).collect();
    let arguments: Vec<&str> = place.into_iter().chain(options).chain(command.iter().map(String::as_str)).collect();
    let created = run(socket, &arguments, "", budget)?;
    let unnamed = || BackendError::Unavailable(format!("tmux answered {created:?}"));
    let (id, socket) = created.trim_end_matches('\n').split_once(' ').ok_or_else(unnamed)?;
    let style = format!("fg=black,bg={}", tab.colour);
    let _ = run(socket, &["set-option", "-w", "-t", id, "window-status-style", &style], "", budget);
    let mut opened = Opened::pane(Pane { socket: socket.into(), id: id.into() });
    opened.attach = session.is_none().then(|| text::shell_line(["tmux", "-S", socket, "attach", "-t", id]));
    Ok(opened)
}

impl Launcher for Tmux {
    fn open(&self, tab: &Tab, budget: Duration) -> Result<Opened, BackendError> {
        let (socket, budget) = (tab.beside.as_ref().map_or("", |pane| &pane.socket), budget / 3);
        let session = match &tab.beside {
            Some(pane) => run(socket, &["display-message", "-p", "-t", target(pane)?, "#{session_id}:"], "", budget)?,
            None => run(socket, &["display-message", "-p", "#{session_id}:"], "", budget).unwrap_or_default(),
        };
        create(socket, Some(session.trim()).filter(|session| session.starts_with('$')), tab, budget)
    }

    fn close(&self, pane: &Pane, budget: Duration) -> Result<(), BackendError> {
        Ok(run(&pane.socket, &["kill-pane", "-t", target(pane)?], "", budget).map(drop)?)
    }

    fn keep_open(&self, pane: &Pane, budget: Duration) {
        let _ = target(pane)
            .map(|id| run(&pane.socket, &["set-option", "-p", "-t", id, "remain-on-exit", "on"], "", budget));
    }
}
