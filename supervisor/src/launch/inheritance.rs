//! What makes a new process the same worker: the caller's options and environment. They can hold keys, so they go
//! to the new tab through a private socket, and never to disk.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};

use ctxswitch_backends::is_pane_variable;
use ctxswitch_claude::account::chooses_account;
use ctxswitch_claude::process::{self, is_session_variable};
use ctxswitch_config::{Config, Program};
use ctxswitch_rules::Pid;
use ctxswitch_rules::confinement::Confinement;
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_store::Store;
use ctxswitch_sys::env::{self, Variables};

use ctxswitch_sys::os::{self, ExchangeError, Listener};
use serde::{Deserialize, Serialize};

use super::as_started::AsStarted;

/// The subcommand that prints how it is confined.
const PROBE: &str = "confinement";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inheritance {
    pub arguments: Vec<String>,
    pub(crate) variables: Vec<(OsString, OsString)>,
    /// Whether they stand in for all of the tab's own, and not only for those of the same names.
    pub(crate) is_whole: bool,
    /// Whether they stand in for the tab's variables that choose the account.
    pub(crate) has_account: bool,
    /// What held the old process.
    pub(crate) confinement: Confinement,
    pub(crate) wrapper: Option<Program>,
}

fn is_inherited(name: &OsString) -> bool {
    name.to_str().is_none_or(|name| !is_pane_variable(name) && !is_session_variable(name))
}

impl Inheritance {
    /// The environment of a command that no session has called.
    pub(crate) fn of_command(config: &Config) -> Self {
        // Cron gives a command next to nothing, not even a terminal.
        let is_whole = env::path("TERM").is_some() || process::named_pid().is_some();
        Self {
            variables: env::all().into_iter().collect(),
            is_whole,
            wrapper: config.wrapper.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn of_process(started: &AsStarted, config: &Config) -> Self {
        let (variables, confinement) = (started.environment.clone().into_iter().collect(), started.confinement.clone());
        Self { variables, is_whole: true, confinement, wrapper: config.wrapper.clone(), ..Self::default() }
    }

    pub(crate) fn variables(&self) -> Variables {
        self.variables.iter().cloned().collect()
    }

    /// From now on the tab's own variables have no say in the account. `config_dir` is the one that must be named.
    pub(crate) fn fix_account(&mut self, config_dir: Option<&PathBuf>) {
        self.variables.retain(|(name, _)| name != process::CONFIG_DIR);
        self.variables.extend(config_dir.map(|dir| (process::CONFIG_DIR.into(), dir.into())));
        self.has_account = true;
    }

    /// Has this ready under `name` for one new tab, while `meanwhile` runs. That hears of the process which fetches it.
    pub(crate) fn offer<T>(
        &self,
        store: &Store,
        name: &str,
        meanwhile: impl FnOnce(Receiver<Pid>) -> T,
    ) -> io::Result<T> {
        let (path, line) = (store.socket_dir().join(format!("{name}.tab")), serde_json::to_string(self)?);
        let (listener, (fetched, fetcher)) = (Listener::bind(&path)?, mpsc::channel());
        let hand_out = move || {
            let (client, mut pid) = (listener.accept(CALL_BUDGET)?, String::new());
            listener.unlink();
            BufReader::new(&client).read_line(&mut pid)?;
            let _ = pid.trim().parse().map(|pid| fetched.send(Pid(pid)));
            writeln!(&client, "{line}")
        };
        std::thread::Builder::new().spawn(hand_out)?;
        let result = meanwhile(fetcher);
        // If nobody came, this ends the thread.
        let _ = os::exchange(&path, "", CALL_BUDGET);
        Ok(result)
    }

    /// From within the new tab. `None` if nothing is on offer.
    pub fn fetch(store: &Store, name: &str) -> io::Result<Option<Self>> {
        let path = store.socket_dir().join(format!("{name}.tab"));
        if !path.exists() {
            return Ok(None);
        }
        os::check_private(&path)?;
        match os::exchange(&path, &os::own_pid().to_string(), CALL_BUDGET) {
            // The parser's own message could quote a value.
            Ok(line) => serde_json::from_slice(&line).map_err(|_| io::ErrorKind::InvalidData.into()),
            Err(ExchangeError::NotSent(error) | ExchangeError::NoReply(error)) => Err(error),
        }
    }

    /// `command` in `dir`, with the caller's environment and the variables of this pane.
    pub fn apply(&self, mut command: Command, dir: &Path) -> Command {
        let stays = |name: &OsString| match name.to_str() {
            Some(name) if is_session_variable(name) || (self.has_account && chooses_account(name)) => false,
            name => !self.is_whole || name.is_some_and(is_pane_variable),
        };
        let inherited = self.variables.iter().filter(|(name, _)| is_inherited(name)).cloned();
        command.env_clear().envs(env::all().into_iter().filter(|(name, _)| stays(name)).chain(inherited));
        command.env("PWD", dir).current_dir(dir);
        command
    }

    /// From within the new tab: Claude Code behind the user's wrapper, unless that would be less confined than the old
    /// process was.
    pub fn claude(&self, program: &Path, arguments: &[String], dir: &Path) -> Result<Command, String> {
        let wrapped = |program: &Path, arguments: &[String]| {
            Program::wrap(self.wrapper.as_ref(), program, arguments, dir).map(|command| self.apply(command, dir))
        };
        let here = os::confinement(os::own_pid()).unwrap_or_default();
        match self.confinement.missing_in(&here) {
            None => {}
            Some(what) if self.wrapper.is_none() => {
                return Err(format!(
                    "it ran confined, with {what}, and a new tab is not. Set `[launch] wrapper` to the command that confined it"
                ));
            }
            Some(_) => {
                let said = wrapped(crate::context::binary(), &[PROBE.into()])?
                    .stdin(Stdio::inherit())
                    .stderr(Stdio::inherit())
                    .output();
                let said = said.map_err(|error| format!("`[launch] wrapper` could not start: {error}"))?.stdout;
                let behind = String::from_utf8_lossy(&said)
                    .lines()
                    .rev()
                    .find_map(|line| serde_json::from_str::<Confinement>(line).ok());
                let behind = behind
                    .ok_or("it ran confined, and ctxswitch could not run behind `[launch] wrapper` to check that")?;
                if let Some(what) = self.confinement.missing_in(&behind) {
                    return Err(format!("it ran confined, with {what}, and `[launch] wrapper` does not repeat that"));
                }
            }
        }
        wrapped(program, arguments)
    }
}
