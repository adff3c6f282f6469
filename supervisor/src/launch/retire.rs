//! Ending the old session. The engine finds the safe boundary, as it does for a clear.

use std::path::Path;
use std::time::Duration;

use ctxswitch_claude::process;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::{Attempt, Backend, BackendError, Clearance, Delivery, Launcher, Line, Obstacle, Pane, Probe};
use ctxswitch_sys::{clock, os};

/// A backend whose clear ends the process.
pub struct Retiring {
    backend: Box<dyn Backend>,
    seat: SeatId,
    /// The old pane, if a multiplexer hosts it.
    tab: Option<(Box<dyn Launcher>, Pane)>,
    /// The device that the process had while it lived.
    terminal: Option<u64>,
    /// Windows can only kill, and Claude Code's background service starts again what was killed.
    would_come_back: bool,
}

impl Retiring {
    pub fn new(
        backend: Box<dyn Backend>,
        seat: SeatId,
        tab: Option<(Box<dyn Launcher>, Pane)>,
        claude_dir: &Path,
    ) -> Self {
        let would_come_back = os::IS_WINDOWS && process::Role::of(claude_dir, seat.pid).is_background();
        Self { backend, seat, tab, terminal: os::terminal_number(seat.pid), would_come_back }
    }

    /// Closes the old pane alone, unless another Claude Code is in it. Returns why it is still open.
    pub fn close_tab(&self, claude_dir: &Path) -> Result<(), String> {
        let (launcher, pane) = self.tab.as_ref().ok_or("no multiplexer hosts it")?;
        let in_it = |pid| os::terminal_number(pid).is_some_and(|other| Some(other) == self.terminal);
        match process::registered_pids(claude_dir).into_iter().find(|pid| in_it(*pid)) {
            Some(other) => Err(format!("Claude Code process {other} is in it")),
            None => launcher.close(pane, CALL_BUDGET).map_err(|error| error.to_string()),
        }
    }
}

impl Backend for Retiring {
    fn probe(&mut self, budget: Duration) -> Result<Probe, BackendError> {
        self.backend.probe(budget)
    }

    /// A signal, because `/exit` can open a dialog. Claude Code saves the session and restores the terminal.
    fn clear(&mut self, attempt: Attempt<'_>) -> Delivery {
        self.tab.iter().for_each(|(launcher, pane)| launcher.keep_open(pane, attempt.budget));
        let untouched = self.backend.probe(attempt.budget).is_ok_and(|probe| {
            // A guess at busyness is left to the engine, which has better evidence.
            probe.token == *attempt.token && probe.obstacle.is_none_or(|obstacle| obstacle == Obstacle::LooksBusy)
        });
        match (attempt.recheck)() {
            Clearance::Hold(why) | Clearance::Abort(why) => Delivery::Refused(why),
            Clearance::Go if self.would_come_back => {
                Delivery::Refused("a background session cannot be ended here".into())
            }
            Clearance::Go if !untouched || !os::is_alive(self.seat) => {
                Delivery::Refused("the session has just changed".into())
            }
            Clearance::Go => match os::terminate(self.seat.pid) {
                Err(error) => Delivery::Refused(error.to_string()),
                Ok(()) => clock::poll(CALL_BUDGET * 3, || (!os::is_alive(self.seat)).then_some(Delivery::Sent))
                    .unwrap_or(Delivery::Unknown("the old session was told to end, and has not".into())),
            },
        }
    }

    fn submit(&mut self, line: &Line, attempt: Attempt<'_>) -> Delivery {
        self.backend.submit(line, attempt)
    }
}
