//! Keeping the real bridge open, and passing its requests on.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{Child, ChildStdin};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::thread::{self, Scope};
use std::time::Duration;

use ctxswitch_core::Time;
use ctxswitch_sys::clock;

use super::wire::{self, FromMod, Reply, ToMod};
use super::{answer, obey};
use crate::host::{Host, TICK};
use crate::sent::Sent;

const REOPEN_DELAY: Duration = Duration::from_millis(100);

/// Plays the mod until the session's process ends.
pub fn run_mod(host: &Host) {
    thread::scope(|scope| {
        // A bridge that exits with 0 is not opened again by the same load.
        let mut declined = None;
        while host.is_alive() {
            match present_load(host).filter(|load| Some(load) != declined.as_ref()) {
                None => thread::sleep(TICK),
                Some(load) => match serve(host, &load, scope) {
                    Ok(Ending::Declined) => declined = Some(load),
                    Ok(Ending::Unloaded) => {}
                    Ok(Ending::Failed) | Err(_) => thread::sleep(REOPEN_DELAY),
                },
            }
        }
    });
}

/// `None` while the mod is away for a reload.
fn present_load(host: &Host) -> Option<String> {
    let load = host.update(|state| (state.doing.mod_memory.load.clone(), state.doing.mod_memory.loaded_at));
    load.ok().filter(|(_, loaded_at)| *loaded_at <= Time::now()).map(|(load, _)| load)
}

enum Ending {
    Declined,
    Failed,
    /// The mod was reloaded, or the session's process has ended.
    Unloaded,
}

/// Serves one bridge until it or this load of the mod ends.
fn serve<'scope>(host: &'scope Host, load: &str, scope: &'scope Scope<'scope, '_>) -> io::Result<Ending> {
    let mut bridge = Bridge::open(host)?;
    while host.is_alive() {
        if host.update(|state| state.doing.mod_memory.load != load)? {
            bridge.process.kill()?;
            break;
        }
        match bridge.messages.recv_timeout(TICK) {
            Ok(ToMod::Say(text)) => host.update(|state| state.sent.push(Sent::Notice(text)))?,
            Ok(ToMod::Ask(ask)) => {
                let (input, load) = (bridge.input.clone(), load.to_owned());
                scope.spawn(move || {
                    let reply = |reply| input.send(&FromMod::Reply { id: ask.id, reply });
                    if let Err(error) = answer::answer(host, &load, &ask, &reply) {
                        reply(Reply::Error(error.to_string()));
                    }
                });
            }
            Err(_) => match bridge.process.try_wait()? {
                Some(status) => return Ok(if status.success() { Ending::Declined } else { Ending::Failed }),
                None => thread::yield_now(),
            },
        }
    }
    Ok(Ending::Unloaded)
}

struct Bridge {
    process: Child,
    input: BridgeInput,
    messages: Receiver<ToMod>,
}

/// The bridge's standard input, until it is closed.
#[derive(Clone)]
struct BridgeInput(Arc<Mutex<Option<ChildStdin>>>);

impl BridgeInput {
    fn send(&self, message: &FromMod) {
        if let (Ok(mut pipe), Ok(line)) = (self.0.lock(), serde_json::to_string(message)) {
            let _ = pipe.as_mut().map(|pipe| pipe.write_all(format!("{line}\n").as_bytes()));
        }
    }
}

impl Bridge {
    fn open(host: &Host) -> io::Result<Self> {
        let mut process = obey::as_child(host, "mod-bridge")?.arg(wire::VERSION).spawn()?;
        let (input, output) = (BridgeInput(Arc::new(Mutex::new(process.stdin.take()))), process.stdout.take());
        let (sender, messages) = mpsc::channel();
        let bridge = Self { process, input, messages };
        let lines = BufReader::new(output.ok_or(io::ErrorKind::BrokenPipe)?).lines().map_while(Result::ok);
        let mut heard = lines.filter_map(|line| serde_json::from_str(&line).ok());
        thread::Builder::new().spawn(move || heard.try_for_each(|message| sender.send(message).ok()))?;
        Ok(bridge)
    }
}

impl Drop for Bridge {
    /// The end of its input tells the bridge to remove its socket and exit.
    fn drop(&mut self) {
        let _ = self.input.0.lock().map(|mut pipe| pipe.take());
        clock::poll(Duration::from_secs(5), || self.process.try_wait().transpose());
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
