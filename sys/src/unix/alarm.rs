//! Sleeping without using the processor, until another process rings, a process ends, or a time comes.

use std::io::{self, PipeWriter, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use ctxswitch_rules::place::SeatId;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};

use crate::processes::is_alive;

/// A process ignores this signal unless it has asked for it, so a ring that goes astray does no harm.
const RING: Signal = Signal::URG;
/// Where the system cannot report the end of a process, it is looked for this often.
const LOOK_EVERY: Duration = Duration::from_secs(5);

/// Linux reports it unasked. macOS does not watch a descriptor of which nothing is asked.
const HANG_UP: PollFlags = PollFlags::HUP;

pub struct Alarm {
    rings: UnixStream,
    /// Becomes readable when the watched process ends.
    exit: Option<OwnedFd>,
}

fn system_pid(process: SeatId) -> Option<Pid> {
    Pid::from_raw(process.pid.0.try_into().ok()?).filter(|_| is_alive(process))
}

/// Wakes a process that waits on its [`Alarm`]. Returns false if there is no such process.
pub fn ring(process: SeatId) -> bool {
    system_pid(process).is_some_and(|pid| rustix::process::kill_process(pid, RING).is_ok())
}

/// Whether any process still has the other end of this pipe.
pub fn has_reader(pipe: &PipeWriter) -> bool {
    rustix::event::poll(&mut [PollFd::new(pipe, HANG_UP)], Some(&Timespec::default())) != Ok(1)
}

impl Alarm {
    /// From now on no ring is lost. The alarm also goes off once `watched` has ended.
    pub fn new(watched: SeatId) -> io::Result<Self> {
        let (rings, bell) = UnixStream::pair()?;
        rings.set_nonblocking(true)?;
        signal_hook::low_level::pipe::register(RING.as_raw(), bell)?;
        Ok(Self { rings, exit: system_pid(watched).and_then(exit_of) })
    }

    /// Also returns when `pipe` loses its reader, and can return for no reason.
    pub fn wait(&mut self, limit: Option<Duration>, pipe: Option<&PipeWriter>) {
        let limit = limit.into_iter().chain(self.exit.is_none().then_some(LOOK_EVERY)).min();
        let timer = limit.and_then(timer_through_sleep);
        let mut watched = vec![PollFd::new(&self.rings, PollFlags::IN)];
        watched.extend(self.exit.iter().map(|exit| PollFd::new(exit, PollFlags::IN)));
        watched.extend(pipe.map(|pipe| PollFd::new(pipe, HANG_UP)));
        watched.extend(timer.iter().map(|timer| PollFd::new(timer, PollFlags::IN)));
        let _ = rustix::event::poll(&mut watched, limit.and_then(|limit| limit.try_into().ok()).as_ref());
        // An exit stays readable for good, and is reported once.
        let has_exited = self.exit.is_some() && !watched[1].revents().is_empty();
        self.exit.take_if(|_| has_exited);
        let _ = self.rings.read_to_end(&mut Vec::new());
    }
}

#[cfg(target_os = "linux")]
fn exit_of(pid: Pid) -> Option<OwnedFd> {
    rustix::process::pidfd_open(pid, rustix::process::PidfdFlags::empty()).ok()
}

#[cfg(not(target_os = "linux"))]
fn exit_of(_: Pid) -> Option<OwnedFd> {
    None
}

/// Becomes readable after this long. Unlike the timeout of `poll`, it counts the time for which the machine sleeps.
#[cfg(target_os = "linux")]
fn timer_through_sleep(after: Duration) -> Option<OwnedFd> {
    use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, timerfd_create, timerfd_settime};
    let timer = timerfd_create(TimerfdClockId::Boottime, TimerfdFlags::CLOEXEC).ok()?;
    let once = Itimerspec { it_interval: Timespec::default(), it_value: after.try_into().ok()? };
    timerfd_settime(&timer, TimerfdTimerFlags::empty(), &once).ok().map(|_| timer)
}

/// No wait here is longer than [`LOOK_EVERY`].
#[cfg(not(target_os = "linux"))]
fn timer_through_sleep(_: Duration) -> Option<OwnedFd> {
    None
}
