//! The mod's child process. A mod cannot listen on a socket, so this relays one line for each connection to it over
//! standard output, and its reply back. Every thread blocks, so it uses no processor time while idle.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use ctxswitch_core::place::SeatId;
use ctxswitch_core::reset::CALL_BUDGET;
use ctxswitch_store::Store;
use ctxswitch_sys::os::{Connection, Listener};

use crate::socket;
use crate::wire::{self, BridgeCall, FromMod, Reply, ToMod};

const MAX_LINE: u64 = 64 << 10;
const MAX_CONNECTIONS: usize = 16;

#[derive(Default)]
struct Relay {
    next_id: AtomicU64,
    waiting: Mutex<HashMap<u64, mpsc::Sender<Reply>>>,
}

/// Acts on this `/handoff` if it waits in the queue, and says whether that is all it needs. An error is
/// shown in the session.
pub type QueuedHandoff = dyn Fn(&str) -> Result<bool, String> + Send + Sync;

fn tell_mod(message: &ToMod) -> io::Result<()> {
    writeln!(io::stdout().lock(), "{}", serde_json::to_string(message)?)
}

/// Serves until the mod closes standard input. `mod_version` is the wire that the mod speaks.
pub fn serve(store: &Store, seat: SeatId, mod_version: u32, handoff: Arc<QueuedHandoff>) -> io::Result<()> {
    if mod_version != wire::VERSION {
        return tell_mod(&ToMod::Say("ctxswitch: this mod is out of date. Run `ctxswitch install` again.".into()));
    }
    let (listener, relay) = (Arc::new(socket::listen(store, seat)?), Arc::new(Relay::default()));
    let shared = (listener.clone(), relay.clone());
    thread::Builder::new().spawn(move || accept(&shared.0, &shared.1))?;
    for line in io::stdin().lock().split(b'\n').map_while(Result::ok) {
        match serde_json::from_slice(&line) {
            Ok(FromMod::Reply { id, reply }) => drop(relay.take(id).map(|client| client.send(reply))),
            // It calls this bridge back, so it cannot run on the thread that reads the replies.
            Ok(FromMod::LeftBox(text)) => {
                let handoff = handoff.clone();
                thread::Builder::new().spawn(move || match handoff(&text) {
                    Ok(true) => tell_mod(&ToMod::HandoffTaken),
                    Ok(false) => Ok(()),
                    Err(why) => tell_mod(&ToMod::Say(why)),
                })?;
            }
            Err(_) => {}
        }
    }
    listener.unlink();
    Ok(())
}

fn accept(listener: &Listener, relay: &Arc<Relay>) {
    loop {
        let Ok(stream) = listener.accept(CALL_BUDGET) else {
            thread::sleep(Duration::from_millis(100));
            continue;
        };
        let respond = |mut stream: &Connection, reply: &Reply| writeln!(stream, "{}", serde_json::to_string(reply)?);
        if Arc::strong_count(relay) > MAX_CONNECTIONS + 2 {
            let _: io::Result<()> = respond(&stream, &Reply::Refused("the bridge has too many connections".into()));
            continue;
        }
        let relay = relay.clone();
        let _ = thread::Builder::new().spawn(move || {
            let reply = read_call(&stream).map_or_else(Reply::Error, |call| relay.forward(call));
            respond(&stream, &reply)
        });
    }
}

fn read_call(stream: &Connection) -> Result<BridgeCall, String> {
    let (mut reader, mut line) = (BufReader::new(stream), Vec::new());
    reader
        .by_ref()
        .take(MAX_LINE)
        .read_until(b'\n', &mut line)
        .map_err(|error| format!("no whole line came: {error}"))?;
    if line.len() as u64 == MAX_LINE {
        // Closing with input unread would reset the connection, and the client would never see the error.
        let _ = reader.take(MAX_LINE * 1024).skip_until(b'\n');
        return Err(format!("a line may have {MAX_LINE} bytes at most"));
    }
    serde_json::from_slice(&line).map_err(|error| format!("that is no request: {error}"))
}

impl Relay {
    fn take(&self, id: u64) -> Option<mpsc::Sender<Reply>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).remove(&id)
    }

    fn forward(&self, BridgeCall { version, expires, request }: BridgeCall) -> Reply {
        if version != wire::VERSION {
            return Reply::Refused(format!("the running mod speaks wire {}; restart Claude Code", wire::VERSION));
        }
        let (id, (client, reply)) = (self.next_id.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).insert(id, client);
        let asked = tell_mod(&ToMod::Ask { id, expires, request }).ok();
        let reply = asked.and_then(|()| reply.recv_timeout(CALL_BUDGET).ok());
        self.take(id);
        reply.unwrap_or_else(|| Reply::Error("the mod did not answer".into()))
    }
}
