//! What a chain's log says of one of its requests.

use serde::{Deserialize, Serialize};

use crate::format::Format;
use crate::hash::Sha256;
use crate::limit::Tokens;
use crate::place::SeatId;
use crate::reset::{AckBy, Outcome, Progress, Request, Stage, StopRecord};
use crate::{SessionId, Time};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RequestEvent {
    /// Its `stages` are only those that have been reached since the last such event.
    Progressed(Box<Progress>),
    Stopped(StopRecord),
    WorkMarked(WorkMark),
    /// Its clear waited behind a turn, of which the handoff must tell.
    Overtaken,
    /// The hash of a handoff that was written again after the clear.
    Rewritten(Sha256),
    /// From inside a launch's new tab: Claude Code's process, or why there is none.
    TabStarted(Result<SeatId, String>),
    Acknowledged(Ack),
    /// The user has been told its outcome.
    Announced,
    Recovered(Recovery),
    /// The user has spoken in a session that this request failed.
    TakenOver,
    /// The session has shown that this request's clear never came.
    NeverCleared,
}

/// How the work stood at a request, to tell whether resets change anything.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WorkMark {
    pub fingerprint: Sha256,
    /// How many resets in a row have had it, this one included.
    pub streak: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ack {
    pub session: SessionId,
    pub by: AckBy,
    pub at: Time,
    /// The size of the new session's context, if it was known by then.
    pub tokens: Option<Tokens>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finding {
    /// The clear happened and the new session had its bootstrap. Nothing was sent.
    AlreadySubmitted,
    /// The bootstrap was sent, and not seen to arrive.
    Attempted,
    /// The send certainly did nothing.
    Refused,
    Submitted,
}

impl std::fmt::Display for Finding {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// What was done for a session after its request had failed.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Recovery {
    pub format: Format,
    pub at: Time,
    pub new_session: SessionId,
    pub finding: Finding,
}

#[derive(Debug, Clone)]
pub struct RequestRecord {
    pub request: Request,
    /// The session that has followed its own, as soon as a hook or the engine knows.
    pub created: Option<SessionId>,
    pub stop: Option<StopRecord>,
    pub work: Option<WorkMark>,
    pub rewritten: Option<Sha256>,
    pub tab: Option<Result<SeatId, String>>,
    pub ack: Option<Ack>,
    pub recoveries: Vec<Recovery>,
    pub is_overtaken: bool,
    pub is_announced: bool,
    pub is_taken_over: bool,
    pub never_cleared: bool,
}

impl RequestRecord {
    pub(super) fn new(request: Request) -> Self {
        let (stop, work, rewritten, tab, ack, recoveries, is_announced, is_taken_over, never_cleared) =
            Default::default();
        let created = request.progress.new_session.clone();
        Self {
            is_overtaken: false,
            request,
            created,
            stop,
            work,
            rewritten,
            tab,
            ack,
            recoveries,
            is_announced,
            is_taken_over,
            never_cleared,
        }
    }

    pub(super) fn apply(&mut self, event: RequestEvent) {
        match event {
            RequestEvent::Progressed(later) => {
                let Progress { mut stages, end, .. } = std::mem::take(&mut self.request.progress);
                stages.extend(&later.stages);
                self.created = later.new_session.clone().or(self.created.take());
                // A recorded outcome is never rewritten.
                self.request.progress = Progress { stages, end: end.or(later.end), ..*later };
            }
            RequestEvent::Stopped(stop) => self.stop = Some(stop),
            RequestEvent::WorkMarked(mark) => self.work = Some(mark),
            RequestEvent::Rewritten(hash) => self.rewritten = Some(hash),
            RequestEvent::TabStarted(seat) => self.tab = Some(seat),
            RequestEvent::Acknowledged(ack) => _ = self.ack.get_or_insert(ack),
            RequestEvent::Overtaken => self.is_overtaken = true,
            RequestEvent::Announced => self.is_announced = true,
            RequestEvent::Recovered(entry)
                if self.recoveries.last().is_some_and(|last| last.finding == entry.finding) => {}
            RequestEvent::Recovered(entry) => self.recoveries.push(entry),
            RequestEvent::TakenOver => self.is_taken_over = true,
            RequestEvent::NeverCleared => self.never_cleared = true,
        }
    }

    /// Whether it has cleared or ended its session, or still might.
    pub fn may_have_cleared(&self) -> bool {
        let progress = &self.request.progress;
        let is_refused = progress.end.as_ref().is_some_and(|end| end.outcome == Outcome::NotCleared);
        // A session that was only stopped can be resumed, and then reset like any other.
        progress.stage() >= Stage::ClearIntent && !is_refused && !self.request.is_stop() && !self.never_cleared
    }

    /// Whether its clear may have been sent, and no new session is known.
    pub fn is_clear_in_doubt(&self) -> bool {
        self.may_have_cleared() && self.created.is_none() && self.request.launch.is_none()
    }

    /// False while it runs, and after a failure that nobody has dealt with.
    pub fn is_resolved(&self) -> bool {
        let end = self.request.progress.end.as_ref();
        self.ack.is_some()
            || self.is_taken_over
            || end.is_some_and(|end| !end.outcome.is_failure() || !self.may_have_cleared())
    }
}
