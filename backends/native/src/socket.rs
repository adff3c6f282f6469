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

/// The empty file that says that a seat has had a bridge. The socket goes at each reload of the mod, and this stays.
pub fn marker(socket: &Path) -> PathBuf {
    socket.with_extension("seen")
}

/// Leaves the marker for every bridge that is listening, since one from an older release leaves none.
pub fn expect_reloads(store: &Store) {
    let names = file::names_in(&dir(store)).unwrap_or_default();
    let sockets = names.iter().filter(|name| name.ends_with(".sock")).map(|name| dir(store).join(name));
    sockets.filter(|socket| check_private(socket).is_ok()).for_each(|socket| drop(std::fs::write(marker(&socket), "")));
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

/// Makes the folder, and the marker, and removes what earlier bridges have left.
pub fn prepare(store: &Store, seat: SeatId) -> io::Result<PathBuf> {
    file::create_dir(&dir(store))?;
    check_private(&path(store, seat))?;
    for name in file::names_in(&dir(store))? {
        let Some((owner, kind @ ("sock" | "seen"))) = name.rsplit_once('.') else { continue };
        if owner.parse().is_ok_and(|owner: SeatId| (owner == seat && kind == "sock") || !os::is_alive(owner)) {
            let _ = std::fs::remove_file(dir(store).join(name));
        }
    }
    let _ = std::fs::write(marker(&path(store, seat)), "");
    Ok(path(store, seat))
}
