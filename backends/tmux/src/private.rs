//! A tmux server of our own, with a session for each worker of a shift. It reads no config of the user's, and ends neither
//! with their terminal nor with their own server.

use std::path::Path;
use std::time::Duration;

use ctxswitch_core::{BackendError, Opened, Pane, Tab};
use ctxswitch_rules::text;

use crate::client::run;
use crate::launcher::{unexpanded, word};

const BUDGET: Duration = Duration::from_secs(20);
/// A pane stays when its program has ended, since it may show why.
const SET_UP: &str =
    "-f /dev/null start-server ; set -g exit-empty off ; set -g remain-on-exit on ; set -g status-right";

pub struct PrivateServer(String);

impl PrivateServer {
    pub fn at(socket: &Path) -> Self {
        Self(socket.to_string_lossy().into())
    }

    /// It takes the place of any session of that name.
    pub fn open(&self, name: &str, tab: &Tab) -> Result<Opened, BackendError> {
        self.close(name);
        let (dir, command) =
            (unexpanded(&tab.dir.to_string_lossy()), Vec::from_iter(tab.command.iter().map(|it| word(it))));
        let new =
            ["Ctrl-b d leaves it running", ";", "new-session", "-d", "-x", "120", "-y", "40", "-P", "-F", "#{pane_id}"];
        let arguments = SET_UP
            .split(' ')
            .chain(new)
            .chain(["-s", name, "-c", &dir, "--"])
            .chain(command.iter().map(String::as_str));
        let id = run(&self.0, &Vec::from_iter(arguments), "", BUDGET)?.trim().to_owned();
        let attach = text::shell_line(["tmux", "-S", &self.0, "attach", "-t", &id]);
        let mut opened = Opened::pane(Pane { socket: self.0.clone(), id });
        opened.attach = Some(attach);
        Ok(opened)
    }

    pub fn screen(&self, name: &str) -> Option<String> {
        run(&self.0, &["capture-pane", "-p", "-J", "-S", "-50", "-t", &format!("={name}:")], "", BUDGET).ok()
    }

    pub fn close(&self, name: &str) {
        let _ = run(&self.0, &["kill-session", "-t", &format!("={name}")], "", BUDGET);
    }

    pub fn shut_down(&self) {
        let _ = run(&self.0, &["kill-server"], "", BUDGET);
        let _ = std::fs::remove_file(&self.0);
    }
}
