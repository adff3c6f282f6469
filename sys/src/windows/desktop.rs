//! Tabs of Windows Terminal, console windows, and the user's certificates.

use std::io;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::time::Duration;

use ctxswitch_rules::Pid;
use ctxswitch_rules::place::SeatId;
use windows_sys::Win32::System::Threading::*;
use windows_sys::Win32::UI::WindowsAndMessaging::{GetForegroundWindow, GetWindowThreadProcessId, SetForegroundWindow};

use super::api::{checked, owned, wide};
pub use super::console::share_console;
use super::{child, system};
use crate::clock;
use crate::processes::{lineage, own_pid, seat_of};

/// A console is no device, so nothing proves that.
pub fn reads_from(_: Pid, _: &Path) -> bool {
    false
}

/// All processes outside Windows Terminal have the same.
pub fn terminal_number(pid: Pid) -> Option<u64> {
    seat_of(pid).map(|_| tab_of(pid).map_or(0, |first| first.start))
}

fn name(pid: Pid) -> Option<String> {
    Some(system::program_of(pid)?.file_stem()?.to_string_lossy().to_lowercase())
}

/// Git Bash ends a process where Unix would have it become another, so under a script the line of parents breaks off.
pub fn may_run_under(ancestor: SeatId) -> bool {
    const IN_A_SCRIPT: [&str; 4] = ["bash", "sh", "env", "timeout"];
    let top = lineage(own_pid()).last().and_then(seat_of).filter(|top| top.start > ancestor.start);
    top.and_then(|top| name(top.pid)).is_some_and(|name| IN_A_SCRIPT.contains(&name.as_str()))
}

/// The first process of its tab. Only shells and ctxswitch may stand between the two, in one console: an editor or a
/// window that was started from a tab is not in it.
pub fn tab_of(pid: Pid) -> Option<SeatId> {
    const IN_A_TAB: [&str; 7] = ["pwsh", "powershell", "cmd", "bash", "sh", "nu", "ctxswitch"];
    let mut pairs = lineage(pid).zip(lineage(pid).skip(1).map(name));
    let (first, above) = pairs.find(|(_, above)| above.as_deref().is_none_or(|name| !IN_A_TAB.contains(&name)))?;
    seat_of(first).filter(|_| above.as_deref() == Some("windowsterminal") && share_console(pid, first))
}

/// No command closes a tab, but it closes when its first process exits with 0.
pub fn close_tab(first: SeatId) -> io::Result<()> {
    child::end(&system::open_seat(first, PROCESS_TERMINATE)?, 0)
}

/// `Command` would hand on our standard streams, in place of the new console's.
pub fn open_console(words: &[String], dir: &Path, title: &str) -> io::Result<()> {
    // They are paths and ids, which hold no quote. Backslashes before the closing one are doubled.
    let quoted = |word: &String| format!("\"{word}{}\"", &word[word.trim_end_matches('\\').len()..]);
    let (mut line, mut title, dir) = (wide(Vec::from_iter(words.iter().map(quoted)).join(" ")), wide(title), wide(dir));
    const SHOW_WITHOUT_FOCUS: u16 = 4;
    let cb = size_of::<STARTUPINFOW>() as u32;
    let window = STARTUPINFOW {
        cb,
        lpTitle: title.as_mut_ptr(),
        dwFlags: STARTF_USESHOWWINDOW,
        wShowWindow: SHOW_WITHOUT_FOCUS,
        ..Default::default()
    };
    let mut started = PROCESS_INFORMATION::default();
    // SAFETY: each text ends with a zero and outlives the call, and both handles are ours to close.
    unsafe {
        checked(CreateProcessW(
            null(),
            line.as_mut_ptr(),
            null(),
            null(),
            0,
            CREATE_NEW_CONSOLE,
            null(),
            dir.as_ptr(),
            &window,
            &mut started,
        ))?;
        owned(started.hThread).and(owned(started.hProcess)).map(drop)
    }
}

pub fn keeping_focus<T>(act: impl FnOnce() -> T) -> T {
    // SAFETY: it takes nothing.
    let in_front = || unsafe { GetForegroundWindow() };
    let (before, result) = (in_front(), act());
    // The other window comes forward a moment after its command has returned.
    if !before.is_null() && clock::poll(Duration::from_secs(1), || (in_front() != before).then_some(())).is_some() {
        // SAFETY: each fails for a window or a thread that has gone.
        unsafe {
            // Only a thread that shares its input with the window in front may bring another forward.
            let (own, its) = (GetCurrentThreadId(), GetWindowThreadProcessId(in_front(), null_mut()));
            AttachThreadInput(own, its, true.into());
            SetForegroundWindow(before);
            AttachThreadInput(own, its, false.into());
        }
    }
    result
}
