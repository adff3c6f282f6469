//! Private files and local sockets.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use ctxswitch_sys::{file, os};

use crate::common::*;

#[test]
fn files_are_replaced_privately_and_a_failure_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let (inner, path) = (folder.path().join("new"), folder.path().join("new/file"));
    let mode = || path.metadata().unwrap().permissions().mode() & 0o777;
    file::write_atomic(&path, b"one").unwrap();
    assert_eq!(mode(), 0o600);
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o664)).unwrap();
    file::write_keeping_mode(&path, b"two").unwrap();
    assert_eq!((mode(), read(&path)), (0o664, "two".into()));

    file::create_dir(&inner.join("folder")).unwrap();
    assert_has(file::write_together(&[(&inner.join("folder"), b""), (&path, b"three")]).unwrap_err(), "new/folder");
    assert_eq!((file::names_in(&inner).unwrap(), read(&path)), (vec!["file".into(), "folder".into()], "two".into()));

    std::os::unix::fs::symlink("missing", inner.join("link")).unwrap();
    assert_has(file::write_atomic(&inner.join("link/file"), b"").unwrap_err(), "not a directory");
}

#[test]
fn a_listener_that_was_replaced_leaves_its_successor_reachable() {
    const LIMIT: Duration = Duration::from_secs(30);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run/s");
    let (old, new) = (os::Listener::bind(&path).unwrap(), os::Listener::bind(&path).unwrap());
    old.unlink();
    drop(old);
    std::thread::scope(|scope| {
        let client = scope.spawn(|| os::exchange(&path, "ping", LIMIT).unwrap());
        let mut connection = new.accept(LIMIT).unwrap();
        connection.write_all(b"pong\n").unwrap();
        assert_eq!(client.join().unwrap(), b"pong\n");
    });
    new.unlink();
    assert!(matches!(os::exchange(&path, "ping", LIMIT), Err(os::ExchangeError::NotSent(_))));
}
