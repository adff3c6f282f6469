//! From a payload to an answer.

use ctxswitch_claude::event::Payload;
use ctxswitch_claude::reply::Reply;
use ctxswitch_claude::statusline::StatusInput;
use ctxswitch_core::Time;
use ctxswitch_core::error::Result;
use ctxswitch_core::seat::{Reading, Seat, SeatId};
use ctxswitch_core::store::Store;

use crate::{Caller, Context, reset};

/// What the hook process prints.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Answer {
    pub stdout: Option<String>,
}

/// Never fails: a fault of ours is shown to the user and blocks nothing.
pub fn dispatch(context: &Context<'_>, caller: &Caller, payload: &Payload<'_>) -> Answer {
    let mut reply = Reply::default();
    // A fault that lasts would otherwise be shown at every tool call.
    if let Err(error) = reset::handle(context, caller, payload, &mut reply)
        && !payload.hook_event_name.is_per_tool()
    {
        reply.tell_user(&format!("ctxswitch: {error}. {}", error.next_step()));
    }
    Answer { stdout: reply.to_json(&payload.hook_event_name) }
}

/// Saves the status line's reading, if it is about the seat's present session.
pub fn record_status(store: &Store, seat: SeatId, input: &StatusInput) -> Result<Option<Seat>> {
    let (mut lock, stored) = store.lock_seat(seat)?;
    let Some(mut seat) = stored? else { return Ok(None) };
    seat.window = input.window().or(seat.window);
    if let Some(tokens) = input.tokens().filter(|_| input.session_id == seat.session.id) {
        seat.session.measure(Reading { tokens, at: Time::now() });
    }
    lock.save(&seat)?;
    Ok(Some(seat))
}
