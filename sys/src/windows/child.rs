//! Starting and ending processes.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::ptr::null;
use std::sync::Mutex;

use ctxswitch_rules::Pid;
use ctxswitch_rules::place::SeatId;
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::JobObjects::*;
use windows_sys::Win32::System::Threading::*;

use super::api::{checked, owned};
use super::{console, system};
use crate::{env, processes};

/// Set for the first of the two steps of [`detach`].
const FIRST_STEP: &str = "CTXSWITCH_DETACH";

pub fn begin() {
    // Otherwise every child holds these open, whatever it is given, and our caller waits for that child too.
    for handle in [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()] {
        // SAFETY: it only changes a flag, and fails for a handle that is not there.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    if env::path(FIRST_STEP).is_some() {
        let mut again = Command::new(processes::called_as());
        // Nobody could delete or rename the folder that it is in.
        Some(env::home()).filter(|home| home.is_dir()).map(|home| again.current_dir(home));
        let started = spawn_apart(again.args(std::env::args_os().skip(1)).env_remove(FIRST_STEP), DETACHED_PROCESS);
        std::process::exit(started.is_err().into());
    }
}

/// `Command` alone finds no `.cmd` by its bare name.
pub fn command(program: &str) -> Command {
    Command::new(processes::which(program).unwrap_or(program.into()))
}

/// Where we have no console to pass on, a child would open a window.
pub(super) fn without_new_window() -> PROCESS_CREATION_FLAGS {
    if console::has_one() { 0 } else { CREATE_NO_WINDOW }
}

fn spawn_apart(command: &mut Command, flags: PROCESS_CREATION_FLAGS) -> io::Result<Child> {
    // Not every job lets its processes go.
    command.creation_flags(flags | CREATE_BREAKAWAY_FROM_JOB).spawn().or_else(|_| command.creation_flags(flags).spawn())
}

/// Claude Code kills the children of a hook that times out, and spares only one whose parent has exited. So this
/// program starts itself in two steps. Any other is started by the supervisor, which is out of reach already.
pub fn detach(command: &mut Command) -> io::Result<()> {
    if dunce::canonicalize(command.get_program()).ok() != std::env::current_exe().and_then(dunce::canonicalize).ok() {
        return spawn_apart(command, CREATE_NO_WINDOW).map(drop);
    }
    let status = spawn_apart(command.env(FIRST_STEP, "1"), DETACHED_PROCESS)?.wait()?;
    if status.success() { Ok(()) } else { Err(io::Error::other("a background process could not be started")) }
}

/// A job that holds `child`, and whatever that starts from now on.
pub(super) fn job_for(child: &Child, limits: JOB_OBJECT_LIMIT) -> io::Result<OwnedHandle> {
    let mut settings = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    settings.BasicLimitInformation.LimitFlags = limits | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
    // SAFETY: the job's handle is ours, and the settings are as large as the call is told.
    unsafe {
        let (job, size) = (owned(CreateJobObjectW(null(), null()))?, size_of_val(&settings) as u32);
        checked(SetInformationJobObject(
            job.as_raw_handle(),
            JobObjectExtendedLimitInformation,
            (&raw const settings).cast(),
            size,
        ))?;
        checked(AssignProcessToJobObject(job.as_raw_handle(), child.as_raw_handle())).map(|()| job)
    }
}

pub fn spawn_dependent(command: &mut Command) -> io::Result<Child> {
    spawn_in_job(command.creation_flags(without_new_window()))
}

fn spawn_in_job(command: &mut Command) -> io::Result<Child> {
    let child = command.spawn()?;
    // The system closes the job when this process ends. What the child starts is its own affair.
    std::mem::forget(job_for(&child, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK));
    Ok(child)
}

/// From now on, Ctrl-C only calls `noticed`.
pub fn on_interrupt(noticed: impl Fn() + Send + 'static) -> io::Result<()> {
    static NOTICED: Mutex<Option<Box<dyn Fn() + Send>>> = Mutex::new(None);
    extern "system" fn handle(_: u32) -> i32 {
        NOTICED.lock().iter().flat_map(|noticed| noticed.iter()).for_each(|noticed| noticed());
        true.into()
    }
    NOTICED.lock().iter_mut().next().ok_or(io::ErrorKind::Other)?.replace(Box::new(noticed));
    // SAFETY: the function has the type that is asked for, and lasts as long as the program.
    checked(unsafe { SetConsoleCtrlHandler(Some(handle), true.into()) })
}

/// The console gives Ctrl-C to the child by itself.
pub fn pass_signals_to(_: SeatId, noticed: impl Fn() + Send + 'static) -> io::Result<()> {
    on_interrupt(noticed)
}

/// No process can become another here, so this one waits for it and ends as it does.
pub fn become_process(command: &mut Command) -> io::Error {
    command.creation_flags(if console::has_one() { 0 } else { DETACHED_PROCESS });
    match on_interrupt(|| ()).and_then(|()| spawn_in_job(command)?.wait()) {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

pub(super) fn end(process: &OwnedHandle, code: u32) -> io::Result<()> {
    // SAFETY: the handle is borrowed for the call.
    checked(unsafe { TerminateProcess(process.as_raw_handle(), code) })
}

/// There is no gentler way. A code other than 0 keeps a tab of Windows Terminal open.
pub fn terminate(pid: Pid) -> io::Result<()> {
    let process = system::open(pid, PROCESS_TERMINATE)?;
    console::tidying_up_after(pid, || end(&process, 143))
}

/// No process can ignore [`terminate`] here.
pub fn kill(pid: Pid) -> io::Result<()> {
    terminate(pid)
}

pub fn exit_code(status: ExitStatus) -> u8 {
    status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
}

pub fn exit_status(code: u8) -> ExitStatus {
    ExitStatus::from_raw(code.into())
}

pub fn outlive_interrupts() {
    let _ = on_interrupt(|| ());
}
