//! Where a seat's bridge listens.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ctxswitch_core::hash::Sha256;
use ctxswitch_core::place::SeatId;
use ctxswitch_store::Store;
use ctxswitch_sys::{file, os};

/// A socket's path has 104 bytes on macOS, and a seat's name takes up to 34 of them.
const MAX_DIR: usize = 68;

/// In the state folder if that leaves room, else in a folder of the user's own under `/tmp`.
fn dir(store: &Store) -> PathBuf {
    let inside = store.root().join("run");
    match inside.as_os_str().len() {
        ..=MAX_DIR => inside,
        _ => format!("/tmp/ctxswitch-{}-{}", os::user_id(), Sha256::of_path(&inside).short()).into(),
    }
}

pub fn path(store: &Store, seat: SeatId) -> PathBuf {
    dir(store).join(format!("{seat}.sock"))
}

/// Anyone can make a folder under `/tmp`, so one that is not ours alone is not used.
pub fn check_private(socket: &Path) -> io::Result<()> {
    let dir = socket.parent().unwrap_or(socket);
    let found = std::fs::symlink_metadata(dir)?;
    match found.is_dir() && found.uid() == os::user_id() && found.mode() & 0o077 == 0 {
        true => Ok(()),
        false => Err(io::Error::other(format!("{} is not private to this user", dir.display()))),
    }
}

/// Makes the folder, and removes the sockets that killed bridges have left.
pub fn prepare(store: &Store, seat: SeatId) -> io::Result<PathBuf> {
    file::create_dir(&dir(store))?;
    check_private(&path(store, seat))?;
    for name in file::names_in(&dir(store))? {
        let owner = name.strip_suffix(".sock").and_then(|stem| stem.parse::<SeatId>().ok());
        if owner.is_some_and(|owner| owner == seat || !os::is_alive(owner)) {
            let _ = std::fs::remove_file(dir(store).join(name));
        }
    }
    Ok(path(store, seat))
}
