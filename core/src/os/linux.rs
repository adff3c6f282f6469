use std::io::Read;

use super::Process;
use crate::Pid;

/// `None` for a process that is gone or a zombie.
pub fn process(pid: Pid) -> Option<Process> {
    let mut buffer = [0; 1024];
    let length = std::fs::File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
    // The name before the fields can hold anything, brackets and spaces too.
    let after_name = buffer[..length].rsplit(|byte| *byte == b')').next()?;
    let fields: Vec<&str> = str::from_utf8(after_name).ok()?.split_ascii_whitespace().take(20).collect();
    let [state, parent, group, _, terminal, foreground_group, .., start] = fields[..] else { return None };
    if matches!(state, "Z" | "X") {
        return None;
    }
    Some(Process {
        start: start.parse().ok()?,
        parent: Pid(parent.parse().ok()?),
        terminal: terminal.parse::<i32>().ok()?.cast_unsigned().into(),
        foreground: group == foreground_group && state != "T",
    })
}

pub fn is_on_network(path: &std::path::Path) -> bool {
    // NFS, SMB, CIFS, SMB2, 9P, AFS and Ceph.
    const KINDS: [u32; 7] = [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x5346_414f, 0x00c3_6400];
    rustix::fs::statfs(path).is_ok_and(|system| KINDS.contains(&(system.f_type as u32)))
}

pub fn expect_bulk(bytes: &mut Vec<u8>) {
    const HUGE_PAGE: usize = 2 << 20;
    let _ = rustix::pipe::fcntl_setpipe_size(std::io::stdin(), 1 << 20);
    // Memory that is never touched costs nothing. The start stays in small pages, for payloads of a middling size.
    if bytes.try_reserve(32 * HUGE_PAGE).is_ok() {
        let spare = &mut bytes.spare_capacity_mut()[HUGE_PAGE / 2..];
        let offset = spare.as_ptr().align_offset(HUGE_PAGE);
        let aligned = &mut spare[offset..offset + 30 * HUGE_PAGE];
        // SAFETY: the range lies within memory that `bytes` owns, and this advice changes none of its contents.
        unsafe { libc::madvise(aligned.as_mut_ptr().cast(), aligned.len(), libc::MADV_HUGEPAGE) };
    }
}

/// To be called before a thread that lives for one short call. glibc would map 128 MiB to make it a heap of its own.
pub fn share_heap() {
    // SAFETY: it only sets a number of the allocator's, under that allocator's lock.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}
