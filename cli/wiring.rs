//! Joins the crates: hooks get their backends here, and background work gets its process.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use ctxswitch_backends::Backends;
use ctxswitch_config::Config;
use ctxswitch_core::error::Result;
use ctxswitch_core::notice::Notice;
use ctxswitch_core::reset::{Request, Route};
use ctxswitch_core::seat::{Nomination, Place, Seat};
use ctxswitch_core::store::Store;
use ctxswitch_core::{Attempt, Backend, BackendError, Delivery, Line, Probe, os};
use ctxswitch_hooks::{Context, Host};

/// This program. If it was called through a link, as package managers arrange, that is the path which lasts.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let real = std::env::current_exe().unwrap_or_else(|_| "ctxswitch".into());
        let called = std::env::args_os().next().and_then(|name| std::path::absolute(os::which(name.to_str()?)?).ok());
        // An upgrade can replace the file under a running helper.
        called.filter(|path| !real.exists() || path.canonicalize().ok() == real.canonicalize().ok()).unwrap_or(real)
    });
    &BINARY
}

pub struct Wiring {
    pub store: Store,
    pub config: Config,
}

impl Wiring {
    /// With the config that applies to a seat.
    pub fn for_place(store: &Store, place: &Place) -> Self {
        Self { config: Config::load(store, &place.project, &place.flags), store: store.clone() }
    }

    pub fn checked(self) -> Result<Self> {
        Ok(Self { config: self.config.checked()?, ..self })
    }

    pub fn backends(&self) -> Backends<'_> {
        Backends { config: &self.config, store: &self.store, binary: binary() }
    }

    pub fn context(&self) -> Context<'_> {
        Context { store: &self.store, config: &self.config, host: self }
    }

    /// The backend that a request chose. If it cannot be opened, the engine hears that from the first probe.
    pub fn backend_of(&self, request: &Request) -> Box<dyn Backend> {
        let route = &request.route;
        let opened = self.backends().open(&route.backend, route.pane.as_ref(), request.seat, &request.place);
        opened.unwrap_or_else(|error| Box::new(Unopened(error)))
    }

    /// ctxswitch again, on the same state.
    pub fn words(&self, subcommand: &str, argument: &str) -> Vec<String> {
        let (binary, state) = (binary().to_string_lossy(), self.store.root().to_string_lossy());
        [&binary, subcommand, argument, "--state-dir", &state].map(String::from).into()
    }

    /// The same, to be detached.
    pub fn background(&self, subcommand: &str, argument: &str) -> Command {
        let mut command = Command::new(binary());
        command.args(&self.words(subcommand, argument)[1..]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

impl Host for Wiring {
    fn nominate(&self) -> Vec<Nomination> {
        self.backends().nominate()
    }

    fn reach(&self, seat: &Seat) -> Result<(Route, Probe)> {
        self.backends().reach(seat).map(|(route, probe, _)| (route, probe))
    }

    /// The lock is the helper's standard input, so it is inherited with no gap and lasts exactly as long as the helper.
    fn start_helper(&self, request: &Request, lock: File) -> io::Result<()> {
        let log = File::from(self.store.folder(&request.id).open_log()?);
        os::detach(self.background("helper", request.id.as_str()).stdin(lock).stderr(log))
    }

    fn binary(&self) -> &Path {
        binary()
    }

    fn tab_route(&self) -> ctxswitch_core::reset::TabRoute {
        let own = ctxswitch_hooks::manual::calling_process().map(|seat| seat.pid);
        self.backends().tab_route(own.unwrap_or(ctxswitch_core::Pid(std::process::id())))
    }

    fn start_turn(&self, seat: ctxswitch_core::seat::SeatId) {
        let _ = os::detach(&mut self.background("start-turn", &seat.to_string()));
    }

    fn collect_garbage(&self) {
        let _ = os::detach(&mut self.background("gc", "--json"));
    }

    fn restore_goal(&self, request: &ctxswitch_core::RequestId) {
        let _ = os::detach(&mut self.background("restore-goal", request.as_str()));
    }

    fn announce(&self, notice: &Notice) {
        if let Ok(json) = serde_json::to_string(notice) {
            let _ = os::detach(&mut self.background("announce", &json));
        }
    }
}

struct Unopened(BackendError);

impl Backend for Unopened {
    fn probe(&mut self, _: std::time::Duration) -> Result<Probe, BackendError> {
        Err(self.0.clone())
    }

    fn clear(&mut self, _: Attempt<'_>) -> Delivery {
        Delivery::Refused(self.0.to_string())
    }

    fn submit(&mut self, _: &Line, attempt: Attempt<'_>) -> Delivery {
        self.clear(attempt)
    }
}
