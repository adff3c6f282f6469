//! A fork is a copy of a session under a new id: by `/bg` or the Left arrow, by `/branch`, or by `--fork-session`.

use std::path::Path;

use ctxswitch_claude::{process, transcript};
use ctxswitch_rules::chain::Inherited;
use ctxswitch_rules::drive::{Logs, Original, Sought};
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{SessionId, Time};
use ctxswitch_store::{Seats, Store};

pub fn original_of(store: &Store, fork: &SessionId, own: SeatId, place: &Place) -> Option<Original> {
    let has_moved_here = |seat: &Seat| match seat.id == own {
        true => seat.session.id != *fork && seat.session.has_past(),
        false => seat.session.transcript.as_deref().and_then(transcript::continued_in).as_ref() == Some(fork),
    };
    let moved = store.seat_ids().ok()?.into_iter().filter_map(|id| store.seat(id).ok()).find(has_moved_here);
    // It is an id, or the path of a transcript.
    let named = |resumed: &str| Path::new(resumed).file_stem()?.to_str()?.parse().ok();
    let copied = || {
        let of: SessionId = process::options(&place.claude_dir, own.pid).value("--resume").and_then(named)?;
        let chain = store.find_chain(Sought::Session(&of))?;
        // An original that is still open has written no totals, and its copy counts from nothing.
        let totals = chain.sessions.get(&of)?.transcript.as_deref().and_then(transcript::spending::totals);
        let (usd, tokens) = totals.map_or((0.0, 0), |totals| (totals.usd, totals.tokens));
        Some(Original::Copied(of, Inherited { usd, tokens, at: Time::now() }))
    };
    moved.map(|seat| Original::Moved(seat.into())).or_else(copied)
}
