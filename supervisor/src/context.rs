//! The state folder and the config that apply to a seat, and starting ctxswitch again on them.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use ctxswitch_backends::Backends;
use ctxswitch_config::{Config, Strategy};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::place::Place;
use ctxswitch_store::Store;
use ctxswitch_sys::{file, os, spelling};

/// This program. If it was called through a link, as package managers arrange, that is the path which lasts.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let real = std::env::current_exe().unwrap_or_else(|_| "ctxswitch".into());
        let called = std::env::args_os().next().and_then(|name| std::path::absolute(os::which(name.to_str()?)?).ok());
        // Rules and settings name `ctxswitch`, so a link with one of context-reset's names stands for that.
        let is_alias = called.as_deref().and_then(ctxswitch_rules::alias::Alias::of).is_some();
        let called =
            if is_alias { os::which("ctxswitch").and_then(|path| std::path::absolute(path).ok()) } else { called };
        // An upgrade can replace the file under a running process.
        let is_same =
            |path: &PathBuf| !real.exists() || file::canonicalize(path).ok() == file::canonicalize(&real).ok();
        spelling::forward_slashes(&called.filter(is_same).unwrap_or(real))
    });
    &BINARY
}

pub struct Context {
    pub store: Store,
    pub config: Config,
}

impl Context {
    /// With the config that applies to a seat.
    pub fn for_place(store: &Store, place: &Place) -> Self {
        Self::with_config(store, place, Config::load(store, &place.project, &place.flags).keeping_copies(store))
    }

    /// With what the way in which that seat runs overrides.
    pub fn with_config(store: &Store, place: &Place, mut config: Config) -> Self {
        // Its caller waits for this very process.
        if place.is_headless_run() {
            config.strategy = Strategy::InPlace;
        }
        // Its shift gives it its one task, and starts it again after a crash.
        if let Some(share) = store.share_at(&place.project) {
            (config.budget.share, config.strategy) = (Some(share), Strategy::InPlace);
            (config.keep_going.enabled, config.keep_going.fresh, config.revive) = (false, false, false);
            // It is not in the multiplexer that the user works in.
            config.backend.take_if(|name| !matches!(name.as_str(), "native" | "tmux"));
        }
        Self { config, store: store.clone() }
    }

    pub fn checked(self) -> Result<Self> {
        Ok(Self { config: self.config.checked()?, ..self })
    }

    pub fn backends(&self) -> Backends<'_> {
        Backends { config: &self.config, store: &self.store, binary: binary() }
    }
}

/// ctxswitch again, on the same state.
pub(crate) fn command_line(store: &Store, subcommand: &str, argument: &str) -> Vec<String> {
    let (binary, state) = (binary().to_string_lossy(), store.root().to_string_lossy());
    [&binary, subcommand, argument, "--state-dir", &state].map(String::from).into()
}

/// That command line, to be detached.
pub(crate) fn background(store: &Store, subcommand: &str, argument: &str) -> Command {
    let mut command = Command::new(binary());
    command.args(&command_line(store, subcommand, argument)[1..]);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
