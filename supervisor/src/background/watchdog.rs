//! A small process beside each supervisor. An idle session fires no hook that could notice a death, so each of the
//! two starts the other again. They are joined by a pipe, which the system closes when either dies.

use std::io::{self, PipeWriter, Read, Write};
use std::time::{Duration, Instant};

use ctxswitch_rules::Uptime;
use ctxswitch_rules::place::SeatId;
use ctxswitch_store::Store;
use ctxswitch_sys::{alarm, boot, os};

use crate::context;

/// The pause before a supervisor is started again doubles from this, while they keep dying young.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
/// After that it is left to hooks, the bridge and commands. Each of those starts a pair, so pairs must not try for ever.
const MAX_DEATHS: u8 = 9;
const YOUNG: Duration = Duration::from_secs(5);

/// The supervisor's end.
pub(super) struct Watchdog<'a> {
    store: &'a Store,
    seat: SeatId,
    deaths: u8,
    pipe: Option<PipeWriter>,
    not_before: Uptime,
}

impl<'a> Watchdog<'a> {
    pub fn new(store: &'a Store, seat: SeatId, deaths: u8) -> Self {
        Self { store, seat, deaths, pipe: None, not_before: Uptime::default() }
    }

    /// Starts one if there is none. Returns when to call this again, if that had to wait or has failed.
    pub fn keep_alive(&mut self) -> Option<Uptime> {
        self.pipe.take_if(|pipe| !alarm::has_reader(pipe));
        if self.pipe.is_none() && boot::uptime() >= self.not_before {
            self.not_before = boot::uptime() + YOUNG;
            self.pipe = self.start().ok();
        }
        self.pipe.is_none().then_some(self.not_before)
    }

    fn start(&self) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        let mut command = context::background(self.store, "watchdog", &self.seat.to_string());
        os::detach(command.args(["--deaths", &self.deaths.to_string()]).stdin(reader)).map(|()| writer)
    }

    pub fn pipe(&self) -> Option<&PipeWriter> {
        self.pipe.as_ref()
    }

    /// Tells it that what follows is no death.
    pub fn dismiss(&mut self) {
        let _ = self.pipe.take().map(|mut pipe| pipe.write_all(b"\n"));
    }
}

/// The watchdog's own life: it waits on its standard input, and becomes the supervisor if that has died.
pub fn stand_by(store: &Store, seat: SeatId, deaths: u8) -> io::Result<()> {
    let born = Instant::now();
    if io::stdin().read_to_end(&mut Vec::new())? > 0 {
        return Ok(());
    }
    let deaths = if born.elapsed() < YOUNG { deaths.saturating_add(1) } else { 0 };
    tracing::warn!(%seat, deaths, "the supervisor has died");
    if deaths > MAX_DEATHS {
        return Ok(());
    }
    std::thread::sleep(FIRST_PAUSE * (1 << deaths));
    let mut line = context::command_line(store, "supervise", &seat.to_string());
    line.extend(["--deaths".into(), deaths.to_string()]);
    Err(os::become_process(std::process::Command::new(context::binary()).args(&line[1..])))
}
