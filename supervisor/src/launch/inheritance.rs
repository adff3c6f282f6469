//! What makes a new process the same worker: the caller's options and environment. They can hold keys, so they go
//! to the new tab through a private socket, and never to disk.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::sync::mpsc::{self, Receiver};

use ctxswitch_backends::is_pane_variable;
use ctxswitch_claude::process::{self, is_session_variable};
use ctxswitch_claude::project::Project;
use ctxswitch_claude::settings::Layers;
use ctxswitch_claude::successor::{self, Carried, Widening};
use ctxswitch_core::Pid;
use ctxswitch_core::reset::{CALL_BUDGET, Launch, Request};
use ctxswitch_store::Store;
use ctxswitch_sys::env::{self, Variables};
use ctxswitch_sys::file;
use ctxswitch_sys::os::{self, ExchangeError, Listener};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Inheritance {
    pub arguments: Vec<String>,
    variables: Vec<(OsString, OsString)>,
    /// Whether they stand in for all of the tab's own, and not only for those of the same names.
    is_whole: bool,
}

fn is_inherited(name: &OsString) -> bool {
    name.to_str().is_none_or(|name| !is_pane_variable(name) && !is_session_variable(name))
}

impl Inheritance {
    /// The environment of a command that no session has called.
    pub(crate) fn of_command() -> Self {
        // Cron gives a command next to nothing, not even a terminal.
        let is_whole = env::path("TERM").is_some() || process::named_pid().is_some();
        Self { arguments: Vec::new(), variables: env::all().into_iter().collect(), is_whole }
    }

    /// That of a Claude Code process. `own` is that of a child of it, from which Claude Code keeps some of its keys.
    pub(crate) fn of_process(pid: Pid, own: Variables) -> Self {
        let mut variables = os::started_with(pid).unwrap_or_default().environment;
        variables.extend(own);
        Self { arguments: Vec::new(), variables: variables.into_iter().collect(), is_whole: true }
    }

    /// Also returns the names of the options that are left out. The supervisor has the environment of the command or
    /// hook that made the request.
    pub(super) fn gather(
        store: &Store,
        request: &Request,
        launch: &Launch,
        keep_permissions: bool,
    ) -> io::Result<(Self, Vec<String>)> {
        let Some(seat) = store.seat(request.seat).ok().filter(|seat| seat.place.interactive) else {
            return Ok((Self::of_command(), Vec::new()));
        };
        let (place, mut own) = (&seat.place, env::all());
        let root = |dir: &Path| Project::find(&file::canonicalize(dir).unwrap_or_else(|_| dir.into())).root;
        let options = process::options(&place.claude_dir, seat.id.pid);
        let settings = Layers::load(&place.project, &place.claude_dir, Default::default());
        let carried = if root(&place.project) == root(&launch.project) {
            let (default_mode, settings_file) = (settings.default_mode(), &store.settings_copy(&launch.session));
            let widening =
                if keep_permissions { Widening::Kept } else { Widening::Dropped { default_mode, settings_file } };
            successor::carry(&options, &seat, &widening)?
        } else {
            settings.project_variables().for_each(|name| drop(own.remove(&OsString::from(name))));
            Carried::nothing_of(&options)
        };
        Ok((Self { arguments: carried.words, ..Self::of_process(seat.id.pid, own) }, carried.dropped))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.variables.iter().any(|(found, _)| found == name)
    }

    pub(crate) fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.variables.push((name.into(), value.into()));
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

    /// `program` in `dir`, with the caller's environment and the variables of this pane.
    pub fn command(&self, program: &Path, dir: &Path) -> std::process::Command {
        let stays = |name: &OsString| match name.to_str() {
            Some(name) if is_session_variable(name) => false,
            name => !self.is_whole || name.is_some_and(is_pane_variable),
        };
        let inherited = self.variables.iter().filter(|(name, _)| is_inherited(name)).cloned();
        let mut command = std::process::Command::new(program);
        command.env_clear().envs(env::all().into_iter().filter(|(name, _)| stays(name)).chain(inherited));
        command.env("PWD", dir).current_dir(dir);
        command
    }
}
