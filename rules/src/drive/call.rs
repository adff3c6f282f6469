//! What a hook or a command gives the driver, and what it gets back.

use crate::chain::SaidKind;
use crate::hash::Sha256;
use crate::place::Place;
use crate::plan::ResetPlan;
use crate::reset::{AckBy, Request, StopRecord};
use crate::seat::{DialogId, LinesRead, Report, Seat, Start};
use crate::watcher::{Batch, Errand, Input, Message};
use crate::{RequestId, SessionId, Uptime};

pub struct Hook<'a> {
    pub place: &'a Place,
    pub session: SessionId,
    pub kind: HookKind,
    /// Whether it is a subagent's, which outlives a change of session and says nothing of one.
    pub is_workers: bool,
    /// At a Stop: whether a hook blocked the one before.
    pub continues_block: bool,
    /// Reads the payload. It is shown the record as it was before this event, so that it reads no more than matters.
    pub read: &'a dyn Fn(&Seat) -> Heard,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HookKind {
    Start(Start),
    Prompt,
    /// One of those that fire at every tool call.
    Tool,
    Stop,
    Other,
}

/// What an event says, free of Claude Code's format.
#[derive(Default)]
pub struct Heard {
    pub report: Report,
    pub prompt: Prompt,
    pub batch: Batch,
    pub stop: StopRecord,
    /// What a dialog asks.
    pub question: Option<String>,
    /// The calls of a batch that were denied because nobody answered.
    pub denied: Vec<String>,
    /// What the user has answered or approved in a tool's dialog.
    pub answer: Option<(SaidKind, String)>,
    /// If the call has shown the agent some of its handoff.
    pub reading: Option<Reading>,
    /// What Claude Code says is waiting for the user, with what that asks.
    pub waiting: Option<(&'static str, Option<String>)>,
}

#[derive(Default)]
pub struct Prompt {
    pub text: String,
    /// The text without what Claude Code puts round a paste.
    pub unwrapped: String,
    /// Whether it is the report of a background task, or the like.
    pub is_report: bool,
    pub is_handoff: bool,
    pub sets_goal: bool,
}

/// What has been read so far, this call included.
pub struct Reading {
    pub pages: LinesRead,
    pub pages_of_words: LinesRead,
    /// The first file of which some is left.
    pub unread: Option<HandoffPart>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HandoffPart {
    Handoff,
    /// The typed words that had no room in it.
    TypedWords,
}

pub enum Command {
    /// Gives the Watcher this input.
    Feed(Input),
    /// A `/handoff` has been typed during a turn, and is acted on while it is still in the queue. With its text if the
    /// queued command is spent by that.
    QueuedHandoff(Option<String>),
    Pause(bool),
    Stop,
    /// The user wants a turn, for this errand. That ends a stop.
    Call(Errand),
    /// Its process is about to be ended on purpose.
    Release,
    Schedule(Box<ResetPlan>),
    Acknowledge(RequestId, AckClaim),
}

/// What the acknowledging session says of itself.
pub struct AckClaim {
    pub by: AckBy,
    pub session: SessionId,
    pub checkpoint_sha256: Option<Sha256>,
}

#[derive(Default)]
pub struct Reply {
    /// The record as the call left it.
    pub seat: Option<Seat>,
    /// The request that it has made.
    pub request: Option<Request>,

    // For a hook.
    pub to_model: Vec<Message>,
    pub to_user: Vec<String>,
    /// All that the user needs to see of an ask.
    pub headline: Option<String>,
    /// Ends the turn with these words, whatever another Stop hook says.
    pub end_turn: Option<String>,
    /// Refuses the prompt or the tool call with these words.
    pub refusal: Option<&'static str>,
    /// The dialog that this event has opened.
    pub dialog: Option<DialogId>,

    // For the supervisor.
    /// When it must look again, if no hook has woken it by then.
    pub wake_at: Option<Uptime>,
    /// When to look again although nothing is at stake.
    pub look_at: Option<Uptime>,
}
