//! Waking a seat's supervisor, and seeing to it that there is the right one.
//!
//! A supervisor has the binary and the environment of whoever started it. After an upgrade the hooks run another
//! binary, and a command can have a PATH or a display that the hooks lack. So each supervisor is marked with its
//! origin, and a hook or a request from another origin starts one that takes over.

use std::io;

use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::place::SeatId;
use ctxswitch_store::{Origin, Store};
use ctxswitch_sys::{alarm, env, file, os};

use crate::context::{background, binary};

pub(crate) fn origin_of_hook() -> Origin {
    let described = format!("{:?}", (binary(), file::stamp(binary()).ok(), env::path("PATH")));
    Origin(Sha256::of(described).short().into())
}

pub(crate) fn origin_of_command() -> Origin {
    Origin(os::own_pid().to_string())
}

/// Has the seat's supervisor look at its record, and starts one if there is none.
pub fn wake_supervisor(store: &Store, seat: SeatId) -> io::Result<()> {
    match store.supervisor_of(seat).is_some_and(|holder| alarm::ring(holder.process)) {
        true => Ok(()),
        false => os::detach(&mut background(store, "supervise", &seat.to_string())),
    }
}

/// The same, and unless the supervisor is of this origin, it is relieved once it has no request to run.
pub(crate) fn provide_supervisor(store: &Store, seat: SeatId, origin: &Origin) -> io::Result<()> {
    let woken = store.supervisor_of(seat).filter(|holder| alarm::ring(holder.process));
    match woken.is_some_and(|holder| holder.origin.as_ref() == Some(origin) || store.is_relief_waiting(seat)) {
        true => Ok(()),
        false => os::detach(background(store, "supervise", &seat.to_string()).args(["--origin", &origin.0])),
    }
}

/// For a command that looks at the sessions: starts each supervisor that was killed together with its watchdog.
pub fn replace_lost_supervisors(store: &Store) {
    let seats = store.seat_ids().into_iter().flatten();
    for seat in seats.filter(|seat| os::is_alive(*seat) && store.has_lost_supervisor(*seat)) {
        let _ = wake_supervisor(store, seat);
    }
}
