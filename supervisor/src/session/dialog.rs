//! Answering a dialog from outside. The hook that a dialog fires waits while the dialog stays on the screen, and
//! whichever answers first wins. That hook alone has the call, which it shows and takes its answer for over a private
//! socket. Where no hook can wait, the mod holds the call.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ctxswitch_claude::dialog::AskedCall;
use ctxswitch_claude::event::Payload;
use ctxswitch_claude::process;
use ctxswitch_claude::reply::DialogAnswer;
use ctxswitch_native::Native;
use ctxswitch_rules::Activity;
use ctxswitch_rules::answer::{Answer, DialogKind, OpenDialog};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::seat::{Asker, Dialog, DialogId, Seat, TaskId};
use ctxswitch_store::{Seats, Store};
use ctxswitch_sys::os::{self, Listener};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::sessions;
use crate::context::Context;
use crate::hook::Caller;

/// No signal says that the user has chosen Yes on the screen.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Claude Code's registry says `waiting` a moment after the hook.
const SHOW_WAIT: Duration = Duration::from_secs(5);
/// `status` does not wait longer for a hook to show its call.
const SHOW_BUDGET: Duration = Duration::from_secs(2);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Wish {
    Show,
    Answer(Answer),
}

fn socket(store: &Store, id: &DialogId) -> PathBuf {
    store.socket_dir().join(format!("{id}.dialog"))
}

fn ask_hook<T: DeserializeOwned>(store: &Store, id: &DialogId, wish: &Wish, budget: Duration) -> Option<T> {
    let (path, line) = (socket(store, id), serde_json::to_string(wish).ok()?);
    os::check_private(&path).ok()?;
    serde_json::from_slice(&os::exchange(&path, &line, budget).ok()?).ok()
}

pub(crate) fn open(store: &Store, seat: &Seat) -> Option<OpenDialog> {
    process::registered(&seat.place.claude_dir, seat.id.pid).filter(|entry| entry.status == Activity::Waiting)?;
    let by_mod = |agent: Option<TaskId>| {
        let call = Native::new(store, seat.id).waiting_call(agent)?;
        let id = DialogId(Sha256::of(format!("{} {:?} {}", seat.id, call.id, call.input)).short()[..8].into());
        // It could not pass an answer on.
        let asked = AskedCall::new(&call.tool, &call.input).filter(|it| it.kind() == DialogKind::Permission)?;
        Some(OpenDialog { held_by_mod: Some(call.id), ..asked.shown_as(id) })
    };
    let of = |dialog: &Dialog| {
        let found = match &dialog.asker {
            Asker::Agent => ask_hook(store, &dialog.id, &Wish::Show, SHOW_BUDGET),
            Asker::Worker(id) => by_mod(Some(id.clone())),
            Asker::Unknown => None,
        };
        Some(OpenDialog { recorded: Some(dialog.id.clone()), ..found? })
    };
    let any = || Some(OpenDialog { recorded: seat.dialogs.shown().map(|it| it.id.clone()), ..by_mod(None)? });
    seat.dialogs.iter().find_map(of).or_else(any)
}

/// Returns whether the dialog was there to take it.
pub(crate) fn answer(store: &Store, seat: &Seat, dialog: &OpenDialog, answer: &Answer) -> bool {
    match (dialog.held_by_mod.clone(), answer) {
        (None, _) => ask_hook(store, &dialog.id, &Wish::Answer(answer.clone()), CALL_BUDGET).unwrap_or(false),
        (Some(call), Answer::Allow) => Native::new(store, seat.id).settle(call, None),
        (Some(call), Answer::Deny(text)) => Native::new(store, seat.id).settle(call, Some(text.clone())),
        (Some(_), Answer::Words(_)) => false,
    }
}

/// How a hook tells that its dialog is still on the screen.
struct Lookout<'a> {
    store: &'a Store,
    caller: &'a Caller,
    id: &'a DialogId,
    began: Instant,
    /// The registry's stamp when it first said `waiting`.
    shown_at: Option<Option<f64>>,
}

impl Lookout<'_> {
    fn is_open(&mut self) -> bool {
        let Some(seat) = self.store.seat(self.caller.seat).ok().filter(|seat| os::is_alive(seat.id)) else {
            return false;
        };
        let entry = process::registered(&seat.place.claude_dir, seat.id.pid);
        let Some(entry) = entry.filter(|entry| entry.status == Activity::Waiting) else { return false };
        let has_moved = *self.shown_at.get_or_insert(entry.status_updated_at) != entry.status_updated_at;
        // What waits now is then a later dialog.
        let is_latest = seat.dialogs.iter().next_back().is_some_and(|dialog| dialog.id == *self.id);
        seat.dialogs.get(self.id).is_some() && (is_latest || !has_moved)
    }

    fn may_yet_show(&self) -> bool {
        self.shown_at.is_none() && self.began.elapsed() < SHOW_WAIT
    }
}

/// For the hook of the dialog `id`. It returns once that has an answer from us, or has closed.
pub fn await_answer(context: &Context, caller: &Caller, payload: &Payload<'_>, id: &DialogId) -> Option<DialogAnswer> {
    let (store, has_screen) = (&context.store, caller.place.interactive && !caller.place.is_headless_run());
    // A hook that waits would hide a subagent's dialog. Without the registry, it could not tell when to end.
    (has_screen && !payload.is_from_subagent())
        .then(|| process::registered(&caller.place.claude_dir, caller.seat.pid))??;
    let call = AskedCall::of(&payload.tool())?;
    let mut lookout = Lookout { store, caller, id, began: Instant::now(), shown_at: None };
    let listener = Arc::new(Listener::bind(&socket(store, id)).ok()?);
    let (sender, clients) = mpsc::channel();
    // No or Esc on the screen ends the hook with a signal.
    let (on_signal, accepting) = (sender.clone(), listener.clone());
    let _ = os::on_interrupt(move || drop(on_signal.send(Err(io::ErrorKind::Interrupted.into()))));
    std::thread::Builder::new().spawn(move || while sender.send(accepting.accept(CALL_BUDGET)).is_ok() {}).ok()?;
    let answer = loop {
        let client = match clients.recv_timeout(if lookout.shown_at.is_some() { LOOK_EVERY } else { LOOK_EVERY / 20 }) {
            Err(_) if lookout.is_open() || lookout.may_yet_show() => continue,
            Err(_) | Ok(Err(_)) => break None,
            Ok(Ok(client)) => client,
        };
        let mut line = String::new();
        let _ = BufReader::new(&client).read_line(&mut line);
        let is_users = || !sessions::is_agents_client(store, caller.seat, os::peer_of(&client));
        let _ = match serde_json::from_str(&line).ok().filter(|_| lookout.is_open()) {
            Some(Wish::Show) => writeln!(&client, "{}", serde_json::to_string(&call.shown_as(id.clone())).ok()?),
            Some(Wish::Answer(answer)) if is_users() => {
                let _ = writeln!(&client, "true");
                break Some(answer);
            }
            _ => writeln!(&client, "false"),
        };
    };
    listener.unlink();
    answer.map(|answer| call.decision(answer))
}
