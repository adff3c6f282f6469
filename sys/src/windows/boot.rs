//! This run of the machine.

use std::time::Duration;

use ctxswitch_rules::Uptime;
use ctxswitch_rules::chain::BootId;
use windows_sys::Wdk::System::SystemInformation::{NtQuerySystemInformation, SystemTimeOfDayInformation};
use windows_sys::Win32::System::SystemInformation::GetTickCount64;

pub fn uptime() -> Uptime {
    // SAFETY: it takes nothing.
    Uptime::default() + Duration::from_millis(unsafe { GetTickCount64() })
}

/// The time of the boot, less what setting the clock has added to that since.
pub fn id() -> Option<BootId> {
    let (mut times, mut length) = ([0_i64; 6], 0);
    let size = size_of_val(&times) as u32;
    // SAFETY: the buffer is as large as the call is told.
    let status =
        unsafe { NtQuerySystemInformation(SystemTimeOfDayInformation, times.as_mut_ptr().cast(), size, &mut length) };
    let [boot, _, _, _, bias, _] = times;
    (status == 0).then(|| BootId(boot.wrapping_sub(bias).to_string()))
}
