//! A fork is a copy of a session under a new id: by `/bg` or the Left arrow, by `/branch`, or by `--fork-session`.

use std::path::Path;

use ctxswitch_claude::{process, transcript};
use ctxswitch_rules::SessionId;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::seat::Seat;
use ctxswitch_store::Store;
use ctxswitch_tasks::Board;

use crate::wake::wake_supervisor;

/// Gives `fork` the past of its original, which no payload names. Returns the original's record if the fork takes
/// its work over. Call it without the lock of any seat.
pub(crate) fn link(store: &Store, own: SeatId, place: &Place, fork: &SessionId) -> Result<Option<Seat>> {
    let has_moved_here = |seat: &Seat| match seat.id == own {
        true => seat.session.id != *fork && seat.session.counts != Default::default(),
        false => seat.session.transcript.as_deref().and_then(transcript::continued_in).as_ref() == Some(fork),
    };
    if let Some(original) = store.seat_ids()?.into_iter().filter_map(|id| store.seat(id).ok()).find(has_moved_here) {
        store.link_fork(fork, &original.session.id, true)?;
        Board::find(store, &original.place.project).hand_over(original.id, own)?;
        wake_supervisor(store, original.id)?;
        return Ok(Some(original));
    }
    // It is an id, or the path of a transcript.
    let named = |resumed: &str| Path::new(resumed).file_stem()?.to_str()?.parse::<SessionId>().ok();
    if let Some(original) = process::options(&place.claude_dir, own.pid).value("--resume").and_then(named) {
        store.link_fork(fork, &original, false)?;
    }
    Ok(None)
}
