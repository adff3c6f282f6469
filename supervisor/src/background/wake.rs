//! Waking a seat's supervisor, and seeing to it that there is the right one.
//!
//! A supervisor has the binary and the environment of whoever started it. After an upgrade the hooks run another
//! binary, and a command can have a PATH or a display that the hooks lack. So each supervisor is marked with its
//! origin, and a hook or a request from another origin starts one that takes over.

use std::io;
use std::time::Duration;

use ctxswitch_rules::drive::Waker;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::Request;
use ctxswitch_store::{Logs, Origin, Seats, Store};
use ctxswitch_sys::{alarm, clock, env, file, os};

use crate::context::{background, binary};

/// A supervisor that is sending a line, or ending the request before this one, takes a few seconds at most.
const TAKE_WAIT: Duration = Duration::from_secs(10);
/// Within that time it is called again this often, in case it has died or another has taken over.
const CALL_EVERY: Duration = Duration::from_secs(1);

pub(crate) fn origin_of(waker: Waker) -> Origin {
    let of_hook =
        || Sha256::of(format!("{:?}", (binary(), file::stamp(binary()).ok(), env::path("PATH")))).short().into();
    Origin(if waker == Waker::Hook { of_hook() } else { os::own_pid().to_string() })
}

/// Has the seat's supervisor look at its record, and starts one if there is none.
pub fn wake_supervisor(store: &Store, seat: SeatId) -> io::Result<()> {
    wake(store, seat, Waker::Anyone)
}

/// Unless any will do, a supervisor of another origin is relieved once it has no request to run.
pub(crate) fn wake(store: &Store, seat: SeatId, by: Waker) -> io::Result<()> {
    let origin = (by != Waker::Anyone).then(|| origin_of(by));
    let woken = store.supervisor_of(seat).filter(|holder| alarm::ring(holder.process));
    if woken.is_some_and(|holder| origin.is_none() || holder.origin == origin || store.is_relief_waiting(seat)) {
        return Ok(());
    }
    os::detach(
        background(store, "supervise", &seat.to_string())
            .args(origin.iter().flat_map(|origin| ["--origin", &origin.0])),
    )
}

/// Returns once the request runs or has ended. An error says why it does neither.
pub(crate) fn await_supervisor(store: &Store, request: &Request, by: Waker) -> Result<(), String> {
    let has_ended = || store.request(&request.id).is_ok_and(|record| record.request.progress.end.is_some());
    let is_taken = || (store.is_running(&request.id).unwrap_or(false) || has_ended()).then_some(());
    let call = || wake(store, request.seat, by).map(|()| clock::poll(CALL_EVERY, is_taken)).transpose();
    clock::poll(TAKE_WAIT, call).ok_or("it did not take up the request")?.map_err(|error| error.to_string())
}

/// For a command that looks at the sessions: starts each supervisor that was killed together with its watchdog.
pub fn replace_lost_supervisors(store: &Store) {
    let seats = store.seat_ids().into_iter().flatten();
    for seat in seats.filter(|seat| os::is_alive(*seat) && store.has_lost_supervisor(*seat)) {
        let _ = wake_supervisor(store, seat);
    }
}
