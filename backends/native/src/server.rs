//! The listening end of a seat's socket: one line comes in for each connection, and one goes back.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::{Pid, Time};
use ctxswitch_store::Store;
use ctxswitch_sys::os::{self, Connection, Listener};

use crate::socket;
use crate::wire::{self, BridgeCall, Order, Reply};

/// Room for a handoff in which every character needs an escape.
const MAX_LINE: u64 = 256 << 10;
const MAX_CONNECTIONS: usize = 16;

/// Answers in threads of its own. `answer` is given each request, the time after which it must not be acted on, and the
/// process that has sent it.
pub fn serve(
    store: &Store,
    seat: SeatId,
    answer: impl Fn(Order, Time, Option<Pid>) -> Reply + Send + Sync + 'static,
) -> io::Result<Arc<Listener>> {
    let listener = Arc::new(socket::listen(store, seat)?);
    let shared = listener.clone();
    thread::Builder::new().spawn(move || accept(&shared, &Arc::new(answer)))?;
    Ok(listener)
}

fn accept(listener: &Listener, answer: &Arc<impl Fn(Order, Time, Option<Pid>) -> Reply + Send + Sync + 'static>) {
    loop {
        let Ok(stream) = listener.accept(CALL_BUDGET) else {
            thread::sleep(Duration::from_millis(100));
            continue;
        };
        let respond = |mut stream: &Connection, reply: &Reply| writeln!(stream, "{}", serde_json::to_string(reply)?);
        if Arc::strong_count(answer) > MAX_CONNECTIONS + 1 {
            let _: io::Result<()> = respond(&stream, &Reply::Refused("the bridge has too many connections".into()));
            continue;
        }
        let answer = answer.clone();
        let _ = thread::Builder::new().spawn(move || {
            let reply = read_call(&stream).map_or_else(Reply::Error, |call| match call.version {
                wire::VERSION => answer(call.request, call.expires, os::peer_of(&stream)),
                _ => Reply::Refused(format!("the running mod speaks wire {}; restart Claude Code", wire::VERSION)),
            });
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
