//! `statusline`. Whatever goes wrong with our part, the user's own command still runs.

use std::io::Write;

use ctxswitch_claude::process;
use ctxswitch_claude::settings::{self, Invocation};
use ctxswitch_claude::statusline::StatusInput;
use ctxswitch_core::seat::Seat;
use ctxswitch_store::Store;
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::health::State;
use ctxswitch_sys::os;

use super::status::session::LiveSession;
use super::status::table::gauge;
use crate::output::Exit;

pub fn run(arguments: Vec<String>) -> Exit {
    let (invocation, _) = Invocation::parse(arguments);
    let input = os::read_input().unwrap_or_default();
    let store = Store::locate(invocation.state_dir);
    let seat = record(&store, &input);
    seat.iter().for_each(|seat| ctxswitch_backends::label(seat, || own_line(&store, seat)));
    match invocation.wrap.or_else(|| settings::inherited_status_command(&invocation.inherit)) {
        Some(command) => os::become_command(&command, &input).map_or(Exit::Failure, Exit::Theirs),
        None => {
            let _ = writeln!(std::io::stdout(), "{}", seat.map_or("ctxswitch".into(), |seat| own_line(&store, &seat)));
            Exit::Success
        }
    }
}

fn own_line(store: &Store, seat: &Seat) -> String {
    let session = LiveSession::new(&Context::for_place(store, &seat.place), seat);
    let state = match session.state {
        State::Asked => " · checkpoint asked for".into(),
        State::Resetting | State::Paused => format!(" · {}", session.state),
        State::Idle | State::Working if session.attention.is_some() => " · see ctxswitch status".into(),
        _ => String::new(),
    };
    let resets = if session.resets > 0 { format!(" · reset {}×", session.resets) } else { String::new() };
    format!("ctx {}{resets}{state}", gauge(session.tokens, session.limit))
}

fn record(store: &Store, input: &[u8]) -> Option<Seat> {
    let input: StatusInput = serde_json::from_slice(input).ok()?;
    ctxswitch_supervisor::record_status(store, process::named_seat()?, &input).ok()?
}
