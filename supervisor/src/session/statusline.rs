//! What the status line tells us.

use ctxswitch_claude::statusline::StatusInput;
use ctxswitch_claude::transcript;
use ctxswitch_rules::Time;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::seat::Seat;
use ctxswitch_store::{Seats, Store};

/// Saves the status line's reading, if it is about the seat's present session.
pub fn record_status(store: &Store, seat: SeatId, input: &StatusInput) -> Result<Option<Seat>> {
    let (mut lock, stored) = store.lock_seat(seat)?;
    let Some(mut seat) = stored? else { return Ok(None) };
    seat.window = input.window().or(seat.window);
    seat.note_quota(&input.quota());
    if input.session_id == seat.session.id {
        // Rows that are in the transcript by now are older than this, and must not be read after it.
        transcript::measure(&mut seat.session);
        seat.session.measure_unless_summed(input.tokens(), Time::now());
        seat.session.note_cost(input.cost_usd());
    }
    store.save_seat(&mut lock, &seat)?;
    Ok(Some(seat))
}
