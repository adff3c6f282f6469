//! One hook call's hold on the seat's record. The lock is let go before anything slow, such as a probe.

use ctxswitch_claude::event::Payload;
use ctxswitch_claude::reply::Reply;
use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::journal::Happening;
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::Surroundings;
use ctxswitch_store::{EntryKind, LastSaid, SeatLock};

use crate::context::Context;

pub(super) struct Hook<'a> {
    pub context: &'a Context,
    pub payload: &'a Payload<'a>,
    pub reply: &'a mut Reply,
    /// The record as this call last saw it.
    pub seat: Seat,
    pub lock: Option<SeatLock>,
    pub around: Surroundings,
    /// The checkpoint that this Stop has taken from the inbox.
    pub checkpoint: Option<Checkpoint>,
    /// Whether the supervisor has something new to do, or to wait for.
    pub must_wake: bool,
}

impl Hook<'_> {
    /// Saves the record, and lets other hooks at it.
    pub fn release(&mut self) -> Result<()> {
        Ok(self.lock.take().map_or(Ok(()), |mut lock| lock.save(&self.seat))?)
    }

    /// Changes the record, taking its lock again if it was released.
    pub fn change<T: Default>(&mut self, change: impl FnOnce(&mut Seat) -> T) -> Result<T> {
        if self.lock.is_some() {
            return Ok(change(&mut self.seat));
        }
        self.context.store.update_seat(self.seat.id, |seat| {
            if seat.session.id != self.seat.session.id {
                return Ok(T::default());
            }
            let result = change(seat);
            self.seat = seat.clone();
            Ok(result)
        })
    }

    pub fn archive(&self, kind: EntryKind, text: &str) -> Result<()> {
        if self.context.config.keep_prompts {
            let session = &self.seat.session;
            let during =
                session.turn_id.clone().filter(|_| kind == EntryKind::Prompt && session.has_undelivered_input());
            self.context.store.archive(&session.id).add_during(during, kind, text, self.seat.updated_at)?;
        }
        Ok(())
    }

    /// This and the next are for `status` and the report, so a failure stops nothing.
    pub fn journal(&self, happening: Happening) {
        let store = &self.context.store;
        let _ = store.add_to_journal(&store.chain_of(&self.seat.session.id), happening);
    }

    pub fn remember(&self, change: impl FnOnce(&mut LastSaid)) {
        self.context.config.keep_prompts.then(|| self.context.store.change_last_said(&self.seat.session.id, change));
    }

    pub fn tell_user(&mut self, text: &str) {
        self.reply.tell_user(&format!("ctxswitch: {text}"));
    }

    pub fn tell_once(&mut self, notice: &str) {
        if self.change(|seat| seat.is_new_notice(notice)).unwrap_or(true) {
            self.tell_user(notice);
        }
    }

    /// Only if the telling can be recorded, or it would come at every tool call.
    pub fn warn_once(&mut self, why: &str) -> Result<()> {
        let first = self.change(|seat| seat.is_new_notice(why))?;
        self.release()?;
        if first {
            self.tell_user(why);
            self.notify(why);
        }
        Ok(())
    }

    pub fn notify(&self, why: &str) {
        self.context.announce(&Notice::stall(&self.seat, why));
    }
}
