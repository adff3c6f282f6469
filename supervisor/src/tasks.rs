//! What `keep_going` needs to know of `TODO.md`.

use ctxswitch_core::error::Result;
use ctxswitch_core::seat::Seat;
use ctxswitch_core::{text, texts};
use ctxswitch_tasks::{Board, Entry};

use crate::context::{Context, binary};

/// What sends the agent on to its next task.
pub fn message(context: &Context) -> String {
    let template = context.config.keep_going.message.as_deref().unwrap_or(texts::KEEP_GOING);
    text::fill(template, &[("ctxswitch", text::shell_word(&binary().to_string_lossy()))])
}

/// What in the list may hide a task, if the agent is to be sent through it.
pub fn warnings(context: &Context, seat: &Seat) -> Vec<String> {
    if context.config.keep_going.enabled {
        Board::find(&context.store, &seat.place.project).warnings()
    } else {
        Vec::new()
    }
}

/// How many tasks the agent has finished, if there is one to send it on to.
pub fn finished_so_far(context: &Context, seat: &Seat) -> Result<Option<usize>> {
    if !context.config.keep_going.enabled {
        return Ok(None);
    }
    let board = Board::find(&context.store, &seat.place.project);
    let entries = if board.list().exists() { board.entries()? } else { Vec::new() };
    let is_open = |entry: &Entry| entry.is_free() || (entry.claimed_by == Some(seat.id) && !entry.task.done);
    // What other sessions finish is no progress of this one's.
    let is_finished = |entry: &&Entry| entry.task.done && entry.claimed_by.is_none_or(|holder| holder == seat.id);
    Ok(entries.iter().any(is_open).then(|| entries.iter().filter(is_finished).count()))
}
