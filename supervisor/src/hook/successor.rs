//! The session that a reset creates: its announcement and its bootstrap.

use ctxswitch_claude::prompt;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::reset::{self, Request, StopRecord};
use ctxswitch_rules::seat::{HandoffProgress, Seat};
use ctxswitch_rules::{Sender, text, texts};
use ctxswitch_store::{self as store, Store};

use super::call::Hook;
use crate::words::is_bootstrap;
use crate::{clears, handoff};

/// Claude Code shows no more than 10,000 characters of a hook's message.
const MAX_SHOWN_REPLY: usize = 9000;

fn is_awaited_bootstrap(store: &Store, seat: &Seat, text: &str) -> bool {
    seat.session
        .successor
        .as_ref()
        .is_some_and(|successor| !successor.submitted && is_bootstrap(store, &successor.request, text))
}

/// A line counts as ours only where we expect it. An imitation stays ordinary input.
pub(super) fn own_line(store: &Store, seat: &Seat, text: &str) -> Option<Sender> {
    (is_awaited_bootstrap(store, seat, text) || texts::errand_of(prompt::unwrapped(text)).is_some())
        .then_some(Sender::Own)
}

impl Hook<'_> {
    /// A session that is resumed in another process stays in its chain.
    pub(super) fn restore_chain(&mut self) {
        let store = &self.context.store;
        let id = store.creator(&self.seat.session.id).ok().flatten();
        let creator = id.as_ref().and_then(|id| store.request(id).ok());
        // The user's words are in a file of their own, which does not need the request's record. A session that began
        // its chain may have been launched from another project, whose words it must not get.
        let chain = store.chain_of(&self.seat.session.id);
        let has_words = |id: &_| chain.0 != self.seat.session.id && store.folder(id).words().exists();
        if let Some(id) = id.filter(|id| creator.is_none() && has_words(id)) {
            let chain = store.chain(&chain).ok().flatten();
            let resets = chain.map_or(0, |chain| chain.spent.resets).max(1);
            let settled = HandoffProgress { submitted: true, has_been_read: true, ..HandoffProgress::new(id, resets) };
            return self.seat.session.successor = Some(settled);
        }
        if let Some(request) = creator.as_ref().filter(|request| request.continues_chain()) {
            self.seat.session.tally = request.tally;
        }
        self.seat.session.successor = creator.map(|request| {
            // A launched session is about to get its first line. It needs no acknowledgment.
            let awaited = request.progress.end.is_none()
                && request.launch.as_ref().is_some_and(|launch| !matches!(launch.prompt, reset::FirstPrompt::Given(_)));
            if awaited && request.launch.as_ref().is_some_and(|launch| launch.prompt == reset::FirstPrompt::Bootstrap) {
                self.show_last_reply(&request);
                self.reply.tell_model(&texts::announcement(&request.id, &store.folder(&request.id).handoff()));
            }
            let mut successor = HandoffProgress::of(&request);
            (successor.submitted, successor.has_been_read) = (!awaited, true);
            successor
        });
    }

    pub(super) fn after_clear(&mut self) -> Result<()> {
        let store = &self.context.store;
        let Some(request) = clears::adopt(store, &mut self.seat)? else { return Ok(()) };
        self.reply.tell_model(&texts::announcement(&request.id, &store.folder(&request.id).handoff()));
        self.show_last_reply(&request);
        Ok(store.link(&self.seat.session.id, &request)?)
    }

    /// The clear has waited behind a turn, and erased it. Claude Code holds the next prompt until this hook returns, so
    /// the handoff has that turn before anything can read it. If this fails, the next hook tries again.
    pub(super) fn update_handoff(&mut self) -> Result<()> {
        let Some(successor) = self.seat.session.successor.as_ref().filter(|successor| successor.is_outdated) else {
            return Ok(());
        };
        let request = self.context.store.request(&successor.request)?;
        self.release()?;
        handoff::rewrite(self.context, &request)?;
        self.change(|seat| seat.session.successor.iter_mut().for_each(HandoffProgress::note_rewritten))
    }

    /// An agent that was done, or waiting, had said something that the user has still to read.
    fn show_last_reply(&mut self, request: &Request) {
        let read =
            || store::read_record::<StopRecord>(&self.context.store.folder(&request.id).stop()).ok()??.last_reply;
        if let Some(reply) = request.declared.and_then(|_| read()) {
            let shown = text::prefixed("", &text::clip(&reply, MAX_SHOWN_REPLY));
            self.tell_user(&format!(
                "before the reset, the agent said (`ctxswitch history {}`):\n{}",
                request.id,
                shown.trim_end()
            ));
        }
    }

    pub(super) fn note_bootstrap(&mut self, text: &str, sender: Sender) {
        let store = &self.context.store;
        // The user's own word on the goal replaces the old one.
        if let Some(successor) = self.seat.session.successor.as_mut().filter(|_| prompt::goal(text).is_some()) {
            successor.goal_due = false;
        }
        let arrived = is_awaited_bootstrap(store, &self.seat, text);
        let first_from_user = sender == Sender::User && self.seat.session.counts.user_inputs == 1;
        let Some(successor) = self.seat.session.successor.as_mut().filter(|successor| !successor.submitted) else {
            return;
        };
        successor.submitted = arrived;
        if first_from_user {
            self.reply.tell_model(&texts::pointer(&successor.request, &store.folder(&successor.request).handoff()));
        }
    }

    /// The user's prompt settles a failed request: `recover` would refuse from now on.
    pub(super) fn note_taken_over(&self) -> Result<()> {
        let (store, session) = (&self.context.store, &self.seat.session);
        let Some(receipt) = self.seat.request.as_ref().and_then(|id| store.receipt(id).ok()) else { return Ok(()) };
        let id = &receipt.request.id;
        let replaces_bootstrap = session.successor_of(id).is_some_and(|successor| !successor.submitted);
        if replaces_bootstrap || (receipt.has_failed() && session.is_part_of(&receipt.request)) {
            store.folder(id).mark_taken_over()?;
        }
        Ok(())
    }
}
