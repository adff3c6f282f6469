//! This run of the machine.

use std::time::Duration;

use ctxswitch_rules::Uptime;
use ctxswitch_rules::chain::BootId;
use rustix::time::ClockId;

/// A clock that all processes share, and that counts while the machine sleeps.
pub fn uptime() -> Uptime {
    #[cfg(target_os = "linux")]
    let now = rustix::time::clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let now = rustix::time::clock_gettime(ClockId::Monotonic);
    Uptime::default() + Duration::try_from(now).unwrap_or_default()
}

#[cfg(target_os = "linux")]
pub fn id() -> Option<BootId> {
    Some(BootId(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into()))
}

#[cfg(not(target_os = "linux"))]
pub fn id() -> Option<BootId> {
    super::system::boot_id().map(BootId)
}
