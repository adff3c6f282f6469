//! Sends an agent that has stopped on to the next task of `TODO.md`.

use ctxswitch_claude::event::{Event, Payload};
use ctxswitch_claude::prompt;
use ctxswitch_claude::reply::Reply;
use ctxswitch_core::checkpoint::Status;
use ctxswitch_core::error::Result;
use ctxswitch_core::notice::Notice;
use ctxswitch_core::seat::{Ask, Seat};
use ctxswitch_core::{text, texts};
use ctxswitch_tasks::{Board, Entry};

use crate::{Caller, Context};

/// How often the agent is sent back with no task finished in between.
const MAX_FRUITLESS: u8 = 3;
/// Claude Code overrides the ninth block of a Stop in a row. Some are left for the reset to use.
const MAX_IN_A_ROW: u8 = 5;

pub struct HookCall<'a> {
    pub context: &'a Context<'a>,
    pub caller: &'a Caller,
    pub payload: &'a Payload<'a>,
}

pub fn handle(call: &HookCall<'_>, reply: &mut Reply) {
    let is_our_line = || call.payload.prompt().is_some_and(|text| prompt::unwrapped(&text) == texts::KEEP_GOING_LINE);
    match call.payload.hook_event_name {
        _ if !call.context.config.keep_going.enabled || !call.caller.place.interactive => {}
        Event::UserPromptSubmit if is_our_line() => reply.tell_model(&message(call)),
        Event::Stop => at_stop(call, reply).unwrap_or_else(|error| reply.tell_user(&format!("ctxswitch: {error}"))),
        _ => {}
    }
}

fn message(call: &HookCall<'_>) -> String {
    let template = call.context.config.keep_going.message.as_deref().unwrap_or(texts::KEEP_GOING);
    text::fill(template, &[("ctxswitch", text::shell_word(&call.context.host.binary().to_string_lossy()))])
}

/// Whether something else has the say over what this session does next.
fn yields(seat: &Seat) -> bool {
    let session = &seat.session;
    matches!(session.ask, Ask::Open(_) | Ask::Due(_) | Ask::Scheduled(_))
        || session.declared == Some(Status::Waiting)
        || session.halted
        || session.has_undelivered_input()
        || session.is_planning()
        || !seat.workers.running().is_empty()
        || seat.paused
}

fn is_open_to(seat: &Seat, entry: &Entry) -> bool {
    entry.is_free() || (entry.claimed_by == Some(seat.id) && !entry.task.done)
}

/// Whether this handler has a task to send the agent on to.
pub fn has_work_for(context: &Context<'_>, seat: &Seat) -> bool {
    let entries = || Board::new(context.store, &seat.place.project).entries().unwrap_or_default();
    let may_go_on = context.config.keep_going.enabled && !seat.paused && !seat.session.halted;
    may_go_on && entries().iter().any(|entry| is_open_to(seat, entry))
}

fn at_stop(call: &HookCall<'_>, reply: &mut Reply) -> Result<()> {
    let (store, host) = (call.context.store, call.context.host);
    let board = Board::new(store, &call.caller.place.project);
    if !board.list().exists() {
        return Ok(());
    }
    let entries = board.entries()?;
    store.update_seat(call.caller.seat, |seat| {
        if yields(seat) || !entries.iter().any(|entry| is_open_to(seat, entry)) {
            return Ok(());
        }
        // What other sessions finish is no progress of this one's.
        let finished = entries
            .iter()
            .filter(|entry| entry.task.done && entry.claimed_by.is_none_or(|holder| holder == seat.id))
            .count();
        let keep_going = &mut seat.keep_going;
        keep_going.stops_without_progress =
            if finished > keep_going.finished { 1 } else { keep_going.stops_without_progress.saturating_add(1) };
        keep_going.in_a_row =
            if call.payload.continues_a_blocked_stop() { keep_going.in_a_row.saturating_add(1) } else { 1 };
        keep_going.finished = finished;
        if keep_going.stops_without_progress == MAX_FRUITLESS + 1 {
            let why = format!("no task was finished in {MAX_FRUITLESS} tries, so the agent is left to rest");
            reply.tell_user(&format!("ctxswitch: {why}."));
            host.announce(&Notice::stall(seat, why));
        } else if keep_going.stops_without_progress <= MAX_FRUITLESS
            && keep_going.in_a_row > MAX_IN_A_ROW
            && host.reach(seat).is_ok()
        {
            host.start_turn(seat.id);
        } else if seat.keep_going.stops_without_progress <= MAX_FRUITLESS {
            reply.tell_model(&message(call));
        }
        Ok(())
    })
}
