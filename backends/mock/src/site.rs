//! The folders of one rig, and commands that see nothing outside them.

use std::path::{Path, PathBuf};
use std::process::Command;

use ctxswitch_sys::env;

#[derive(Debug, Clone)]
pub struct Site {
    pub binary: PathBuf,
    pub root: PathBuf,
}

impl Site {
    pub fn project(&self) -> PathBuf {
        self.root.join("project")
    }

    pub fn state(&self) -> PathBuf {
        self.root.join("state")
    }

    pub fn script(&self) -> PathBuf {
        self.root.join("scenario.toml")
    }

    pub fn config(&self) -> PathBuf {
        self.root.join("config.toml")
    }

    pub fn home(&self) -> PathBuf {
        self.root.join("home")
    }

    pub fn command(&self) -> Command {
        self.command_for(&self.binary)
    }

    pub fn command_for(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(env::path("PATH").map(|path| ("PATH", path))).current_dir(self.project());
        command.env("HOME", self.home()).env("CTXSWITCH_STATE_DIR", self.state());
        command.env("CTXSWITCH_CONFIG", self.config());
        command
    }
}
