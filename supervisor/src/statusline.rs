//! What the status line tells us.

use ctxswitch_claude::statusline::StatusInput;
use ctxswitch_core::Time;
use ctxswitch_core::error::Result;
use ctxswitch_core::place::SeatId;
use ctxswitch_core::seat::{ContextSize, Seat};
use ctxswitch_store::Store;

/// Saves the status line's reading, if it is about the seat's present session.
pub fn record_status(store: &Store, seat: SeatId, input: &StatusInput) -> Result<Option<Seat>> {
    let (mut lock, stored) = store.lock_seat(seat)?;
    let Some(mut seat) = stored? else { return Ok(None) };
    seat.window = input.window().or(seat.window);
    if let Some(tokens) = input.tokens().filter(|_| input.session_id == seat.session.id) {
        seat.session.measure(ContextSize { tokens, at: Time::now() });
    }
    lock.save(&seat)?;
    Ok(Some(seat))
}
