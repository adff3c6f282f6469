//! Where a seat's bridge listens.

use std::io;
use std::path::{Path, PathBuf};

use ctxswitch_rules::place::SeatId;
use ctxswitch_store::Store;
use ctxswitch_sys::{file, os};

pub fn path(store: &Store, seat: SeatId) -> PathBuf {
    store.socket_dir().join(format!("{seat}.sock"))
}

/// The empty file that says that a seat has had a bridge. The socket goes at each reload of the mod, and this stays.
pub fn marker(socket: &Path) -> PathBuf {
    socket.with_extension("seen")
}

/// Listens for a seat, and removes the sockets that killed bridges have left.
pub fn listen(store: &Store, seat: SeatId) -> io::Result<os::Listener> {
    let listener = os::Listener::bind(&path(store, seat))?;
    for name in file::names_in(&store.socket_dir())? {
        let owner =
            name.strip_suffix(".sock").or(name.strip_suffix(".seen")).and_then(|stem| stem.parse::<SeatId>().ok());
        if owner.is_some_and(|owner| !os::is_alive(owner)) {
            let _ = std::fs::remove_file(store.socket_dir().join(name));
        }
    }
    let _ = file::write_private(&marker(&path(store, seat)), b"");
    Ok(listener)
}
