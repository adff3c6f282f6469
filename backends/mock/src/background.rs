//! What Claude Code does while the test does nothing: it runs the mod, and keeps its transcript and registry.

use std::io;
use std::thread::{self, JoinHandle};

use crate::host::{Host, TICK};
use crate::native;
use crate::scenario::{RegistryKind, Route};

/// Starts a thread that ends with the host's process, if the scenario needs one.
pub fn start(host: &Host) -> io::Result<Option<JoinHandle<()>>> {
    let scenario = &host.scenario;
    let has_mod = scenario.route == Route::Native;
    if !has_mod && scenario.transcript_lag_ms == 0 && scenario.registry == RegistryKind::Absent {
        return Ok(None);
    }
    let host = host.clone();
    let run = move || {
        thread::scope(|scope| {
            if has_mod {
                scope.spawn(|| native::run_mod(&host));
            }
            // Any update writes the rows that are due, and refreshes the registry.
            while host.is_alive() {
                let _ = host.update(|_| ());
                thread::sleep(TICK);
            }
        });
        if let Ok(Some(entry)) = host.update(|state| state.registry.take()) {
            let _ = std::fs::remove_file(entry);
        }
    };
    thread::Builder::new().spawn(run).map(Some)
}
