//! Running another program with a deadline and a bound on its output.

use std::io::{Read, Write};
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use windows_sys::Win32::System::JobObjects::TerminateJobObject;

use super::api::{bytes_ready, wait_for_any};
use super::child::{job_for, without_new_window};
use crate::outcomes::{Finished, MAX_OUTPUT, RunError};

/// Runs `command` in a job of its own. Any failure after the start kills that whole job.
pub fn run(command: &mut Command, input: &[u8], limit: Duration) -> Result<Finished, RunError> {
    command.creation_flags(without_new_window());
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(RunError::Start)?;
    let job = job_for(&child, 0);
    converse(&mut child, input.to_vec(), limit).inspect_err(|_| {
        // SAFETY: the handle is borrowed for the call.
        let _ = job.map(|job| unsafe { TerminateJobObject(job.as_raw_handle(), 1) });
        let _ = child.kill();
    })
}

/// Returns whether there was anything.
fn take_ready(pipe: &mut Option<impl Read + AsRawHandle>, bytes: &mut Vec<u8>) -> bool {
    let ready = pipe.as_ref().and_then(bytes_ready).unwrap_or(0) as u64;
    pipe.as_mut().is_some_and(|pipe| ready > 0 && pipe.take(ready).read_to_end(bytes).is_ok())
}

fn converse(child: &mut Child, input: Vec<u8>, limit: Duration) -> Result<Finished, RunError> {
    let (start, stdin, [mut out, mut err]) = (Instant::now(), child.stdin.take(), [Vec::new(), Vec::new()]);
    std::thread::Builder::new().spawn(move || stdin.map(|mut stdin| stdin.write_all(&input)))?;
    loop {
        // Asked first, so that nothing written before the exit is missed. A child that it left running may hold the
        // pipes open; that is no reason to wait.
        let exited = child.try_wait()?;
        let has_read = take_ready(&mut child.stdout, &mut out) | take_ready(&mut child.stderr, &mut err);
        let texts = || [&out, &err].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
        match exited {
            _ if out.len().max(err.len()) > MAX_OUTPUT => return Err(RunError::Flood),
            Some(status) => {
                let [stdout, stderr] = texts();
                return Ok(Finished { status, stdout, stderr });
            }
            None if start.elapsed() > limit => return Err(RunError::Timeout(limit, texts())),
            None if has_read => {}
            None => _ = wait_for_any(&[child], Some(Duration::from_millis(2))),
        }
    }
}
