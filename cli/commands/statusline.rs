//! `statusline`. Whatever goes wrong with our part, the user's own command still runs.

use std::io::Write;

use ctxswitch_claude::process;
use ctxswitch_claude::settings::{self, Invocation};
use ctxswitch_claude::statusline::StatusInput;
use ctxswitch_native::Native;
use ctxswitch_rules::chain::{Chain, State};
use ctxswitch_rules::drive::Wait;
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{Time, text};
use ctxswitch_store::{Logs, Store};
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::summary::{self, Cost};
use ctxswitch_sys::os;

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

/// Claude Code does not draw it again when a reset ends, so it says that one is under way only if that is held back. A
/// clear or a turn ends every hold, and draws it again.
fn own_line(store: &Store, seat: &Seat) -> String {
    let (context, session) = (Context::for_place(store, &seat.place), &seat.session);
    let mut chain = store.chain(&session.chain).unwrap_or_else(|_| Chain::new(session.chain.clone()).into());
    store.add_news(&mut chain, seat);
    let live = summary::live(&context, seat);
    let standing = chain.standing(Some(&live), None, || None);
    let state = match standing.state {
        _ if live.hold().is_some() => live.hold().map(|hold| format!("reset waits: {}", text::one_line(&hold))),
        _ if live.goes_on_in.is_some() => {
            let wait = if seat.watcher.awaited_quota().is_some() { Wait::Quota } else { Wait::Retry };
            // The mod shows it by itself.
            live.goes_on_in
                .filter(|_| !Native::new(store, seat.id).seems_loaded())
                .map(|left| summary::about_wait(wait(Time::now() + left), false))
        }
        Some(State::Asked) => Some("checkpoint asked for".into()),
        Some(State::Paused) => Some("paused".into()),
        Some(State::Idle | State::Working) if standing.attention.is_some() => Some("see ctxswitch status".into()),
        _ => None,
    };
    let gauge = gauge(session.reading.map(|reading| reading.tokens), seat.limit(context.config.limit.at));
    let resets = (session.resets() > 0).then(|| format!("reset {}×", session.resets()));
    Vec::from_iter([Some(format!("ctx {gauge}")), resets, Cost::of(&chain).brief(), state].into_iter().flatten())
        .join(" · ")
}

/// Such as `███░░░░░ 96k/250k`.
fn gauge(tokens: Option<Tokens>, limit: Tokens) -> String {
    const BAR: u64 = 8;
    let filled = tokens.map_or(0, |tokens| (tokens.0.saturating_mul(BAR) / limit.0.max(1)).min(BAR));
    let bar = "█".repeat(filled as usize) + &"░".repeat((BAR - filled) as usize);
    format!("{bar} {}/{}", tokens.map_or("?".into(), Tokens::brief), limit.brief())
}

fn record(store: &Store, input: &[u8]) -> Option<Seat> {
    let input: StatusInput = serde_json::from_slice(input).ok()?;
    ctxswitch_supervisor::record_status(store, process::named_seat()?, &input).ok()?
}
