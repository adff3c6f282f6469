//! The conventions of the Windows API.

use std::ffi::OsStr;
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::ptr::null_mut;
use std::time::Duration;

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE, WAIT_TIMEOUT};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;
use windows_sys::Win32::System::Threading::{INFINITE, WaitForMultipleObjects};

/// With a zero at its end.
pub fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

pub fn checked(succeeded: i32) -> io::Result<()> {
    if succeeded == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// A call has just returned `handle`, and nothing else will close it.
pub unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    checked((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: it is valid, and the caller has given it up.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Whether one of these was signalled in time.
pub fn wait_for_any(handles: &[&dyn AsRawHandle], limit: Option<Duration>) -> bool {
    let raw = Vec::from_iter(handles.iter().map(|handle| handle.as_raw_handle()));
    let millis = limit.map_or(INFINITE, |limit| limit.as_micros().div_ceil(1000).try_into().unwrap_or(INFINITE - 1));
    // SAFETY: the handles are borrowed for the call, and are as many as it is told.
    unsafe { WaitForMultipleObjects(raw.len() as u32, raw.as_ptr(), 0, millis) != WAIT_TIMEOUT }
}

/// How much can be read without waiting. `None` once the other end has closed and nothing is left.
pub fn bytes_ready(pipe: &impl AsRawHandle) -> Option<usize> {
    let mut ready = 0;
    // SAFETY: it is given no buffer, and one number to write.
    let is_open = unsafe { PeekNamedPipe(pipe.as_raw_handle(), null_mut(), 0, null_mut(), &mut ready, null_mut()) };
    (is_open != 0).then_some(ready as usize)
}
