//! The folders of one rig, and commands that see nothing outside them.

use std::path::PathBuf;
use std::process::Command;

use ctxswitch_sys::{env, spelling};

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
        let mut command = Command::new(&self.binary);
        command.env_clear().envs(spelling::ESSENTIAL.iter().filter_map(|name| Some((name, env::path(name)?))));
        command.current_dir(self.project()).env(spelling::HOME, self.home()).env("CTXSWITCH_STATE_DIR", self.state());
        command.env("CTXSWITCH_CONFIG", self.config());
        command
    }
}
