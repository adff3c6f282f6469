//! Private files and local sockets.

use std::io::Write;
#[cfg(unix)]
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use ctxswitch_sys::{file, os};

use crate::common::*;

#[test]
#[cfg(unix)]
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
        let connection = new.accept(LIMIT).unwrap();
        (&connection).write_all(b"pong\n").unwrap();
        assert_eq!(client.join().unwrap(), b"pong\n");
    });
    new.unlink();
    assert!(matches!(os::exchange(&path, "ping", LIMIT), Err(os::ExchangeError::NotSent(_))));
}

#[test]
fn a_locked_file_can_be_read_and_one_that_is_open_can_be_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a ü/file");
    let lock = file::lock(&path).unwrap();
    file::write_all_at(&lock, b"one", 0).unwrap();
    assert!(file::is_locked(&path).unwrap() && read(&path) == "one" && file::is_open_on(lock.file(), &path));
    std::thread::scope(|scope| {
        scope.spawn(|| file::write_atomic(&path, b"two").unwrap());
        drop(lock);
    });
    assert!(!file::is_locked(&path).unwrap() && read(&path) == "two");
    assert_eq!(file::exposure(path.parent().unwrap()).unwrap(), file::Exposure::Private);
}

#[test]
#[cfg(windows)]
fn the_spellings_of_a_path_are_one_and_none_is_verbatim() {
    use ctxswitch_sys::spelling;
    assert!(file::is_same(r"C:\Users\Jürgen\a.json".as_ref(), "c:/users/JÜRGEN/A.json".as_ref()));
    assert_eq!(spelling::posix(r"\\?\C:\a b\c".as_ref()).to_str(), Some("/c/a b/c"));
    assert_eq!(spelling::plain(r"\\?\UNC\host\share\a".into()).to_str(), Some(r"\\host\share\a"));
    let deep = format!(r"C:\{}a", r"long name\".repeat(30));
    assert_eq!(spelling::plain(format!(r"\\?\{deep}").into()).to_str(), Some(&*deep));
    let folder = tempfile::tempdir().unwrap();
    assert!(!file::canonicalize(folder.path()).unwrap().to_str().unwrap().contains('?'));
}
