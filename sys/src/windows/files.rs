//! What `file` needs of the system.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::os::windows::io::AsRawHandle;
use std::path::Path;

use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::seat::FileStamp;
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_LOCK_VIOLATION, ERROR_SHARING_VIOLATION, GENERIC_ALL, GENERIC_READ, GENERIC_WRITE,
};
use windows_sys::Win32::Storage::FileSystem::*;
use windows_sys::Win32::System::IO::OVERLAPPED;

use super::api::{checked, wide};
use super::{security, spelling};
use crate::info::{Exposure, Hold};

pub const MAKE_PRIVATE: &str = "Take their access away, under Security in its properties.";

pub fn create_private_dirs(path: &Path) -> io::Result<()> {
    let missing = Vec::from_iter(path.ancestors().take_while(|dir| !dir.as_os_str().is_empty() && !dir.is_dir()));
    missing.into_iter().rev().try_for_each(|dir| {
        // SAFETY: the name ends with a zero, and both arguments outlive the call.
        let made = security::privately(|rights| checked(unsafe { CreateDirectoryW(wide(dir).as_ptr(), rights) }));
        made.or_else(|error| if dir.is_dir() { Ok(()) } else { Err(error) })
    })
}

/// A file has the rights of its folder.
pub fn privately(options: &mut fs_err::OpenOptions) -> &mut fs_err::OpenOptions {
    options
}

pub fn make_private(file: &fs_err::File) -> io::Result<()> {
    security::make_private(file.path())
}

pub fn take_on_rights(_: &File, like: &Metadata) -> io::Result<()> {
    if like.permissions().readonly() { Err(ErrorKind::PermissionDenied.into()) } else { Ok(()) }
}

/// A lock keeps others from reading what it covers, so this one covers a byte far beyond the end.
fn lock(file: &File, hold: Hold, flags: u32) -> io::Result<()> {
    let mut place = OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = 1 << 30;
    let flags = flags | if hold == Hold::Alone { LOCKFILE_EXCLUSIVE_LOCK } else { 0 };
    // SAFETY: the file is not open for overlapped use, so the call is done with `place` when it returns.
    checked(unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &mut place) })
}

pub fn try_lock(file: &File, hold: Hold) -> Result<(), TryLockError> {
    lock(file, hold, LOCKFILE_FAIL_IMMEDIATELY).map_err(|error| {
        match error.raw_os_error() == Some(ERROR_LOCK_VIOLATION as i32) {
            true => TryLockError::WouldBlock,
            false => TryLockError::Error(error),
        }
    })
}

pub fn await_lock(file: &File, hold: Hold) -> io::Result<()> {
    lock(file, hold, 0)
}

/// A folder cannot be locked, so a file among the user's temporary ones stands for it.
pub fn lock_for_dir(path: &Path) -> io::Result<Option<fs_err::File>> {
    let name = format!("ctxswitch-{}.lock", Sha256::of_path(&spelling::folded(path)).short());
    let file =
        fs_err::OpenOptions::new().create(true).write(true).truncate(false).open(std::env::temp_dir().join(name))?;
    await_lock(file.file(), Hold::Alone)?;
    Ok(path.is_dir().then_some(file))
}

/// There is no such call. NTFS keeps a journal of names.
pub fn sync_dir(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn is_in_use(error: &io::Error) -> bool {
    [ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION].map(|code| Some(code as i32)).contains(&error.raw_os_error())
}

pub fn write_all_at(mut file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes))
}

pub fn read_exact_at(mut file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(bytes))
}

fn open_any(path: &Path, access: u32) -> io::Result<File> {
    File::options().access_mode(access).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

pub fn check_readable(path: &Path) -> io::Result<()> {
    open_any(path, GENERIC_READ).map(drop)
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file()
}

pub fn is_owned_by_user(path: &Path) -> bool {
    security::rights(path).is_ok_and(|rights| rights.owner.is_ours())
}

/// Its volume, and its number there.
fn identity(file: &File) -> io::Result<(u32, u64)> {
    let mut found = BY_HANDLE_FILE_INFORMATION::default();
    // SAFETY: it writes only that struct.
    checked(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) })?;
    Ok((found.dwVolumeSerialNumber, u64::from(found.nFileIndexHigh) << 32 | u64::from(found.nFileIndexLow)))
}

pub fn stamp(path: &Path) -> io::Result<FileStamp> {
    const TICKS: i64 = 10_000_000;
    const FROM_1601_TO_1970: i64 = 11_644_473_600;
    let file = open_any(path, 0)?;
    let found = file.metadata()?;
    let ticks = found.last_write_time().cast_signed();
    let modified = (ticks / TICKS - FROM_1601_TO_1970, ticks % TICKS * 100);
    Ok(FileStamp { inode: identity(&file)?.1, size: found.len(), modified })
}

pub fn is_open_on(file: &File, path: &Path) -> bool {
    identity(file)
        .is_ok_and(|open| open_any(path, 0).and_then(|named| identity(&named)).is_ok_and(|named| named == open))
}

pub fn exposure(dir: &Path) -> io::Result<Exposure> {
    Ok(match security::rights(dir)? {
        rights if !rights.owner.is_ours() || !dir.is_dir() => Exposure::NotOurs,
        rights if rights.of_anyone & (FILE_READ_DATA | GENERIC_READ | GENERIC_ALL) != 0 => Exposure::Open,
        _ => Exposure::Private,
    })
}

pub fn writable_by_others(real: &Path) -> io::Result<Option<String>> {
    for (depth, part) in real.ancestors().enumerate() {
        let harmful = GENERIC_ALL
            | WRITE_DAC
            | if depth == 0 { FILE_WRITE_DATA | GENERIC_WRITE | DELETE } else { FILE_DELETE_CHILD };
        // A folder far above may not show its rights, and a drive cannot be swapped.
        let rights = security::rights(part)
            .map(|rights| rights.of_anyone)
            .or_else(|error| if depth > 1 { Ok(0) } else { Err(error) })?;
        if rights & harmful != 0 && part.parent().is_some() {
            return Ok(Some(format!("take their access to {} away, or keep it in your own profile", part.display())));
        }
    }
    Ok(None)
}
