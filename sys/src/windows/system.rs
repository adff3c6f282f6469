//! What the system says of a process or a drive.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::time::Duration;

use ctxswitch_rules::Pid;
use ctxswitch_rules::confinement::Confinement;
use ctxswitch_rules::place::SeatId;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use windows_sys::Wdk::System::Threading::{NtQueryInformationProcess, ProcessBasicInformation};
use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::Storage::FileSystem::GetDriveTypeW;
use windows_sys::Win32::System::Threading::*;

use super::api::{checked, owned, wait_for_any, wide};
use crate::info::{Process, StartedWith};

/// With these rights, beside those to ask about it and to wait for it.
pub(super) fn open(pid: Pid, rights: u32) -> io::Result<OwnedHandle> {
    // SAFETY: it takes only numbers, and the handle is ours.
    unsafe { owned(OpenProcess(rights | PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_SYNCHRONIZE, 0, pid.0)) }
}

/// Opens a seat's process, unless its pid has gone to another.
pub(super) fn open_seat(seat: SeatId, rights: u32) -> io::Result<OwnedHandle> {
    Some(open(seat.pid, rights)?)
        .filter(|found| start_of(found) == Some(seat.start))
        .ok_or(io::ErrorKind::NotFound.into())
}

/// `None` if it has ended. It can still be opened then, while anyone holds a handle.
fn start_of(process: &OwnedHandle) -> Option<u64> {
    let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: it writes only these four.
    checked(unsafe { GetProcessTimes(process.as_raw_handle(), &mut start, &mut end, &mut kernel, &mut user) }).ok()?;
    (!wait_for_any(&[process], Some(Duration::ZERO)))
        .then_some(u64::from(start.dwHighDateTime) << 32 | u64::from(start.dwLowDateTime))
}

pub fn process(pid: Pid) -> Option<Process> {
    let handle = open(pid, 0).ok()?;
    // PROCESS_BASIC_INFORMATION, whose last word is the parent.
    let (start, mut basics) = (start_of(&handle)?, [0_usize; 6]);
    let size = size_of_val(&basics) as u32;
    // SAFETY: the buffer is as large as the call is told.
    unsafe {
        NtQueryInformationProcess(
            handle.as_raw_handle(),
            ProcessBasicInformation,
            basics.as_mut_ptr().cast(),
            size,
            null_mut(),
        )
    };
    // The parent's pid stays on record after its end, and can then be a younger process's.
    let is_older =
        |parent: &Pid| open(*parent, 0).ok().and_then(|parent| start_of(&parent)).is_some_and(|its| its <= start);
    Some(Process {
        start,
        parent: Some(Pid(basics[5] as u32)).filter(is_older).unwrap_or(Pid(0)),
        terminal: 0,
        foreground: false,
    })
}

pub(super) fn program_of(pid: Pid) -> Option<PathBuf> {
    let (process, mut name) = (open(pid, 0).ok()?, vec![0; 32 << 10]);
    let mut length = name.len() as u32;
    // SAFETY: the buffer is as large as the call is told.
    checked(unsafe { QueryFullProcessImageNameW(process.as_raw_handle(), 0, name.as_mut_ptr(), &mut length) }).ok()?;
    Some(String::from_utf16_lossy(name.get(..length as usize)?).into())
}

pub fn pids() -> Vec<Pid> {
    let mut system = System::new();
    system.refresh_processes_specifics(ProcessesToUpdate::All, false, ProcessRefreshKind::nothing());
    system.processes().keys().map(|pid| Pid(pid.as_u32())).collect()
}

pub fn started_with(pid: Pid) -> Option<StartedWith> {
    let (mut system, pid) = (System::new(), sysinfo::Pid::from_u32(pid.0));
    let wanted = ProcessRefreshKind::nothing().with_cmd(UpdateKind::Always).with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, wanted);
    let process = system.process(pid)?;
    let variables = process.environ().iter().filter_map(|text| text.to_str()?.split_once('='));
    Some(StartedWith {
        program: process.cmd().first().map(PathBuf::from).unwrap_or_default(),
        arguments: process.cmd().iter().skip(1).map(|word| word.to_string_lossy().into()).collect(),
        environment: variables
            .filter(|(name, _)| !name.is_empty())
            .map(|(name, value)| (name.into(), value.into()))
            .collect(),
    })
}

/// Restricted tokens and app containers are not looked for.
pub fn confinement(_: Pid) -> Option<Confinement> {
    Some(Confinement::default())
}

pub fn is_on_network(path: &Path) -> bool {
    const REMOTE: u32 = 4;
    // SAFETY: the name ends with a zero.
    path.ancestors().last().is_some_and(|root| unsafe { GetDriveTypeW(wide(root).as_ptr()) } == REMOTE)
}

/// The registry's, for the machine and for the user.
pub fn policies() -> [Option<(String, String)>; 2] {
    const KEY: &str = r"SOFTWARE\Policies\ClaudeCode";
    [("HKLM", windows_registry::LOCAL_MACHINE), ("HKCU", windows_registry::CURRENT_USER)]
        .map(|(name, hive)| Some((format!(r"{name}\{KEY}"), hive.open(KEY).ok()?.get_string("Settings").ok()?)))
}
