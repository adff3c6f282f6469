//! `mod-bridge`, which the mod starts. Exit code 0 tells the mod not to start it again.

use std::sync::Arc;

use ctxswitch_claude::{process, settings};
use ctxswitch_native::bridge;
use ctxswitch_store::Store;
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::{now, wake_supervisor};

use crate::output::Exit;

pub fn run(arguments: &[String]) -> Exit {
    let (project, claude_dir) = (process::project_dir().unwrap_or_default(), process::config_dir());
    let installed = settings::effective_installation(&project, &claude_dir);
    let (Some(installed), Some(seat)) = (installed, process::named_seat()) else { return Exit::Success };
    let store = Store::locate(installed.invocation.state_dir).resolved();
    // The mod starts this again when it is killed, so even a supervisor that died with its watchdog comes back.
    if store.has_seat(seat) {
        let _ = wake_supervisor(&store, seat);
    }
    let for_handoff = store.clone();
    let on_handoff = move |text: &str| {
        let taken = for_handoff
            .seat(seat)
            .and_then(|seat| now::take_queued(&Context::for_place(&for_handoff, &seat.place), &seat, text));
        taken.map_err(|error| error.in_full())
    };
    let version = arguments.first().and_then(|version| version.parse().ok()).unwrap_or(0);
    bridge::serve(&store, seat, version, Arc::new(on_handoff)).map_or(Exit::Failure, |()| Exit::Success)
}
