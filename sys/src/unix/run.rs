//! Running another program with a deadline and a bound on its output.

use std::any::Any;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use process_wrap::std::{CommandWrap, ProcessGroup};
use rustix::event::{PollFd, PollFlags, Timespec};
use wait_timeout::ChildExt;

use crate::outcomes::{Finished, MAX_OUTPUT, RunError};

/// Runs `command` in a process group of its own, and uses it up. Any failure after the start kills that whole group.
pub fn run(command: &mut Command, input: &[u8], limit: Duration) -> Result<Finished, RunError> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut command = CommandWrap::from(std::mem::replace(command, Command::new("")));
    let mut group = command.wrap(ProcessGroup::leader()).spawn().map_err(RunError::Start)?;
    // Only the standard library's own child can be waited for with a deadline.
    let leader = (group.inner_mut() as &mut dyn Any).downcast_mut().ok_or(io::Error::from(ErrorKind::Unsupported))?;
    let result = converse(leader, input, limit);
    if result.is_err() {
        let _ = group.start_kill();
        // The leader may have moved to another group.
        let _ = group.inner_mut().kill();
    }
    result
}

fn nonblocking(pipe: Option<impl Into<OwnedFd>>) -> io::Result<Option<File>> {
    let pipe = pipe.map(|pipe| File::from(pipe.into()));
    pipe.iter().try_for_each(|pipe| rustix::io::ioctl_fionbio(pipe, true))?;
    Ok(pipe)
}

fn converse(child: &mut Child, mut input: &[u8], limit: Duration) -> Result<Finished, RunError> {
    let start = Instant::now();
    let mut stdin = nonblocking(child.stdin.take())?;
    let mut outputs =
        [(nonblocking(child.stdout.take())?, Vec::new()), (nonblocking(child.stderr.take())?, Vec::new())];
    let texts = |outputs: &[(Option<File>, Vec<u8>); 2]| {
        outputs.each_ref().map(|(_, bytes)| String::from_utf8_lossy(bytes).into_owned())
    };
    let status = loop {
        // Asked before the pipes are drained, so that nothing written before the exit is missed. A child that it
        // left running may hold them open; that is no reason to wait.
        let exited = child.try_wait()?;
        if let Some(pipe) = &mut stdin {
            match pipe.write(input) {
                Ok(written) => input = &input[written..],
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(_) => input = &[],
            }
            stdin.take_if(|_| input.is_empty());
        }
        for (slot, bytes) in &mut outputs {
            let Some(pipe) = slot else { continue };
            match pipe.take((MAX_OUTPUT + 1 - bytes.len()) as u64).read_to_end(bytes) {
                _ if bytes.len() > MAX_OUTPUT => return Err(RunError::Flood),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                _ => *slot = None,
            }
        }
        if let Some(status) = exited {
            break status;
        }
        let left = limit.checked_sub(start.elapsed()).ok_or_else(|| RunError::Timeout(limit, texts(&outputs)))?;
        let readers = outputs.iter().filter_map(|(pipe, _)| Some(PollFd::new(pipe.as_ref()?, PollFlags::IN)));
        let mut open: Vec<_> = readers.chain(stdin.iter().map(|pipe| PollFd::new(pipe, PollFlags::OUT))).collect();
        if open.is_empty() {
            break child.wait_timeout(left)?.ok_or_else(|| RunError::Timeout(limit, texts(&outputs)))?;
        }
        let _ = rustix::event::poll(&mut open, Some(&Timespec { tv_sec: 0, tv_nsec: 20_000_000 }));
    };
    let [stdout, stderr] = texts(&outputs);
    Ok(Finished { status, stdout, stderr })
}
