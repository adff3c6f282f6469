//! Users and access lists.

use std::ffi::c_void;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{HANDLE, LocalFree};
use windows_sys::Win32::Security::Authorization::*;
use windows_sys::Win32::Security::*;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::api::{checked, owned, wide};

/// Memory that the system has allocated for us.
struct Local(*mut c_void);

impl Drop for Local {
    fn drop(&mut self) {
        // SAFETY: it is null, or came from a call that says to free it so.
        unsafe { LocalFree(self.0) };
    }
}

/// A security identifier, such as `S-1-1-0`.
#[derive(PartialEq, Eq)]
pub struct Sid(String);

impl Sid {
    /// # Safety
    /// `sid` points to a valid identifier.
    unsafe fn read(sid: PSID) -> io::Result<Self> {
        let mut text = null_mut();
        // SAFETY: by the caller's promise. On success `text` ends with a zero, and is freed only after it is copied.
        unsafe {
            checked(ConvertSidToStringSidW(sid, &mut text))?;
            let _text = Local(text.cast());
            let units = (0..).map(|index| *text.add(index)).take_while(|unit| *unit != 0);
            Ok(Self(String::from_utf16_lossy(&Vec::from_iter(units))))
        }
    }

    fn in_token(process: HANDLE, class: TOKEN_INFORMATION_CLASS) -> io::Result<Self> {
        let (mut token, mut buffer, mut length) = (null_mut(), [0_usize; 32], 0);
        // SAFETY: the buffer is aligned, and as large as the call is told. For both classes that are asked for, it then
        // begins with a pointer to an identifier inside it.
        unsafe {
            checked(OpenProcessToken(process, TOKEN_QUERY, &mut token))?;
            let (token, size) = (owned(token)?, size_of_val(&buffer) as u32);
            checked(GetTokenInformation(token.as_raw_handle(), class, buffer.as_mut_ptr().cast(), size, &mut length))?;
            Self::read(*buffer.as_ptr().cast::<PSID>())
        }
    }

    pub fn running(process: &impl AsRawHandle) -> io::Result<Self> {
        Self::in_token(process.as_raw_handle(), TokenUser)
    }

    fn own(class: TOKEN_INFORMATION_CLASS) -> io::Result<Self> {
        // SAFETY: it only returns a constant.
        Self::in_token(unsafe { GetCurrentProcess() }, class)
    }

    /// What an administrator makes belongs to the group.
    pub fn is_ours(&self) -> bool {
        [TokenUser, TokenOwner].into_iter().any(|class| Self::own(class).is_ok_and(|own| own == *self))
    }
}

/// Calls `create` with rights for this user and the system alone, which whatever is made inside inherits.
pub fn privately<T>(create: impl FnOnce(&SECURITY_ATTRIBUTES) -> io::Result<T>) -> io::Result<T> {
    let rights = wide(format!("D:P(A;OICI;FA;;;{})(A;OICI;FA;;;SY)", Sid::own(TokenUser)?.0));
    let mut descriptor = Local(null_mut());
    // SAFETY: the text ends with a zero, and the call writes one pointer.
    checked(unsafe {
        ConvertStringSecurityDescriptorToSecurityDescriptorW(rights.as_ptr(), 1, &mut descriptor.0, null_mut())
    })?;
    let size = size_of::<SECURITY_ATTRIBUTES>() as u32;
    create(&SECURITY_ATTRIBUTES { nLength: size, lpSecurityDescriptor: descriptor.0, bInheritHandle: 0 })
}

/// Gives those rights to a file that exists.
pub fn make_private(path: &Path) -> io::Result<()> {
    let (path, what) = (wide(path), DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION);
    // SAFETY: the path ends with a zero, and the descriptor is valid during this closure.
    privately(|rights| checked(unsafe { SetFileSecurityW(path.as_ptr(), what, rights.lpSecurityDescriptor) }))
}

pub struct Rights {
    pub owner: Sid,
    /// The access mask of all that everyone, or every user, is allowed.
    pub of_anyone: u32,
}

pub fn rights(path: &Path) -> io::Result<Rights> {
    // Everyone, Authenticated Users, Interactive and Users.
    const ANYONE: [&str; 4] = ["S-1-1-0", "S-1-5-11", "S-1-5-4", "S-1-5-32-545"];
    const ALLOWS: u8 = 0;
    let (mut owner, mut list, mut descriptor) = (null_mut(), null_mut(), Local(null_mut()));
    let (path, wanted) = (wide(path), OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION);
    // SAFETY: `owner`, `list` and its entries point into `descriptor`, which outlives their use. An entry is read past
    // its header only if that says that it is of this type.
    unsafe {
        match GetNamedSecurityInfoW(
            path.as_ptr(),
            SE_FILE_OBJECT,
            wanted,
            &mut owner,
            null_mut(),
            &mut list,
            null_mut(),
            &mut descriptor.0,
        ) {
            0 => checked((!owner.is_null()).into())?,
            code => return Err(io::Error::from_raw_os_error(code as i32)),
        }
        let mut of_anyone = if list.is_null() { u32::MAX } else { 0 };
        for index in 0..list.as_ref().map_or(0, |list| list.AceCount) {
            let mut entry = null_mut();
            checked(GetAce(list, index.into(), &mut entry))?;
            let (header, entry) = (*entry.cast::<ACE_HEADER>(), entry.cast::<ACCESS_ALLOWED_ACE>());
            let applies = header.AceType == ALLOWS && u32::from(header.AceFlags) & INHERIT_ONLY_ACE == 0;
            if applies && ANYONE.contains(&&*Sid::read((&raw mut (*entry).SidStart).cast())?.0) {
                of_anyone |= (*entry).Mask;
            }
        }
        Ok(Rights { owner: Sid::read(owner)?, of_anyone })
    }
}
