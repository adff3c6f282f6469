//! Private files, written whole or not at all.

use std::fs::{Metadata, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_rules::error::optional;
use fs_err::{File, OpenOptions};
use tempfile::NamedTempFile;

use crate::clock;
pub use crate::info::{Exposure, Hold};
pub use crate::platform::files::{
    MAKE_PRIVATE, await_lock, check_readable, exposure, is_open_on, read_exact_at, stamp, sync_dir, writable_by_others,
};
use crate::platform::{files, spelling};

const LOCK_WAIT: Duration = Duration::from_secs(8);

fn naming(action: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
}

pub fn create_dir(path: &Path) -> io::Result<()> {
    files::create_private_dirs(path).map_err(|error| match error.kind() {
        // A file or a broken link is in the way. tempfile would take this for a clash of names, and try on and on.
        io::ErrorKind::AlreadyExists => naming("create", path, &io::ErrorKind::NotADirectory.into()),
        _ => naming("create", path, &error),
    })
}

/// The absolute path with every link resolved, in a form that other programs accept.
pub fn canonicalize(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    dunce::canonicalize(&path).map(spelling::plain).map_err(|error| naming("find", path.as_ref(), &error))
}

/// Resolves the links of a path as far as it exists. The rest stays as it is written.
pub fn resolved(path: &Path) -> PathBuf {
    let real = path.ancestors().find_map(|ancestor| {
        let rest = path.strip_prefix(ancestor).ok()?;
        Some(canonicalize(ancestor).ok()?.components().chain(rest.components()).collect())
    });
    real.unwrap_or_else(|| path.into())
}

/// Opens or creates a private file, and its folder if that is missing.
fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    files::privately(options).create(true);
    match optional(options.open(path))? {
        Some(file) => Ok(file),
        None => path.parent().map_or(Ok(()), create_dir).and_then(|()| options.open(path)),
    }
}

/// Opens `path` under an exclusive kernel lock, which lasts until every copy of the descriptor is closed.
pub fn lock(path: &Path) -> io::Result<File> {
    let file = open(path, OpenOptions::new().read(true).write(true))?;
    wait_for_lock(&file, Hold::Alone)?;
    Ok(file)
}

/// Locks `path`, or returns `None` as soon as the lock is found held and `give_up` says so.
pub fn lock_unless(path: &Path, give_up: impl Fn() -> bool) -> io::Result<Option<File>> {
    let file = open(path, OpenOptions::new().read(true).write(true))?;
    let locked = clock::poll(LOCK_WAIT, || {
        if files::try_lock(file.file(), Hold::Alone).is_ok() { Some(true) } else { give_up().then_some(false) }
    });
    Ok(locked.unwrap_or(false).then_some(file))
}

/// Waits for an exclusive lock on a folder, which is made if it is missing. Unlike a lock file, it leaves nothing in it.
pub fn lock_dir(path: &Path) -> io::Result<File> {
    loop {
        create_dir(path)?;
        // The one before may have removed it.
        if let Some(lock) = files::lock_for_dir(path)? {
            return Ok(lock);
        }
    }
}

/// Whether some process holds [`lock`] on `path`.
pub fn is_locked(path: &Path) -> io::Result<bool> {
    Ok(optional(File::open(path))?.is_some_and(|file| files::try_lock(file.file(), Hold::Shared).is_err()))
}

pub fn wait_for_lock(file: &File, hold: Hold) -> io::Result<()> {
    let locked = clock::poll(LOCK_WAIT, || match files::try_lock(file.file(), hold) {
        Ok(()) => Some(Ok(())),
        Err(TryLockError::WouldBlock) => None,
        Err(TryLockError::Error(error)) => Some(Err(error)),
    });
    locked.unwrap_or_else(|| {
        Err(io::Error::new(io::ErrorKind::TimedOut, format!("{} stays locked", file.path().display())))
    })
}

/// Replaces `path`, and returns once the new contents would survive a power cut.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_together(&[(path, bytes)])
}

/// Durably replaces several files of one folder, which is synced only once. They appear in the order given.
pub fn write_together(files: &[(&Path, &[u8])]) -> io::Result<()> {
    replace(files, None)
}

/// Durably replaces a file of the user's, which keeps its mode and owner.
pub fn write_keeping_mode(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(&[(path, bytes)], optional(fs_err::metadata(path))?)
}

/// A private file beside `path`, which is removed unless it is put in place.
fn temporary(path: &Path) -> io::Result<NamedTempFile<File>> {
    let create = |path: &Path| open(path, OpenOptions::new().write(true).create_new(true));
    tempfile::Builder::new().prefix(".").suffix(".tmp").make_in(path.parent().unwrap_or(path), create)
}

fn replace(files: &[(&Path, &[u8])], like: Option<Metadata>) -> io::Result<()> {
    let write = |(path, bytes): &(&Path, &[u8])| {
        let mut new = temporary(path)?;
        if let Some(old) = &like {
            files::take_on_rights(new.as_file().file(), old)?;
        }
        new.as_file_mut().write_all(bytes).map(|()| new)
    };
    let written = files.iter().map(write).collect::<io::Result<Vec<_>>>()?;
    written.iter().try_for_each(|new| new.as_file().sync_data())?;
    written.into_iter().zip(files).try_for_each(|(new, (path, _))| put_in_place(new, path))?;
    files.first().and_then(|(path, _)| path.parent()).map_or(Ok(()), sync_dir)
}

fn put_in_place(new: NamedTempFile<File>, path: &Path) -> io::Result<()> {
    let new = new.into_temp_path();
    let rename = || std::fs::rename(&new, path);
    let renamed =
        clock::poll(LOCK_WAIT, || Some(rename()).filter(|result| !result.as_ref().is_err_and(files::is_in_use)));
    renamed.unwrap_or_else(rename).map_err(|error| naming("replace", path, &error))
}

/// For what can be made again. A power cut may tear it.
pub fn write_unsynced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut new = temporary(path)?;
    new.as_file_mut().write_all(bytes)?;
    // Some file systems flush a file that is renamed over another.
    let _ = std::fs::remove_file(path);
    put_in_place(new, path)
}

/// Adds a line to a log. After a torn one it starts a new line, so as not to be lost with it.
pub fn append_line(path: &Path, line: &str) -> io::Result<()> {
    let mut log = open(path, OpenOptions::new().read(true).append(true))?;
    let mut last = [b'\n'];
    if let Some(end) = log.metadata()?.len().checked_sub(1) {
        read_exact_at(log.file(), &mut last, end)?;
    }
    let lead = if last == [b'\n'] { "" } else { "\n" };
    log.write_all(format!("{lead}{line}\n").as_bytes())
}

pub fn append(path: &Path, text: &str) -> io::Result<()> {
    open_log(path)?.write_all(text.as_bytes())
}

/// For a file that the user names, which can be a link or a device. Only they can read it afterwards.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = files::privately(&mut OpenOptions::new()).write(true).create(true).truncate(false).open(path)?;
    if file.metadata()?.is_file() {
        files::make_private(&file).and_then(|()| file.set_len(0))?;
    }
    file.write_all(bytes)
}

pub fn open_log(path: &Path) -> io::Result<File> {
    open(path, OpenOptions::new().append(true))
}

/// The names in a folder, sorted. A folder that is missing is empty.
pub fn names_in(dir: &Path) -> io::Result<Vec<String>> {
    let entries = optional(fs_err::read_dir(dir))?.into_iter().flatten();
    let mut names: Vec<String> = entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
    names.sort_unstable();
    Ok(names)
}

/// Reads a regular UTF-8 file of at most `max` bytes. A pipe or a device is refused rather than waited on.
pub fn read_text(path: &Path, max: usize) -> io::Result<String> {
    let fault = |why: String| io::Error::new(io::ErrorKind::InvalidData, format!("{} {why}", path.display()));
    let metadata = fs_err::metadata(path)?;
    if !metadata.is_file() {
        return Err(fault("is not a regular file".into()));
    }
    let mut bytes = Vec::with_capacity(max.min(metadata.len() as usize) + 1);
    fs_err::File::open(path)?.take(max as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max {
        return Err(fault(format!("is larger than the limit of {} KiB", max / 1024)));
    }
    String::from_utf8(bytes).map_err(|_| fault("is not UTF-8 text; save it as UTF-8".into()))
}

/// Whether two paths are spellings of one. Links are not followed.
pub fn is_same(one: &Path, other: &Path) -> bool {
    spelling::folded(one) == spelling::folded(other)
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    files::write_all_at(file.file(), bytes, offset).map_err(|error| naming("write", file.path(), &error))
}
