use std::mem::MaybeUninit;

use ctxswitch_rules::Pid;
use ctxswitch_rules::confinement::{Confinement, Trait};

use super::started;
use crate::info::{Process, StartedWith};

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

pub fn pids() -> Vec<Pid> {
    let mut pids = vec![0_u32; 1 << 17];
    // SAFETY: the buffer is as large as the call is told it is.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as libc::c_int) };
    pids.into_iter().take(usize::try_from(count).unwrap_or(0)).map(Pid).collect()
}

pub fn started_with(pid: Pid) -> Option<StartedWith> {
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, libc::c_int::try_from(pid.0).ok()?];
    let mut buffer = vec![0_u8; 1 << 20];
    let mut length = buffer.len();
    // SAFETY: the name and the buffer are as long as the call is told they are, and it is given nothing to set.
    if unsafe { libc::sysctl(name.as_mut_ptr(), 3, buffer.as_mut_ptr().cast(), &mut length, std::ptr::null_mut(), 0) }
        != 0
    {
        return None;
    }
    // The number of arguments, the program's path, padding, the arguments, and then the variables.
    let (count, rest) = buffer.get(..length)?.split_first_chunk()?;
    let count = u32::from_ne_bytes(*count) as usize;
    let texts = || rest.split(|byte| *byte == 0).skip(1).skip_while(|text| text.is_empty());
    Some(started::parse(texts().take(count), texts().skip(count).take_while(|text| !text.is_empty())))
}

/// macOS says whether a process is in a sandbox, and not in which.
pub fn confinement(pid: Pid) -> Option<Confinement> {
    unsafe extern "C" {
        fn sandbox_check(pid: libc::pid_t, operation: *const libc::c_char, filter: libc::c_int, ...) -> libc::c_int;
    }
    // SAFETY: with no operation and no filter it reads no further argument.
    let is_sandboxed = unsafe { sandbox_check(pid.0.try_into().ok()?, std::ptr::null(), 0) } == 1;
    Some(Confinement {
        traits: Vec::from_iter(is_sandboxed.then(|| Trait::Profile("of a sandbox".into()))),
        ..Confinement::default()
    })
}

/// macOS has no such call. The child learns of its parent's end when its standard input closes.
pub(super) fn end_with_parent() -> std::io::Result<()> {
    Ok(())
}

pub fn is_on_network(path: &std::path::Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|system| system.f_flags & libc::MNT_LOCAL as u32 == 0)
}

/// The managed preferences for this user, or else for the device. Only an administrator can set either.
pub fn policies() -> [Option<(String, String)>; 2] {
    let read = |folder: String| {
        let file =
            std::path::Path::new("/Library/Managed Preferences").join(folder).join("com.anthropic.claudecode.plist");
        let mut convert = std::process::Command::new("/usr/bin/plutil");
        convert.args(["-convert", "json", "-o", "-", "--"]).arg(file.is_file().then_some(&file)?);
        Some((
            file.display().to_string(),
            super::run::run(&mut convert, b"", std::time::Duration::from_secs(5)).ok()?.stdout,
        ))
    };
    [crate::env::text("USER").into_iter().chain([String::new()]).find_map(read), None]
}

pub(super) fn boot_id() -> Option<String> {
    let mut buffer = [0_u8; 64];
    let (name, mut length) = (c"kern.bootsessionuuid", buffer.len());
    // SAFETY: the name ends with a zero, the buffer is as long as the call is told, and it is given nothing to set.
    let failed =
        unsafe { libc::sysctlbyname(name.as_ptr(), buffer.as_mut_ptr().cast(), &mut length, std::ptr::null_mut(), 0) };
    std::ffi::CStr::from_bytes_until_nul(&buffer).ok().filter(|_| failed == 0).map(|id| id.to_string_lossy().into())
}
