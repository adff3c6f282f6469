use std::mem::MaybeUninit;

use ctxswitch_core::Pid;

use super::info::Process;

/// `None` for a process that is gone or a zombie.
pub fn process(pid: Pid) -> Option<Process> {
    let mut info = MaybeUninit::<libc::proc_bsdinfo>::zeroed();
    let size = size_of::<libc::proc_bsdinfo>() as libc::c_int;
    let pid = libc::c_int::try_from(pid.0).ok()?;
    // SAFETY: the buffer is as large as the call is told it is.
    if unsafe { libc::proc_pidinfo(pid, libc::PROC_PIDTBSDINFO, 0, info.as_mut_ptr().cast(), size) } != size {
        return None;
    }
    // SAFETY: the struct holds only integers, so zeroes and whatever the kernel wrote are both valid.
    let info = unsafe { info.assume_init() };
    (info.pbi_status != libc::SZOMB).then(|| Process {
        start: info.pbi_start_tvsec * 1_000_000 + info.pbi_start_tvusec,
        parent: Pid(info.pbi_ppid),
        terminal: info.e_tdev.into(),
        foreground: info.pbi_pgid == info.e_tpgid && info.pbi_status != libc::SSTOP,
    })
}

pub fn is_on_network(path: &std::path::Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|system| system.f_flags & libc::MNT_LOCAL as u32 == 0)
}
