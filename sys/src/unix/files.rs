//! What `file` needs of the system.

use std::fs::{DirBuilder, File, Metadata, TryLockError};
use std::io;

use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::Path;

use ctxswitch_rules::seat::FileStamp;
use fs_err::os::unix::fs::OpenOptionsExt;
use rustix::fs::Access;

use crate::info::{Exposure, Hold};

pub const MAKE_PRIVATE: &str = "Run `chmod 700` on it.";

pub(super) fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn create_private_dirs(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn privately(options: &mut fs_err::OpenOptions) -> &mut fs_err::OpenOptions {
    options.mode(0o600)
}

pub fn make_private(file: &fs_err::File) -> io::Result<()> {
    file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))
}

pub fn take_on_rights(file: &File, like: &Metadata) -> io::Result<()> {
    let _ = std::os::unix::fs::fchown(file, Some(like.uid()), Some(like.gid()));
    file.set_permissions(like.permissions())
}

pub fn try_lock(file: &File, hold: Hold) -> Result<(), TryLockError> {
    if hold == Hold::Alone { file.try_lock() } else { file.try_lock_shared() }
}

/// Waits for as long as it takes.
pub fn await_lock(file: &File, hold: Hold) -> io::Result<()> {
    if hold == Hold::Alone { file.lock() } else { file.lock_shared() }
}

/// What to lock for a folder. `None` if it has been removed or replaced by the time that is locked.
pub fn lock_for_dir(path: &Path) -> io::Result<Option<fs_err::File>> {
    let Some(folder) = ctxswitch_rules::error::optional(fs_err::File::open(path))? else { return Ok(None) };
    folder.file().lock()?;
    Ok(is_open_on(folder.file(), path).then_some(folder))
}

pub fn sync_dir(path: &Path) -> io::Result<()> {
    fs_err::File::open(path)?.sync_all()
}

/// Whether a rename has failed only because another process has the file open.
pub fn is_in_use(_: &io::Error) -> bool {
    false
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

pub fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

pub fn check_readable(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, Access::READ_OK)?)
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

pub fn is_owned_by_user(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.uid() == user_id())
}

pub fn stamp(path: &Path) -> io::Result<FileStamp> {
    let file = std::fs::metadata(path)?;
    Ok(FileStamp { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) })
}

/// Whether `file` is the one that `path` now names.
pub fn is_open_on(file: &File, path: &Path) -> bool {
    let files = file.metadata().ok().zip(path.metadata().ok());
    files.is_some_and(|(open, named)| (open.dev(), open.ino()) == (named.dev(), named.ino()))
}

pub fn exposure(dir: &Path) -> io::Result<Exposure> {
    Ok(match dir.metadata()? {
        found if found.uid() != user_id() || found.mode() & 0o700 != 0o700 || !found.is_dir() => Exposure::NotOurs,
        found if found.mode() & 0o077 != 0 => Exposure::Open,
        _ => Exposure::Private,
    })
}

/// What to do, if another user could change this file or swap it for another.
pub fn writable_by_others(real: &Path) -> io::Result<Option<String>> {
    for (depth, part) in real.ancestors().enumerate() {
        let found = part.metadata()?;
        let is_open = if depth == 0 { found.mode() & 0o022 != 0 } else { found.mode() & 0o1002 == 0o002 };
        if is_open || (depth <= 1 && found.uid() != user_id() && found.uid() != 0 && found.mode() & 0o1000 == 0) {
            return Ok(Some(format!("own {} and run `chmod go-w` on it", part.display())));
        }
    }
    Ok(None)
}
