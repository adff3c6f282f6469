//! Answering a dialog from outside. The hook that a dialog fires may wait while the dialog stays on the screen, and
//! whichever answers first wins. It gets its answer over a private socket.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use ctxswitch_claude::event::Payload;
use ctxswitch_claude::reply::DialogAnswer;
use ctxswitch_native::Native;
use ctxswitch_rules::Activity;
use ctxswitch_rules::drive::{Answer, World};
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::seat::{Asker, Dialog, DialogId, Seat};
use ctxswitch_store::{Seats, Store};
use ctxswitch_sys::os::{self, Listener};

use crate::context::Context;
use crate::hook::Caller;

/// No signal says that the user has chosen Yes on the screen.
const LOOK_EVERY: Duration = Duration::from_secs(2);

fn socket(store: &Store, id: &DialogId) -> PathBuf {
    store.socket_dir().join(format!("{id}.dialog"))
}

/// Returns whether the dialog was there to take it.
pub(crate) fn answer(store: &Store, seat: &Seat, dialog: &Dialog, answer: &Answer) -> bool {
    let (path, line) = (socket(store, &dialog.id), serde_json::to_string(answer).unwrap_or_default());
    if let Some(reply) = os::check_private(&path).ok().and_then(|()| os::exchange(&path, &line, CALL_BUDGET).ok()) {
        return serde_json::from_slice(&reply).unwrap_or(false);
    }
    let (agent, Answer::Deny(text)) =
        (if let Asker::Worker(id) = &dialog.asker { Some(id.clone()) } else { None }, answer);
    Native::new(store, seat.id).deny(agent, text)
}

/// For the hook of the dialog `id`. It returns once that has an answer from us, or has closed.
pub fn await_answer(context: &Context, caller: &Caller, payload: &Payload<'_>, id: &DialogId) -> Option<DialogAnswer> {
    // A hook that waits would hide a subagent's dialog.
    (caller.place.interactive && !payload.is_from_subagent() && context.config.deny_after.is_some()).then_some(())?;
    let is_open = || {
        let seat =
            context.store.seat(caller.seat).ok().filter(|seat| seat.dialogs.get(id).is_some() && os::is_alive(seat.id));
        seat.and_then(|seat| context.registered(&seat)).is_some_and(|entry| entry.activity == Activity::Waiting)
    };
    let listener = Arc::new(Listener::bind(&socket(&context.store, id)).ok()?);
    let (sender, clients) = mpsc::channel();
    // No or Esc on the screen ends the hook with a signal.
    let (on_signal, accepting) = (sender.clone(), listener.clone());
    let _ = os::on_interrupt(move || drop(on_signal.send(Err(io::ErrorKind::Interrupted.into()))));
    std::thread::Builder::new().spawn(move || while sender.send(accepting.accept(CALL_BUDGET)).is_ok() {}).ok()?;
    let answer = loop {
        match clients.recv_timeout(LOOK_EVERY) {
            Err(_) if is_open() => {}
            Err(_) | Ok(Err(_)) => break None,
            Ok(Ok(client)) => {
                let mut line = String::new();
                let _ = BufReader::new(&client).read_line(&mut line);
                let answer = serde_json::from_str::<Answer>(&line).ok().filter(|_| is_open());
                let _ = writeln!(&client, "{}", answer.is_some());
                if answer.is_some() {
                    break answer;
                }
            }
        }
    };
    listener.unlink();
    answer.map(|Answer::Deny(message)| DialogAnswer::Deny { message: Some(message), interrupt: None })
}
