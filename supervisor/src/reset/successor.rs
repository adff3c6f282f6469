//! The session that a reset creates: its announcement, its bootstrap and its acknowledgment.

use ctxswitch_claude::prompt;
use ctxswitch_core::error::Result;
use ctxswitch_core::hash::Sha256;
use ctxswitch_core::reset::{self, AckBy, Outcome, Stage};
use ctxswitch_core::seat::{HandoffProgress, Seat};
use ctxswitch_core::{RequestId, Sender, texts};
use ctxswitch_store::Store;

use super::Hook;
use crate::ack::{self, AckClaim};

pub fn is_bootstrap(store: &Store, id: &RequestId, text: &str) -> bool {
    let expected = || store.request(id).ok()?.bootstrap(&store.folder(id).handoff()).ok();
    text.contains(id.as_str()) && expected().is_some_and(|line| line.as_str() == prompt::unwrapped(text))
}

fn is_awaited_bootstrap(store: &Store, seat: &Seat, text: &str) -> bool {
    seat.session
        .successor
        .as_ref()
        .is_some_and(|successor| !successor.submitted && is_bootstrap(store, &successor.request, text))
}

/// A line counts as ours only where we expect it. An imitation stays ordinary input.
pub(super) fn own_line(store: &Store, seat: &Seat, text: &str) -> Option<Sender> {
    (is_awaited_bootstrap(store, seat, text) || texts::FIXED_LINES.contains(&prompt::unwrapped(text)))
        .then_some(Sender::Own)
}

impl Hook<'_> {
    /// A session that is resumed in another process stays in its chain.
    pub(super) fn restore_chain(&mut self) {
        let store = self.context.store;
        let creator = store.creator(&self.seat.session.id).ok().flatten().and_then(|id| store.request(&id).ok());
        self.seat.session.successor = creator.map(|request| {
            // A launched session is about to get its first line. It needs no acknowledgment.
            let awaited = request.progress.end.is_none()
                && request.launch.as_ref().is_some_and(|launch| !matches!(launch.prompt, reset::FirstPrompt::Given(_)));
            if awaited && request.launch.is_some_and(|launch| launch.prompt == reset::FirstPrompt::Bootstrap) {
                self.reply.tell_model(&texts::announcement(&request.id, &store.folder(&request.id).handoff()));
            }
            let mut successor = HandoffProgress::new(request.id, request.number);
            (successor.submitted, successor.has_been_read) = (!awaited, true);
            successor
        });
    }

    /// Any clear that is not ours is the user's, and starts a new chain.
    pub(super) fn after_clear(&mut self) -> Result<()> {
        let store = self.context.store;
        let Some(id) = self.seat.request.clone().filter(|_| self.seat.session.successor.is_none()) else {
            return Ok(());
        };
        let receipt = store.receipt(&id)?;
        let request = &receipt.request;
        let Some(clear) = self.seat.clears.first().filter(|clear| clear.from == request.session) else { return Ok(()) };
        let intended = request.launch.is_none()
            && request.progress.stage() >= Stage::ClearIntent
            && receipt.outcome() != Some(Outcome::NotCleared);
        let moved_on = receipt.end.is_some() && clear.user_inputs > request.snapshot.counts.user_inputs;
        if !intended || moved_on || request.progress.new_session.as_ref().is_some_and(|new| *new != clear.to) {
            return Ok(());
        }
        let successor = self.seat.session.successor.insert(HandoffProgress::new(id.clone(), request.number));
        successor.goal = store.folder(&id).goal().map(|goal| Sha256::of(goal.trim()));
        successor.goal_due = successor.goal.is_some();
        let note = if receipt.end.is_some() { texts::pointer } else { texts::announcement };
        self.reply.tell_model(&note(&id, &store.folder(&id).handoff()));
        if receipt.end.is_some() {
            self.reply.tell_user(&format!("ctxswitch: this clear came late. To resume, run `ctxswitch recover {id}`."));
        }
        Ok(store.link(&self.seat.session.id, &id)?)
    }

    /// A goal acts only when a turn ends, and a mod cannot set one in the middle of a turn. So it is set again at the
    /// first Stop that neither resets the session nor sends the agent back, which is when it would first matter.
    pub(super) fn restore_goal(&mut self) -> Result<()> {
        let session = &self.seat.session;
        let at_rest = self.reply.proceed.is_none() && self.reply.specific.is_empty() && session.declared.is_none();
        if !at_rest || !session.successor.as_ref().is_some_and(|successor| successor.goal_due && successor.submitted) {
            return Ok(());
        }
        let due = self.change(|seat| {
            seat.session
                .successor
                .as_mut()
                .and_then(|successor| std::mem::take(&mut successor.goal_due).then(|| successor.request.clone()))
        })?;
        due.iter().for_each(|request| self.context.host.restore_goal(request));
        Ok(())
    }

    pub(super) fn note_bootstrap(&mut self, text: &str, sender: Sender) {
        let store = self.context.store;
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
        let (store, session) = (self.context.store, &self.seat.session);
        let Some(receipt) = self.seat.request.as_ref().and_then(|id| store.receipt(id).ok()) else { return Ok(()) };
        let id = &receipt.request.id;
        let replaces_bootstrap = session.successor_of(id).is_some_and(|successor| !successor.submitted);
        if replaces_bootstrap || (receipt.has_failed() && session.is_part_of(&receipt.request)) {
            store.folder(id).mark_taken_over()?;
        }
        Ok(())
    }

    pub(super) fn after_read(&mut self) -> Result<()> {
        let (store, tool) = (self.context.store, self.payload.tool());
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
        if !successor.submitted || !successor.has_read(fs_err::read_to_string(&handoff)?.lines().count() as u64) {
            return Ok(());
        }
        successor.has_been_read = true;
        let request = store.request(&successor.request)?;
        let claim = AckClaim { by: AckBy::Read, session: self.seat.session.id.clone(), checkpoint_sha256: None };
        if request.policy.ack == AckBy::Read
            && let Err(error) = ack::acknowledge(store, &request, &self.seat, claim)
        {
            self.reply.tell_model(&texts::ack_refused(&error.to_string()));
        }
        Ok(())
    }
}
