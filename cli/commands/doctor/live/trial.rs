//! Following the run of a trial to its end, and seeing to it that none of its processes outlives that.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use ctxswitch_claude::stream::{Exchange, Row};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::{Pid, SessionId};
use ctxswitch_store::{Seats, Store};
use ctxswitch_sys::{clock, os};

use super::command;
use super::exercise::Exercise;
use super::folder::Folder;
use super::progress::Progress;
use crate::output;

const LOOK_EVERY: Duration = Duration::from_millis(50);
/// How long `now` gets to answer, and a process to end once it has been told to.
const GRACE: Duration = Duration::from_secs(10);
/// How long a run gets to end by itself, after it has refused a reset.
const LAST_WORDS: Duration = Duration::from_secs(2);

pub enum Ending {
    /// The run ended by itself, with this on its standard error.
    Exited(String),
    OutOfTime,
    Interrupted,
    /// ctxswitch would not ask the session for a checkpoint, for this reason.
    ResetRefused(String),
}

/// A row of the stream, and when it came.
type Line = (String, Instant);

/// The `ctxswitch run` process. Dropping it ends that, Claude Code and the supervisor.
struct Running<'a> {
    child: Child,
    store: &'a Store,
}

impl Running<'_> {
    fn is_over_within(&mut self, wait: Duration) -> bool {
        clock::poll(wait, || self.child.try_wait().ok().flatten()).is_some()
    }

    /// Each of our background processes has the state folder on its command line.
    fn is_state_in_use(&self) -> bool {
        let mut words = os::pids().into_iter().filter_map(os::started_with).flat_map(|started| started.arguments);
        words.any(|word| word == self.store.root().to_string_lossy())
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            // It passes the signal on to Claude Code.
            let _ = os::terminate(Pid(self.child.id()));
            self.is_over_within(GRACE);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
        for seat in self.store.seat_ids().unwrap_or_default() {
            if os::is_alive(seat) {
                let _ = os::kill(seat.pid);
            }
            // A supervisor ends with its seat, and its last notice is delivered after that. Each could make the folder again.
            let is_over = || !os::is_alive(seat) && !self.store.is_supervised(seat) && !self.is_state_in_use();
            if clock::poll(GRACE, || is_over().then_some(())).is_none() {
                output::warn(format!("the trial's Claude Code (process {}) or its supervisor has not ended", seat.pid));
            }
        }
    }
}

fn lines_of(stdout: Option<ChildStdout>) -> io::Result<Receiver<Line>> {
    let (sender, receiver) = mpsc::channel();
    let mut lines = BufReader::new(stdout.ok_or(io::ErrorKind::BrokenPipe)?).split(b'\n').map_while(io::Result::ok);
    let forward =
        move || lines.try_for_each(|line| sender.send((String::from_utf8_lossy(&line).into(), Instant::now())));
    std::thread::Builder::new().spawn(forward)?;
    Ok(receiver)
}

fn ask_for_reset(folder: &Folder, session: &SessionId) -> Result<(), String> {
    let asked = os::run(&mut command::now(folder, session), b"", GRACE).map_err(|error| error.to_string())?;
    if asked.status.success() { Ok(()) } else { Err(asked.stderr) }
}

/// When this returns, also with an error, every process of the trial has ended.
pub fn follow(
    mut run: Command,
    folder: &Folder,
    exercise: &Exercise,
    timeout: Duration,
    is_interrupted: &AtomicBool,
) -> Result<(Ending, Progress)> {
    let (began, errors) = (Instant::now(), folder.scratch().join("stderr"));
    run.stdout(Stdio::piped()).stderr(fs_err::File::create(&errors)?.into_file());
    let mut running = Running { child: os::spawn_dependent(&mut run)?, store: &folder.store };
    let lines = lines_of(running.child.stdout.take())?;
    let (mut progress, mut has_asked) = (Progress::default(), false);
    let ending = loop {
        let next = lines.recv_timeout(LOOK_EVERY);
        let (line, at) = match next {
            _ if is_interrupted.load(Ordering::Relaxed) => break Ending::Interrupted,
            Err(RecvTimeoutError::Disconnected) => {
                break Ending::Exited(String::from_utf8_lossy(&fs_err::read(&errors)?).into());
            }
            _ if began.elapsed() >= timeout => break Ending::OutOfTime,
            Err(RecvTimeoutError::Timeout) => continue,
            Ok(line) => line,
        };
        if let Row::Result(result) = Row::parse(&line) {
            progress.result = Some(result);
        }
        let Some(exchange) = Exchange::parse(&line) else { continue };
        progress.note(&exchange, at, folder.store.root());
        if exchange.results.iter().any(|output| output.contains(&exercise.fact)) {
            exercise.remove_ticket()?;
        }
        if !has_asked && exchange.results.iter().any(|output| exercise.is_first_note(output)) {
            has_asked = true;
            match ask_for_reset(folder, &exchange.session) {
                Ok(()) => exercise.finish_trail()?,
                // A run that has ended meanwhile says why in its own result.
                Err(_) if running.is_over_within(LAST_WORDS) => {}
                Err(why) => break Ending::ResetRefused(why),
            }
        }
    };
    Ok((ending, progress))
}
