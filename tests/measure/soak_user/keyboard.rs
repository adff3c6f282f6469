//! The user's hands and eyes. Keys go through an attached tmux client, as a person's do.

use std::process::Command;

use crate::harness::{Live, wait_for};

pub struct Keyboard<'a> {
    live: &'a Live,
    /// The pane in which the client runs.
    client: String,
}

impl<'a> Keyboard<'a> {
    pub fn attach(live: &'a Live) -> Self {
        // tmux would otherwise hold a lone Esc back for half a second.
        live.terminal.run(&["set-option", "-s", "escape-time", "10"]);
        let socket = live.sandbox.root.join("tmux").display().to_string();
        let attach = ["env", "-u", "TMUX", "tmux", "-u", "-S", &socket, "attach", "-t", &live.terminal.pane];
        let session = ["new-session", "-d", "-P", "-F", "#{pane_id}", "-x", "120", "-y", "41"];
        let client = live.terminal.run(&[&session[..], &attach].concat()).trim().into();
        wait_for("the client", || (!live.terminal.run(&["list-clients"]).is_empty()).then_some(()));
        Self { live, client }
    }

    pub fn press(&self, keys: &str) {
        self.live.terminal.run(&["send-keys", "-l", "-t", &self.client, "--", keys]);
    }

    /// Kills this session's processes that run these hidden commands, all at once. Without the mod nothing of ours is left
    /// after that, until a hook fires or the user looks.
    pub fn kill(&self, commands: &str) {
        let pattern = format!("^[^ ]*ctxswitch ({commands}) {}-", self.live.registry()[0]["pid"]);
        let found = Command::new("pgrep").args(["-f", &pattern]).output().unwrap().stdout;
        let pids = String::from_utf8(found).unwrap();
        ["-STOP", "-KILL"].iter().for_each(|signal| drop(Command::new("kill").arg(signal).args(pids.lines()).output()));
        (commands.contains('|') && self.live.bridge().is_none()).then(|| self.live.session());
    }

    pub fn screen(&self) -> String {
        self.live.terminal.screen()
    }

    pub fn is_in_copy_mode(&self) -> bool {
        self.live.terminal.run(&["display-message", "-p", "-t", &self.live.terminal.pane, "#{pane_in_mode}"]).trim()
            != "0"
    }

    /// What the input box holds, with a `!` in front in shell mode, and `\!` for one that is only text. It is read without the product's own reader, so
    /// that a fault there cannot hide a harm.
    pub fn input(&self) -> Option<String> {
        let screen = self.screen();
        let from_below = screen.lines().rev().skip_while(|row| !row.starts_with("───")).skip(1);
        let mut rows: Vec<_> = from_below.take_while(|row| !row.starts_with("───")).map(str::trim).collect();
        rows.reverse();
        let text = rows.join(" ");
        let (mode, typed) =
            text.strip_prefix('❯').map(|rest| ("", rest)).or(text.strip_prefix('!').map(|rest| ("!", rest)))?;
        let mode = if mode.is_empty() && typed.trim().starts_with('!') { "\\" } else { mode };
        let is_hint = ["Try \"", "Press up to edit"].iter().any(|hint| typed.trim().starts_with(hint));
        Some(format!("{mode}{}", if is_hint { "" } else { typed.trim() }))
    }
}
