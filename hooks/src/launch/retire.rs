//! Ending the old session. The engine finds the safe boundary, as it does for a clear.

use std::path::Path;
use std::time::Duration;

use ctxswitch_claude::process;
use ctxswitch_core::reset::CALL_BUDGET;
use ctxswitch_core::seat::SeatId;
use ctxswitch_core::{Attempt, Backend, BackendError, Clearance, Delivery, Launcher, Line, Pane, Probe, clock, os};

/// A backend whose clear ends the process.
pub struct Retiring<'a> {
    pub backend: Box<dyn Backend>,
    pub seat: SeatId,
    /// The old pane, if a multiplexer hosts it.
    pub tab: Option<(&'a dyn Launcher, &'a Pane)>,
}

impl Backend for Retiring<'_> {
    fn probe(&mut self, budget: Duration) -> Result<Probe, BackendError> {
        self.backend.probe(budget)
    }

    /// A signal, because `/exit` can open a dialog. Claude Code saves the session and restores the terminal.
    fn clear(&mut self, attempt: Attempt<'_>) -> Delivery {
        self.tab.iter().for_each(|(launcher, pane)| launcher.keep_open(pane, attempt.budget));
        let untouched = self
            .backend
            .probe(attempt.budget)
            .is_ok_and(|probe| probe.token == *attempt.token && probe.obstacle.is_none());
        match (attempt.recheck)() {
            Clearance::Hold(why) | Clearance::Abort(why) => Delivery::Refused(why),
            Clearance::Go if !untouched || !self.seat.is_alive() => {
                Delivery::Refused("the session has just changed".into())
            }
            Clearance::Go => match os::terminate(self.seat.pid) {
                Err(error) => Delivery::Refused(error.to_string()),
                Ok(()) => clock::poll(CALL_BUDGET * 3, || (!self.seat.is_alive()).then_some(Delivery::Sent))
                    .unwrap_or(Delivery::Unknown("the old session was told to end, and has not".into())),
            },
        }
    }

    fn submit(&mut self, line: &Line, attempt: Attempt<'_>) -> Delivery {
        self.backend.submit(line, attempt)
    }
}

/// Closes the old pane alone, unless another Claude Code is on its `terminal`. Returns why it is still open.
pub fn close_old_tab(
    tab: Option<(&dyn Launcher, &Pane)>,
    terminal: Option<u64>,
    claude_dir: &Path,
) -> Result<(), String> {
    let (launcher, pane) = tab.ok_or("no multiplexer hosts it")?;
    let on_it = |pid| os::process(pid).is_some_and(|other| Some(other.terminal) == terminal);
    match process::registered_pids(claude_dir).into_iter().find(|pid| on_it(*pid)) {
        Some(other) => Err(format!("Claude Code process {other} is in it")),
        None => launcher.close(pane, CALL_BUDGET).map_err(|error| error.to_string()),
    }
}
