//! Picks the backend that reaches a seat. Internal to ctxswitch: any release can change it.

pub mod conformance;
mod survey;
mod tabs;
mod typist;
mod unavailable;

use std::path::Path;

use ctxswitch_claude::{commands, screen};
use ctxswitch_config::Config;
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::place::{Nomination, Place, SeatId};
use ctxswitch_core::reset::{CALL_BUDGET, PassedOver, Request, Route};
use ctxswitch_core::seat::Seat;
use ctxswitch_core::{Backend, BackendError, BackendName, Launcher, Multiplexer, Pane, Pid, Probe};
use ctxswitch_native::Native;
use ctxswitch_plugin::loader::Library;
use ctxswitch_store::Store;
use ctxswitch_sys::clock::SystemClock;
use unavailable::UnavailableBackend;

pub use survey::Availability;
pub use typist::Typist;

/// A multiplexer that is also asked for tabs.
pub trait Terminal: Multiplexer + Launcher {}

impl<T: Multiplexer + Launcher> Terminal for T {}

struct Hosting {
    terminal: Box<dyn Terminal>,
    pane: Pane,
}

pub struct Backends<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    /// ctxswitch itself, whose hook the mock calls.
    pub binary: &'a Path,
}

type Factory = fn(&Backends<'_>) -> Result<Box<dyn Terminal>, BackendError>;

const NATIVE: &str = "native";
const HERDR: &str = "herdr";
const MOCK: &str = "mock";

/// In the order in which `auto` tries them, after the native backend. It never tries the mock.
const MULTIPLEXERS: [(&str, Factory); 3] = [
    (HERDR, |_| Ok(Box::new(ctxswitch_herdr::Herdr))),
    ("tmux", |_| Ok(Box::new(ctxswitch_tmux::Tmux))),
    (MOCK, |backends| Ok(Box::new(backends.mock()?))),
];

impl Backends<'_> {
    /// Every backend that can be named.
    fn names(&self) -> Vec<BackendName> {
        let built_in = [NATIVE].into_iter().chain(MULTIPLEXERS.map(|(name, _)| name)).map(BackendName::builtin);
        built_in
            .filter(|name| !self.config.libraries.contains_key(name))
            .chain(self.config.libraries.keys().cloned())
            .collect()
    }

    /// The backends that the config allows, in order.
    pub fn candidates(&self) -> Vec<BackendName> {
        match &self.config.backend {
            Some(name) => vec![name.clone()],
            None => self.names().into_iter().filter(|name| name.as_str() != MOCK).collect(),
        }
    }

    fn mock(&self) -> Result<ctxswitch_mock::Mock, BackendError> {
        let unset = || BackendError::Unavailable("`backends.mock.script` is not set".into());
        ctxswitch_mock::Mock::open(
            self.config.mock_script.as_deref().ok_or_else(unset)?,
            self.binary,
            self.store.root(),
        )
    }

    pub fn multiplexer(&self, name: &BackendName) -> Result<Box<dyn Terminal>, BackendError> {
        if let Some(path) = self.config.libraries.get(name) {
            let library = Library(path.clone());
            return library.check().map(|()| Box::new(library) as _).map_err(BackendError::Unavailable);
        } else if name.as_str() == NATIVE {
            return Err(BackendError::Unsupported("the native backend has no panes".into()));
        }
        let unknown = || {
            let names: Vec<_> = self.names().iter().map(BackendName::to_string).collect();
            BackendError::Unavailable(format!("there is no backend `{name}`; choose auto, {}", names.join(", ")))
        };
        MULTIPLEXERS.iter().find(|(known, _)| *known == name.as_str()).ok_or_else(unknown)?.1(self)
    }

    /// Refuses a configured backend that does not exist.
    pub fn check_choice(&self) -> Result<()> {
        let unknown = self.config.backend.as_ref().filter(|name| !self.names().contains(name));
        let error = unknown.and_then(|name| self.multiplexer(name).err());
        error.map_or(Ok(()), |error| Err(Error::refused(error.to_string(), "Nothing was written.")))
    }

    /// The panes that this process's environment names.
    pub fn nominate(&self) -> Vec<Nomination> {
        let nominate = |backend| Some(Nomination { pane: self.multiplexer(&backend).ok()?.nominate()?, backend });
        self.candidates().into_iter().filter_map(nominate).collect()
    }

    /// The pane of `name` that the environment names, if it really hosts one of these processes.
    fn hosting(&self, name: &BackendName, hosts: impl IntoIterator<Item = Pid>) -> Result<Hosting, BackendError> {
        let terminal = self.multiplexer(name)?;
        let not_hosted = |why: &str| BackendError::NotHosted(why.into());
        let pane = terminal.nominate().ok_or_else(|| not_hosted("this terminal is not one of its panes"))?;
        let mut failure = not_hosted("this process has no terminal");
        for host in hosts {
            match terminal.view(&pane, host, CALL_BUDGET) {
                Ok(view) => return Ok(Hosting { terminal, pane: view.pane }),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// The backend that a request chose. If it cannot be opened, the engine hears that from the first probe.
    pub fn of_request(&self, request: &Request) -> Box<dyn Backend> {
        let opened = self.open(&request.route.backend, request.route.pane.as_ref(), request.seat, &request.place);
        opened.unwrap_or_else(|error| Box::new(UnavailableBackend(error)))
    }

    /// Opens one backend for a seat, without probing it.
    fn open(
        &self,
        name: &BackendName,
        pane: Option<&Pane>,
        seat: SeatId,
        place: &Place,
    ) -> Result<Box<dyn Backend>, BackendError> {
        if name.as_str() == NATIVE {
            return Ok(Box::new(Native::new(self.store, seat)));
        }
        let multiplexer = self.multiplexer(name)?;
        let pane = pane.ok_or_else(|| BackendError::NotHosted("the session's environment names no pane".into()))?;
        let place = place.clone();
        let clear_command = Box::new(move || commands::clear_command(&place.project, &place.claude_dir));
        Ok(Box::new(Typist::new(multiplexer, pane.clone(), seat.pid, screen::read, clear_command, &SystemClock)))
    }

    /// The backend that would probably reach a seat, without asking any.
    pub fn likely(&self, seat: &Seat) -> Option<BackendName> {
        self.candidates().into_iter().find(|name| match name.as_str() {
            NATIVE => Native::new(self.store, seat.id).seems_loaded(),
            _ => seat.nominations.iter().any(|named| named.backend == *name),
        })
    }

    /// The first backend that answers a live probe for this very process.
    pub fn reach(&self, seat: &Seat) -> Result<(Route, Probe, Box<dyn Backend>)> {
        let mut passed_over = Vec::new();
        let mut forbidden = false;
        for name in self.candidates() {
            let pane = seat.nominations.iter().find(|named| named.backend == name).map(|named| named.pane.clone());
            let opened = self.open(&name, pane.as_ref(), seat.id, &seat.place);
            match opened.and_then(|mut backend| Ok((backend.probe(CALL_BUDGET)?, backend))) {
                Ok((probe, backend)) => return Ok((Route { backend: name, pane, passed_over }, probe, backend)),
                Err(error) => {
                    forbidden |= matches!(error, BackendError::Forbidden(_));
                    passed_over.push(PassedOver { backend: name, why: error.to_string() });
                }
            }
        }
        let reasons: Vec<_> = passed_over.iter().map(|passed| format!("{}: {}", passed.backend, passed.why)).collect();
        let next = match forbidden {
            true => "Do not work around the sandbox. The hooks run outside it, so ask the user to type /handoff.",
            false => "Run `ctxswitch doctor` in that project.",
        };
        Err(Error::refused(format!("no backend can reach this session ({})", reasons.join("; ")), next))
    }
}

/// Shows a seat's state in its multiplexer's sidebar. `text` is called only where there is one.
pub fn label(seat: &Seat, text: impl FnOnce() -> String) {
    if let Some(named) = seat.nominations.iter().find(|named| named.backend.as_str() == HERDR) {
        ctxswitch_herdr::Herdr::label(&named.pane, seat.id.pid, &text());
    }
}
