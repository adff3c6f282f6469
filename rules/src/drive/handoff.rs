//! The session that a reset creates: its bootstrap, its reading of the handoff, and its acknowledgment.

use super::call::{AckClaim, HandoffPart, Prompt, Reading};
use super::driver::Driver;
use super::request;
use super::storage::{Logs, RequestFiles, Storage};
use super::world::{CheckpointAt, World};
use crate::chain::{Ack, RequestEvent, RequestRecord};
use crate::checkpoint::Checkpoint;
use crate::error::{Error, Result};
use crate::reset::{AckBy, Cause, Forced, Request};
use crate::seat::{Fact, HandoffProgress, LinesRead};
use crate::watcher::Message;
use crate::{Line, RequestId, Sender, text, texts};

/// Claude Code shows no more than 10,000 characters of a hook's message.
const MAX_SHOWN_REPLY: usize = 9000;
const MAX_SHOWN_STEP: usize = 160;

#[derive(Debug, thiserror::Error)]
pub(super) enum AckFault {
    /// The handoff or the checkpoint is not what was written.
    #[error("{0}")]
    Altered(String),
    /// The caller is not what the request expects.
    #[error("{0}")]
    Mismatch(&'static str),
    #[error("the user's own prompt took the bootstrap's place")]
    TakenOver,
}

impl AckFault {
    pub fn refusal(&self, id: &RequestId) -> Error {
        let next = match self {
            Self::TakenOver => "There is nothing to acknowledge. Do as the user says.".into(),
            _ => {
                format!("Do not act on this handoff. Tell the user, who can run `ctxswitch status --request-id {id}`.")
            }
        };
        Error::refused(self.to_string(), next)
    }
}

/// What a reset has done, for the fresh screen.
fn summary(request: &Request, checkpoint: Option<&Checkpoint>) -> String {
    let shed = request.tokens.map_or("the context".into(), |tokens| format!("{} tokens", tokens.brief()));
    let opening = format!("Reset {} shed {shed}", request.number);
    let short = |said: &str| text::clip(&text::one_line(said), MAX_SHOWN_STEP).into_owned();
    match (request.forced.filter(|forced| *forced != Forced::FullAfterCheckpoint), checkpoint) {
        (Some(Forced::NextTask), _) => format!("{opening}. The next task starts afresh."),
        (Some(forced), _) => format!("{opening}, and {forced}."),
        (None, Some(it)) if request.declared.is_some() => format!("{opening}.\nTask: {}", short(&it.task)),
        (None, Some(it)) => format!("{opening}.\nTask: {}\nNext: {}", short(&it.task), short(&it.next_action)),
        (None, None) => format!("{opening}."),
    }
}

impl<W: World> Driver<'_, W> {
    /// Tells a new session, and its user, what has created it. An agent that was done, or waiting, had said something that
    /// the user has still to read.
    pub(super) fn greet(&mut self, RequestRecord { request, stop, .. }: &RequestRecord) {
        let checkpoint = self.world.read_checkpoint(CheckpointAt::Request(&request.id)).ok();
        self.tell_user(summary(request, checkpoint.as_ref()));
        self.reply.to_model.push(Message::Announcement(request.id.clone()));
        if let Some(reply) = request.declared.and_then(|_| stop.as_ref()?.last_reply.as_ref()) {
            let shown = text::prefixed("", &text::clip(reply, MAX_SHOWN_REPLY));
            self.tell_user(format!(
                "before the reset, the agent said (`ctxswitch history {}`):\n{}",
                request.id,
                shown.trim_end()
            ));
        }
    }

    fn bootstrap(&self) -> Option<Line> {
        let id = &self.seat.session.successor.as_ref()?.request;
        let record = self.own_request(Some(id)).or_else(|| self.store.request(id).ok())?;
        record.request.bootstrap(&self.store.handoff_path(id)).ok()
    }

    fn is_awaited_bootstrap(&self, prompt: &Prompt) -> bool {
        self.seat
            .session
            .successor
            .as_ref()
            .is_some_and(|it| !it.submitted && prompt.text.contains(it.request.as_str()))
            && self.bootstrap().is_some_and(|line| line.as_str() == prompt.unwrapped)
    }

    /// The bootstrap's own hook can be killed. If that went unnoticed, it would be sent again after the work.
    pub(super) fn note_unreported_bootstrap(&mut self) {
        let line = self.seat.session.awaited_bootstrap().and_then(|_| self.bootstrap());
        if line.is_some_and(|line| self.world.has_prompt(&self.seat.session, &line)) {
            self.seat.session.successor.iter_mut().for_each(|successor| successor.submitted = true);
            self.must_wake = true;
        }
    }

    /// A line counts as ours only where we expect it. An imitation stays ordinary input.
    pub(super) fn is_own_line(&self, prompt: &Prompt) -> bool {
        self.is_awaited_bootstrap(prompt) || texts::errand_of(&prompt.unwrapped).is_some()
    }

    pub(super) fn note_bootstrap(&mut self, sender: Sender, prompt: &Prompt) {
        let has_arrived = self.is_awaited_bootstrap(prompt);
        let is_users_first = sender == Sender::User && self.seat.session.counts.user_inputs == 1;
        let Some(successor) = &mut self.seat.session.successor else { return };
        // The user's own word on the goal replaces the old one.
        successor.goal_due &= !prompt.sets_goal;
        self.reply
            .to_model
            .extend((is_users_first && !successor.submitted).then(|| Message::Pointer(successor.request.clone())));
        successor.submitted |= has_arrived;
    }

    /// The user's prompt settles a failed request: `recover` would refuse from now on.
    pub(super) fn note_taken_over(&self) -> Result<()> {
        let Some(record) = self.own_request(self.seat.request.as_ref()).filter(|it| !it.is_taken_over) else {
            return Ok(());
        };
        let (session, id) = (&self.seat.session, &record.request.id);
        let replaces_bootstrap = session.successor_of(id).is_some_and(|successor| !successor.submitted);
        let has_failed = self.store.receipt_of(&record).is_ok_and(|receipt| receipt.has_failed());
        match replaces_bootstrap || (has_failed && session.is_part_of(&record.request)) {
            true => self.store.log_of_request(id, RequestEvent::TakenOver),
            false => Ok(()),
        }
    }

    /// The clear has waited behind a turn, and erased it. Claude Code holds the next prompt until this hook returns, so
    /// the handoff has that turn before anything can read it. If this fails, the next hook tries again.
    pub(super) fn update_handoff(&mut self) -> Result<()> {
        let outdated = self.seat.session.successor.as_ref().filter(|successor| successor.is_outdated);
        let Some(record) = self.own_request(outdated.map(|successor| &successor.request)) else { return Ok(()) };
        self.release()?;
        request::write_handoff(self.world, &*self.world.job(&record.request), &record.request, true)?;
        self.change(|seat| seat.session.successor.iter_mut().for_each(HandoffProgress::note_rewritten))
    }

    /// At the model's first answer: a handoff that went with the request counts as read. Without proof of that, the agent
    /// is sent to the file.
    pub(super) fn note_preloaded(&mut self, fact: &Fact) -> Result<()> {
        let is_answer = matches!(fact, Fact::ToolBegan(_) | Fact::BatchEnded(_) | Fact::Stopped(_));
        let is_awaited = |it: &HandoffProgress| it.is_preloaded && it.submitted && !it.has_been_read;
        if !(is_answer && self.seat.session.successor.as_ref().is_some_and(is_awaited)) {
            return Ok(());
        }
        let (reading, told) = (self.world.preloaded(&self.seat.session), self.reply.to_model.len());
        self.seat.session.successor.iter_mut().for_each(|successor| successor.is_preloaded = false);
        match reading {
            Some(reading) => self.note_reading(reading)?,
            None => self.reply.to_model.push(Message::ReadHandoff),
        }
        // At a Stop the Watcher says that, and counts how often it has.
        if matches!(fact, Fact::Stopped(_)) && self.reply.to_model.get(told) == Some(&Message::ReadHandoff) {
            self.reply.to_model.truncate(told);
        }
        Ok(())
    }

    pub(super) fn note_reading(&mut self, Reading { pages, pages_of_words, unread }: Reading) -> Result<()> {
        let Some(successor) = &mut self.seat.session.successor else { return Ok(()) };
        let is_told_of_words = unread == Some(HandoffPart::TypedWords) && pages_of_words == LinesRead::default();
        (successor.pages, successor.pages_of_words) = (pages, pages_of_words);
        self.reply.to_model.extend((successor.submitted && is_told_of_words).then_some(Message::ReadHandoff));
        if unread.is_some() || !successor.submitted {
            return Ok(());
        }
        successor.has_been_read = true;
        self.reply.to_model.extend(successor.is_outdated.then_some(Message::HandoffOutdated));
        let id = successor.request.clone();
        // A request ends with its process, so one that is started after a crash has nothing to acknowledge.
        let is_awaited = |request: &Request| request.policy.ack == AckBy::Read && request.seat == self.seat.id;
        let Some(record) = self.own_request(Some(&id)).filter(|it| is_awaited(&it.request)) else { return Ok(()) };
        match self.acknowledge(
            &record,
            AckClaim { by: AckBy::Read, session: self.seat.session.id.clone(), checkpoint_sha256: None },
        ) {
            Ok(()) => {}
            Err(AckFault::Altered(why)) => self.reply.to_model.push(Message::AckRefused(why)),
            // The handoff is sound, and the agent goes on with it.
            Err(other) => self.tell_user(format!("the handoff has been read, but not acknowledged: {other}.")),
        }
        Ok(())
    }

    /// A whole read and the `ack` command meet the same checks. The supervisor makes an outcome of it, if the request
    /// still runs. A fault of our own storage is no fault of the handoff, and refuses nothing.
    pub(super) fn acknowledge(&mut self, record: &RequestRecord, claim: AckClaim) -> Result<(), AckFault> {
        let require = |holds: bool, why| if holds { Ok(()) } else { Err(AckFault::Mismatch(why)) };
        let (request, session) = (&record.request, &mut self.seat.session);
        require(self.seat.id == request.seat, "the request belongs to another Claude Code process")?;
        require(claim.session == session.id, "that session is not the live one in this process")?;
        let successor = session.successor.as_mut().filter(|successor| successor.request == request.id);
        let successor = successor.ok_or(AckFault::Mismatch("this session is not the one that the request created"))?;
        if !successor.submitted && session.counts.user_inputs > 0 {
            return Err(AckFault::TakenOver);
        }
        require(successor.submitted, "this session has not received the bootstrap")?;
        let is_same_hash = claim.checkpoint_sha256.is_none_or(|claimed| claimed == request.checkpoint_sha256);
        require(is_same_hash, "that is not the checkpoint's hash")?;
        if let Some(reason) =
            self.store.verify(request, record.rewritten.as_ref()).err().filter(|reason| reason.cause == Cause::Altered)
        {
            return Err(AckFault::Altered(reason.detail));
        }
        require(session.mode == request.mode, "the permission mode is not what it was at the checkpoint")?;

        (successor.has_been_read, successor.is_acknowledged) = (true, true);
        let ack = Ack {
            session: claim.session,
            by: claim.by,
            at: self.world.now(),
            tokens: session.reading.map(|it| it.tokens),
        };
        record.ack.is_none().then(|| self.store.log_of_request(&request.id, RequestEvent::Acknowledged(ack)));
        Ok(())
    }
}
