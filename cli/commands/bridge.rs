//! `mod-bridge`, which the mod starts. Exit code 0 tells the mod not to start it again.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use ctxswitch_claude::{process, settings};
use ctxswitch_native::{Native, bridge};
use ctxswitch_rules::drive::Command;
use ctxswitch_rules::place::{Mode, SeatId};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::Input;
use ctxswitch_store::{Seats, Store};
use ctxswitch_supervisor::{Context, background, now, sessions, wake_supervisor};
use ctxswitch_sys::{clock, os};

use crate::output::Exit;

const FIRST_HOOK_WAIT: Duration = Duration::from_secs(10);
/// A process that is killed closes its pipes a moment before it is gone.
const EXIT_WAIT: Duration = Duration::from_millis(500);
const WATCH_EVERY: Duration = Duration::from_secs(2);

pub fn run(arguments: &[String]) -> Exit {
    let (project, claude_dir) = (process::project_dir().unwrap_or_default(), process::config_dir());
    let installed = settings::effective_installation(&project, &claude_dir);
    let (Some(installed), Some(seat)) = (installed, process::named_seat()) else { return Exit::Success };
    let store = Store::locate(installed.invocation.state_dir).resolved();
    background::start_logging(&store);
    // The mod starts this again when it is killed, so even a supervisor that died with its watchdog comes back.
    if store.has_seat(seat) {
        let _ = wake_supervisor(&store, seat);
    }
    let for_watch = store.clone();
    let _ = std::thread::Builder::new().spawn(move || keep_watch(&for_watch, seat));
    let for_handoff = store.clone();
    let on_handoff = move |text: &str| {
        let taken = for_handoff
            .seat(seat)
            .and_then(|seat| now::take_queued(&Context::for_place(&for_handoff, &seat.place), &seat, text));
        taken.map_err(|error| error.in_full())
    };
    let for_escape = store.clone();
    let on_escape = move || {
        let feed = |it: Seat| Context::for_place(&for_escape, &it.place).command(seat, Command::Feed(Input::Escaped));
        for_escape.seat(seat).and_then(feed).map(|reply| reply.to_user).unwrap_or_default()
    };
    let for_clients = store.clone();
    let is_agents = move |client| sessions::is_agents_client(&for_clients, seat, client);
    let version = arguments.first().and_then(|version| version.parse().ok()).unwrap_or(0);
    let (modes, reported) = mpsc::channel();
    std::thread::scope(|scope| {
        let _ = std::thread::Builder::new().spawn_scoped(scope, || follow_mode(&store, seat, reported));
        bridge::serve(&store, seat, version, Arc::new(on_handoff), modes, on_escape, is_agents)
            .map_or(Exit::Failure, |()| Exit::Success)
    })
}

/// An idle session fires no hook, so this notices a supervisor that was killed together with its watchdog, and a socket
/// that went with the state folder.
fn keep_watch(store: &Store, seat: SeatId) {
    // Each must be seen twice: a watchdog that lives needs a moment, and so does a bridge that is ending by itself.
    let (mut was_lost, mut was_cut_off) = (false, false);
    loop {
        std::thread::sleep(WATCH_EVERY);

        let is_lost = store.has_lost_supervisor(seat);
        if std::mem::replace(&mut was_lost, is_lost) && is_lost {
            let _ = wake_supervisor(store, seat);
        }
        // Without a record the folder was removed on purpose, or nothing has happened since.
        let is_cut_off = !Native::new(store, seat).seems_loaded() && store.has_seat(seat);
        if std::mem::replace(&mut was_cut_off, is_cut_off) && is_cut_off {
            std::process::exit(Exit::Failure.code().into());
        }
    }
}

/// Keeps the seat's record of the permission mode true, and takes it back if the mod leaves a process that lives on.
fn follow_mode(store: &Store, id: SeatId, reported: mpsc::Receiver<Mode>) {
    let note = |mode: Option<Mode>| {
        let noted = store.update_seat(id, |seat| Ok(std::mem::replace(&mut seat.followed_mode, mode)));
        noted.is_ok().then(|| drop(wake_supervisor(store, id)))
    };
    for mode in reported {
        // The first can come before the hook that makes the record.
        clock::poll(FIRST_HOOK_WAIT, || note(Some(mode.clone())).or((!os::is_alive(id)).then_some(())));
    }
    if clock::poll(EXIT_WAIT, || (!os::is_alive(id)).then_some(())).is_none() {
        note(None);
    }
}
