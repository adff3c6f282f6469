//! Where a seat's bridge listens.

use std::io;
use std::path::PathBuf;

use ctxswitch_core::place::SeatId;
use ctxswitch_store::Store;
use ctxswitch_sys::{file, os};

fn dir(store: &Store) -> PathBuf {
    os::socket_dir(store.root().join("run"))
}

pub fn path(store: &Store, seat: SeatId) -> PathBuf {
    dir(store).join(format!("{seat}.sock"))
}

/// Listens for a seat, and removes the sockets that killed bridges have left.
pub fn listen(store: &Store, seat: SeatId) -> io::Result<os::Listener> {
    let listener = os::Listener::bind(&path(store, seat))?;
    for name in file::names_in(&dir(store))? {
        let owner = name.strip_suffix(".sock").and_then(|stem| stem.parse::<SeatId>().ok());
        if owner.is_some_and(|owner| !os::is_alive(owner)) {
            let _ = std::fs::remove_file(dir(store).join(name));
        }
    }
    Ok(listener)
}
