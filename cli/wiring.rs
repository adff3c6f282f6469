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
use ctxswitch_core::place::{Nomination, Place, SeatId};
use ctxswitch_core::reset::{CALL_BUDGET, Request, Route, TabRoute};
use ctxswitch_core::seat::Seat;
use ctxswitch_core::{Line, Probe, RequestId};
use ctxswitch_store::Store;
use ctxswitch_supervisor::{Context, Host, manual, sinks};
use ctxswitch_sys::os;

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

    /// To the audit log, the session's terminal and the sinks. Returns what went wrong.
    pub fn deliver(&self, notice: &Notice) -> Vec<String> {
        let unlogged = self.store.audit(notice).err().map(|error| error.to_string());
        let seat = notice.seat.filter(|_| notice.needs_user).and_then(|id| self.store.seat(id).ok());
        if let Some((_, _, mut backend)) = seat.and_then(|seat| self.backends().reach(&seat).ok()) {
            backend.notify(&Line::lossy(&format!("ctxswitch: {}", notice.detail)), CALL_BUDGET);
        }
        unlogged.into_iter().chain(sinks::send(&self.config.notify, notice)).collect()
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

    fn tab_route(&self) -> TabRoute {
        let own = manual::calling_process().map(|seat| seat.pid);
        self.backends().tab_route(own.unwrap_or(os::own_pid()))
    }

    fn start_turn(&self, seat: SeatId) {
        let _ = os::detach(&mut self.background("start-turn", &seat.to_string()));
    }

    fn collect_garbage(&self) {
        let _ = os::detach(&mut self.background("gc", "--json"));
    }

    fn restore_goal(&self, request: &RequestId) {
        let _ = os::detach(&mut self.background("restore-goal", request.as_str()));
    }

    fn announce(&self, notice: &Notice) {
        if let Ok(json) = serde_json::to_string(notice) {
            let _ = os::detach(&mut self.background("announce", &json));
        }
    }
}
