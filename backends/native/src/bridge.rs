//! The mod's child process. A mod cannot listen on a socket, so this relays one line for each connection to it over
//! standard output, and its reply back. Every thread blocks, so it uses no processor time while idle.

use std::collections::HashMap;
use std::io::{self, BufRead, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;

use ctxswitch_rules::place::{Mode, SeatId};
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::{Pid, Time};
use ctxswitch_store::Store;

use crate::server;
use crate::wire::{self, FromMod, Order, Reply, ToMod};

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

/// Serves until the mod closes standard input. `mod_version` is the wire that the mod speaks. What `on_escape` returns
/// is shown in the session. `is_agents` says whether a client is an agent's process.
pub fn serve(
    store: &Store,
    seat: SeatId,
    mod_version: u32,
    handoff: Arc<QueuedHandoff>,
    modes: mpsc::Sender<Mode>,
    on_escape: impl Fn() -> Vec<String> + Clone + Send + 'static,
    is_agents: impl Fn(Option<Pid>) -> bool + Send + Sync + 'static,
) -> io::Result<()> {
    if mod_version != wire::VERSION {
        return tell_mod(&ToMod::Say("ctxswitch: this mod is out of date. Run `ctxswitch install` again.".into()));
    }
    let relay = Arc::new(Relay::default());
    let shared = relay.clone();
    let listener =
        server::serve(store, seat, move |request, expires, client| match request.is_users() && is_agents(client) {
            true => Reply::Refused("an agent cannot speak for the user".into()),
            false => shared.forward(request, expires),
        })?;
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
            Ok(FromMod::Mode(mode)) => drop(modes.send(mode)),
            Ok(FromMod::Escaped) => {
                let on_escape = on_escape.clone();
                thread::Builder::new()
                    .spawn(move || on_escape().into_iter().try_for_each(|said| tell_mod(&ToMod::Say(said))))?;
            }
            Err(_) => {}
        }
    }
    listener.unlink();
    Ok(())
}

impl Relay {
    fn take(&self, id: u64) -> Option<mpsc::Sender<Reply>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).remove(&id)
    }

    fn forward(&self, request: Order, expires: Time) -> Reply {
        let (id, (client, reply)) = (self.next_id.fetch_add(1, Ordering::Relaxed), mpsc::channel());
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner).insert(id, client);
        let asked = tell_mod(&ToMod::Ask { id, expires, request }).ok();
        let reply = asked.and_then(|()| reply.recv_timeout(CALL_BUDGET).ok());
        self.take(id);
        reply.unwrap_or_else(|| Reply::Error("the mod did not answer".into()))
    }
}
