//! Picks the backend that reaches a seat. Internal to ctxswitch: any release can change it.

pub mod conformance;
mod registry;
mod survey;
mod tabs;
mod typist;
mod unavailable;
mod ways;

use ctxswitch_claude::{commands, keybindings, screen};
use ctxswitch_native::Native;
use ctxswitch_native::package::Package;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::reset::{CALL_BUDGET, PassedOver, Request, Route};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{Backend, BackendError, BackendName, Pane, Probe};
use ctxswitch_sys::clock::SystemClock;
use registry::{ENTER_IS_REBOUND, HERDR, NATIVE};
use unavailable::UnavailableBackend;

pub use ctxswitch_tmux::PrivateServer;
pub use registry::{Backends, Terminal};
pub use survey::Availability;
pub use tabs::is_pane_variable;
pub use typist::Typist;
pub use ways::Way;

pub const RELOAD: &str = "If ctxswitch was installed after the session began, type /reload-plugins there.";

/// `ctxswitch run` answers on the seat's socket, as the mod's bridge does.
fn is_in_process(name: &BackendName) -> bool {
    [NATIVE, Place::HEADLESS].contains(&name.as_str())
}

impl Backends<'_> {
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
        if is_in_process(name) {
            return Ok(Box::new(Native::new(self.store, seat)));
        }
        let multiplexer = self.multiplexer(name)?;
        let pane = pane.ok_or_else(|| BackendError::NotHosted("the session's environment names no pane".into()))?;
        if !keybindings::enter_submits(&place.claude_dir) {
            return Err(BackendError::Unsupported(ENTER_IS_REBOUND.into()));
        }
        let place = place.clone();
        let clear_command = Box::new(move || commands::clear_command(&place.project, &place.claude_dir));
        Ok(Box::new(Typist::new(multiplexer, pane.clone(), seat.pid, screen::read, clear_command, &SystemClock)))
    }

    /// The backend that would probably reach a seat, without asking any.
    pub fn likely(&self, seat: &Seat) -> Option<BackendName> {
        self.candidates().into_iter().find(|name| match is_in_process(name) {
            true => Native::new(self.store, seat.id).seems_loaded(),
            false => seat.nominations.iter().any(|named| named.backend == *name),
        })
    }

    /// Whether the mod is installed and wanted, and this seat has not loaded it.
    pub fn lacks_loaded_mod(&self, seat: &Seat) -> bool {
        self.candidates().iter().any(|name| name.as_str() == NATIVE)
            && Package::new(&seat.place.claude_dir).has_mod()
            && !Native::new(self.store, seat.id).seems_loaded()
    }

    /// The first backend that answers a live probe for this very process.
    pub fn reach(&self, seat: &Seat) -> Result<(Route, Probe, Box<dyn Backend>)> {
        self.reach_among(self.candidates(), seat)
    }

    /// Likewise, of those that type.
    pub fn reach_by_keys(&self, seat: &Seat) -> Result<(Route, Probe, Box<dyn Backend>)> {
        self.reach_among(self.candidates().into_iter().filter(|name| !is_in_process(name)).collect(), seat)
    }

    fn reach_among(&self, names: Vec<BackendName>, seat: &Seat) -> Result<(Route, Probe, Box<dyn Backend>)> {
        let mut passed_over = Vec::new();
        let mut forbidden = false;
        for name in names {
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
            true => {
                "Do not work around the sandbox. The hooks run outside it, so ask the user to type /handoff.".into()
            }
            false if self.lacks_loaded_mod(seat) => {
                format!("{RELOAD} Otherwise run `ctxswitch doctor` in that project.")
            }
            false => "Run `ctxswitch doctor` in that project.".into(),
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
