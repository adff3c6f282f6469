//! The session that a reset creates: its announcement, its bootstrap and its acknowledgment.

use std::collections::HashSet;

use ctxswitch_claude::prompt;
use ctxswitch_core::error::Result;
use ctxswitch_core::reset::{self, AckBy, Request, StopRecord};
use ctxswitch_core::seat::{HandoffProgress, Seat};
use ctxswitch_core::{Sender, text, texts};
use ctxswitch_store::{self as store, Store};

use super::call::Hook;
use crate::ack::{self, AckClaim, AckFault};
use crate::clears;
use crate::words::is_bootstrap;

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
        let creator = store.creator(&self.seat.session.id).ok().flatten().and_then(|id| store.request(&id).ok());
        if let Some(request) = creator.as_ref().filter(|request| request.replaces_session()) {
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

    pub(super) fn after_read(&mut self) -> Result<()> {
        let (store, tool) = (&self.context.store, self.payload.tool());
        let Some(successor) = self.seat.session.successor.as_mut().filter(|successor| !successor.has_been_read) else {
            return Ok(());
        };
        let handoff = store.folder(&successor.request).handoff();
        let same_file =
            |file: &std::path::PathBuf| *file == handoff || file.canonicalize().ok() == handoff.canonicalize().ok();
        if tool.tool_name != "Read" || !tool.file().is_some_and(|file| same_file(&file)) {
            return Ok(());
        }
        tool.page().into_iter().for_each(|lines| successor.note_read(lines));
        self.acknowledge_if_read(&fs_err::read_to_string(&handoff)?)
    }

    /// An agent may read its handoff with `cat` or the like. Each line that the model was shown counts.
    pub(super) fn after_batch(&mut self) -> Result<()> {
        let Some(successor) = self.seat.session.successor.as_mut().filter(|successor| !successor.has_been_read) else {
            return Ok(());
        };
        let calls = self.payload.batch().iter().filter(|call| call.tool_name != "Read");
        let outputs =
            Vec::from_iter(calls.filter_map(|call| call.output_if_naming(&["handoff", successor.request.as_str()])));
        let path = self.context.store.folder(&successor.request).handoff();
        let Some(handoff) = (!outputs.is_empty()).then(|| fs_err::read_to_string(path).ok()).flatten() else {
            return Ok(());
        };
        // `cat -n` and `grep -n` put a number before each line.
        let unnumbered = |line: &str| {
            line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit()).get(1..).map(str::trim).map(String::from)
        };
        let lines = outputs.iter().flat_map(|output| output.lines());
        let shown: HashSet<String> =
            lines.flat_map(|line| [Some(line.trim().into()), unnumbered(line)]).flatten().collect();
        for (line, number) in handoff.lines().map(str::trim).zip(1..) {
            if line.is_empty() || shown.contains(line) {
                successor.note_read(number..number + 1);
            }
        }
        self.acknowledge_if_read(&handoff)
    }

    fn acknowledge_if_read(&mut self, handoff: &str) -> Result<()> {
        let is_whole = |successor: &&mut HandoffProgress| {
            successor.submitted && successor.has_read(handoff.lines().count() as u64)
        };
        let Some(successor) = self.seat.session.successor.as_mut().filter(is_whole) else { return Ok(()) };
        let store = &self.context.store;
        successor.has_been_read = true;
        let request = store.request(&successor.request)?;
        let claim = AckClaim { by: AckBy::Read, session: self.seat.session.id.clone(), checkpoint_sha256: None };
        if request.policy.ack == AckBy::Read {
            match ack::acknowledge(store, &request, &mut self.seat, claim) {
                Ok(()) => {}
                Err(AckFault::Altered(why)) => self.reply.tell_model(&texts::ack_refused(&why)),
                // The handoff is sound, and the agent goes on with it.
                Err(other) => self.tell_user(&format!("the handoff has been read, but not acknowledged: {other}.")),
            }
        }
        Ok(())
    }
}
