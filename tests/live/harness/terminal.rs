//! A private multiplexer with one pane, and the user's hands on it.

use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use ctxswitch_sys::{env, os};
use serde_json::Value;

use super::{Sandbox, wait_for};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Tmux,
    Herdr,
    /// In a private tmux, which is its attached client and the user's keyboard.
    Zellij,
}

pub struct Terminal {
    kind: Kind,
    sandbox: Sandbox,
    server: Option<Child>,
    pub pane: String,
}

impl Kind {
    /// Fails the test if the program is missing.
    fn binary(self) -> PathBuf {
        let variable = match self {
            Self::Tmux => return "tmux".into(),
            Self::Herdr => "HERDR_BIN",
            Self::Zellij => "ZELLIJ_BIN",
        };
        let named = env::path(variable).filter(|path| os::is_executable(path));
        named.unwrap_or_else(|| panic!("this test needs {self:?}: set {variable} to the path of its program"))
    }
}

impl Terminal {
    /// Runs `script` in the project's folder.
    pub fn start(kind: Kind, sandbox: &Sandbox, script: &Path, (columns, rows): (u16, u16)) -> Self {
        // Asked first, because dropping a terminal runs the program too.
        let bin = kind.binary();
        let mut this = Self { kind, sandbox: sandbox.clone(), server: None, pane: String::new() };
        let (project, mut script) = (sandbox.project().display().to_string(), script.display().to_string());
        if kind == Kind::Zellij {
            let config = "show_startup_tips false\nshow_release_notes false\nsession_serialization false\ndefault_mode \"locked\"\non_force_close \"quit\"\n";
            sandbox.write("home/.config/zellij/config.kdl", config);
            let root = sandbox.root.display();
            let start = format!(
                "export PATH={}:$PATH ZELLIJ_SOCKET_DIR={root}/z; exec zellij attach -c live -- sh {script}",
                bin.parent().unwrap().display()
            );
            sandbox.write("tmp/zellij.sh", &start);
            (script, this.kind) = (format!("{root}/tmp/zellij.sh"), Kind::Tmux);
        }
        match this.kind {
            Kind::Tmux | Kind::Zellij => {
                let size = ["-x", &columns.to_string(), "-y", &rows.to_string()];
                let new =
                    [&["new-session", "-d", "-P", "-F", "#{pane_id}", "-c", &project], &size[..], &["sh", &script]];
                this.pane = this.run(&new.concat()).trim().into();
            }
            Kind::Herdr => {
                let config = "onboarding = false\n[update]\nversion_check = false\nmanifest_check = false\n";
                ["herdr", "herdr-dev"]
                    .iter()
                    .for_each(|name| sandbox.write(&format!("home/.config/{name}/config.toml"), config));
                this.server =
                    Some(this.command().arg("server").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
                let create = || this.command().args(["workspace", "create", "--cwd", &project]).output().ok();
                let created = wait_for("the Herdr server", || serde_json::from_slice::<Value>(&create()?.stdout).ok());
                this.pane = created["result"]["root_pane"]["pane_id"].as_str().unwrap().into();
                this.run(&["pane", "run", &this.pane, &format!("sh {script}")]);
            }
        }
        this
    }

    fn command(&self) -> Command {
        let mut command = self.sandbox.command(self.kind.binary());
        match self.kind {
            Kind::Tmux | Kind::Zellij => {
                command.args(["-u", "-f", "/dev/null", "-S"]).arg(self.sandbox.root.join("tmux"))
            }
            Kind::Herdr => command.env("HERDR_SOCKET_PATH", self.sandbox.root.join("herdr.sock")),
        };
        command.stdin(Stdio::null());
        command
    }

    /// Runs the multiplexer's own command line.
    pub fn run(&self, arguments: &[&str]) -> String {
        let output = self.command().args(arguments).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {output:?}");
        String::from_utf8_lossy(&output.stdout).into()
    }

    /// Attaches a tmux client, as a user's terminal would. Returns the pane that it runs in.
    pub fn attach_client(&self, (columns, rows): (u16, u16)) -> String {
        let socket = self.sandbox.root.join("tmux").display().to_string();
        let attach = ["env", "-u", "TMUX", "tmux", "-u", "-S", &socket, "attach", "-t", &self.pane];
        let size = ["-x", &columns.to_string(), "-y", &rows.to_string()];
        let pane = self.run(&[&["new-session", "-d", "-P", "-F", "#{pane_id}"], &size[..], &attach].concat());
        wait_for("the client", || (!self.run(&["list-clients"]).is_empty()).then_some(()));
        pane.trim().into()
    }

    pub fn screen(&self) -> String {
        let arguments: &[&str] = match self.kind {
            Kind::Tmux | Kind::Zellij => &["capture-pane", "-p", "-t", &self.pane],
            Kind::Herdr => &["pane", "read", &self.pane, "--source", "visible"],
        };
        String::from_utf8_lossy(&self.command().args(arguments).output().unwrap().stdout).into()
    }

    pub fn type_text(&self, text: &str) {
        match self.kind {
            Kind::Tmux | Kind::Zellij => self.run(&["send-keys", "-l", "-t", &self.pane, "--", text]),
            Kind::Herdr => self.run(&["pane", "send-text", &self.pane, text]),
        };
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let stop: &[&str] = match self.kind {
            Kind::Tmux | Kind::Zellij => &["kill-server"],
            Kind::Herdr => &["server", "stop"],
        };
        let _ = self.command().args(stop).output();
        if let Some(server) = &mut self.server {
            let _ = server.kill();
            let _ = server.wait();
        }
    }
}
