//! Setting ctxswitch up for pretend sessions.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ctxswitch_sys::{clock, file};
use serde_json::Value;

use crate::native;
use crate::scenario::{Route, Scenario};
use crate::session::Session;
use crate::site::Site;

/// A folder with its own home, project, config and state, in which ctxswitch reaches only pretend sessions.
#[derive(Debug, Clone)]
pub struct Rig {
    site: Site,
}

impl Rig {
    /// Sets up `root` for the ctxswitch at `binary`. `scenario` and `config` are TOML, and both can be empty.
    ///
    /// The backend is the mock, unless the scenario has `route = "native"`. Then it is the native one, and ctxswitch
    /// is installed in the rig's home.
    pub fn new(binary: &Path, root: &Path, scenario: &str, config: &str) -> io::Result<Self> {
        let site = Site { binary: binary.into(), root: file::canonicalize(root)? };
        fs_err::create_dir_all(site.project())?;
        fs_err::write(site.script(), scenario)?;
        let config = format!("{config}\n[backends.mock]\nscript = \"scenario.toml\"\n");
        // A scenario that cannot be read is reported by whatever uses it.
        match Scenario::load(&site.script()).map_or(Route::Terminal, |scenario| scenario.route) {
            Route::Terminal => fs_err::write(site.config(), format!("backend = \"mock\"\n{config}"))?,
            Route::Native => native::install(&site, &config)?,
        }
        Ok(Self { site })
    }

    /// The sessions' project folder.
    pub fn project(&self) -> PathBuf {
        self.site.project()
    }

    /// ctxswitch's state folder.
    pub fn state(&self) -> PathBuf {
        self.site.state()
    }

    /// ctxswitch as an operator would run it: in this rig, outside any session.
    pub fn command(&self) -> Command {
        self.site.command()
    }

    /// Waits up to a minute for the latest request to end, and returns it as `status --json` shows it.
    pub fn finished_request(&self) -> io::Result<Value> {
        let ended = || {
            let status: Value =
                serde_json::from_slice(&self.command().args(["status", "--json"]).output().ok()?.stdout).ok()?;
            status["requests"].as_array()?.last().filter(|request| !request["outcome"].is_null()).cloned()
        };
        clock::poll(Duration::from_secs(60), ended).ok_or(io::ErrorKind::TimedOut.into())
    }

    /// Starts a session in a new pane, and fires its SessionStart. On the native route it also waits for the bridge.
    pub fn start(&self) -> io::Result<Session> {
        Session::start(&self.site)
    }
}
