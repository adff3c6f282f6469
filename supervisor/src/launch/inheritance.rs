//! What makes a new process the same worker: the caller's options and environment. They can hold keys, so they go
//! from the supervisor to the new tab through a private socket, and never to disk.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use ctxswitch_backends::is_pane_variable;
use ctxswitch_claude::process::{self, is_session_variable};
use ctxswitch_claude::project::Project;
use ctxswitch_claude::settings::Layers;
use ctxswitch_claude::successor::{self, Carried};
use ctxswitch_core::RequestId;
use ctxswitch_core::reset::{CALL_BUDGET, Launch, Request};
use ctxswitch_store::Store;
use ctxswitch_sys::env::{self, Variables};
use ctxswitch_sys::os::{self, ExchangeError, Listener};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Inheritance {
    pub options: Vec<String>,
    variables: Vec<(OsString, OsString)>,
    /// Whether they stand in for all of the tab's own, and not only for those of the same names.
    is_whole: bool,
}

fn socket(store: &Store, id: &RequestId) -> PathBuf {
    store.socket_dir().join(format!("{id}.tab"))
}

fn is_inherited(name: &OsString) -> bool {
    name.to_str().is_none_or(|name| !is_pane_variable(name) && !is_session_variable(name))
}

impl Inheritance {
    /// Also returns the names of the options that are left out. The supervisor has the environment of the command or
    /// hook that made the request.
    pub(super) fn gather(
        store: &Store,
        request: &Request,
        launch: &Launch,
        keep_permissions: bool,
    ) -> (Self, Vec<String>) {
        let Some(seat) = store.seat(request.seat).ok().filter(|seat| seat.place.interactive) else {
            // Cron gives a command next to nothing, not even a terminal.
            let is_whole = env::path("TERM").is_some() || process::named_pid().is_some();
            return (Self { options: Vec::new(), variables: env::all().into_iter().collect(), is_whole }, Vec::new());
        };
        let (place, mut own) = (&seat.place, env::all());
        let root = |dir: &Path| Project::find(&dir.canonicalize().unwrap_or_else(|_| dir.into())).root;
        let options = process::options(&place.claude_dir, seat.id.pid);
        let carried = if root(&place.project) == root(&launch.project) {
            successor::carry(&options, &seat, keep_permissions)
        } else {
            let settings = Layers::load(&place.project, &place.claude_dir, options.clone());
            settings.project_variables().for_each(|name| drop(own.remove(&OsString::from(name))));
            Carried::nothing_of(&options)
        };
        // Claude Code keeps some of its keys from its children.
        let mut variables = os::started_with(seat.id.pid).unwrap_or_default().environment;
        variables.extend(own);
        (Self { options: carried.words, variables: variables.into_iter().collect(), is_whole: true }, carried.dropped)
    }

    /// Has this ready for the new tab while `meanwhile` runs.
    pub(super) fn offer<T>(&self, store: &Store, id: &RequestId, meanwhile: impl FnOnce() -> T) -> io::Result<T> {
        let (path, line) = (socket(store, id), serde_json::to_string(self)?);
        let listener = Listener::bind(&path)?;
        let hand_out = move || {
            let mut client = listener.accept(CALL_BUDGET)?;
            listener.unlink();
            BufReader::new(&client).skip_until(b'\n')?;
            writeln!(client, "{line}")
        };
        std::thread::Builder::new().spawn(hand_out)?;
        let result = meanwhile();
        // If nobody came, this ends the thread.
        let _ = os::exchange(&path, "", CALL_BUDGET);
        Ok(result)
    }

    /// From within the new tab. A helper of release 0.1.0 offers nothing.
    pub fn fetch(store: &Store, id: &RequestId) -> io::Result<Self> {
        let path = socket(store, id);
        if !path.exists() {
            return Ok(Self::default());
        }
        os::check_private(&path)?;
        match os::exchange(&path, "", CALL_BUDGET) {
            // The parser's own message could quote a value.
            Ok(line) => serde_json::from_slice(&line).map_err(|_| io::ErrorKind::InvalidData.into()),
            Err(ExchangeError::NotSent(error) | ExchangeError::NoReply(error)) => Err(error),
        }
    }

    /// The new process's environment: the caller's, with the variables of this pane.
    pub fn environment(&self) -> Variables {
        let stays = |name: &OsString| match name.to_str() {
            Some(name) if is_session_variable(name) => false,
            name => !self.is_whole || name.is_some_and(is_pane_variable),
        };
        let own = env::all().into_iter().filter(|(name, _)| stays(name));
        own.chain(self.variables.iter().filter(|(name, _)| is_inherited(name)).cloned()).collect()
    }
}
