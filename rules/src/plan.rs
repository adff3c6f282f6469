//! What is decided about a reset before its request is made.

use crate::checkpoint::{Checkpoint, Status};
use crate::reset::{CheckpointSnapshot, Forced, Launch, Policy, Progress, Reached, Request, Route, Stage, StopRecord};
use crate::seat::Seat;
use crate::{RequestId, Time, Token};

/// Which earlier request for the session this one may follow. It must have cleared nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Retry {
    None,
    Of(RequestId),
    /// Whichever there is: the checkpoint was asked for after it ended.
    Latest,
}

pub struct ResetPlan {
    /// As it was when the checkpoint was judged fresh.
    pub seat: Seat,
    pub checkpoint: Checkpoint,
    pub route: Route,
    pub policy: Policy,
    pub snapshot: CheckpointSnapshot,
    pub note: Option<String>,
    pub retry: Retry,
    /// `None` if the Stop is still to come.
    pub stop: Option<StopRecord>,
    pub launch: Option<Launch>,
    /// The agent's `done` or `waiting`, if the next session is to wait for the user.
    pub declared: Option<Status>,
    pub forced: Option<Forced>,
}

impl ResetPlan {
    /// For a reset in place, of a session as it is now.
    pub fn new(seat: Seat, checkpoint: Checkpoint, route: Route, policy: Policy, token: Token) -> Self {
        let snapshot =
            CheckpointSnapshot { counts: seat.session.counts, token, clean_at: None, carried_workers: Vec::new() };
        let (note, stop, launch, declared, forced) = Default::default();
        Self { seat, checkpoint, route, policy, snapshot, note, retry: Retry::Latest, stop, launch, declared, forced }
    }

    pub fn request(&self, now: Time) -> Request {
        let session = &self.seat.session;
        Request {
            id: RequestId::generate(now, self.seat.request.as_ref()),
            created_at: now,
            seat: self.seat.id,
            place: self.seat.place.clone(),
            session: session.id.clone(),
            mode: session.mode.clone(),
            tokens: session.reading.map(|reading| reading.tokens),
            parent: session.parent().cloned(),
            number: session.resets() + 1,
            retry_of: None,
            checkpoint_sha256: self.checkpoint.sha256(),
            note: self.note.clone(),
            cwd: session.cwd.clone(),
            transcript: session.transcript.clone(),
            transcript_length: None,
            instructions: self.seat.instructions.clone(),
            route: self.route.clone(),
            policy: self.policy,
            snapshot: self.snapshot.clone(),
            launch: self.launch.clone(),
            declared: self.declared,
            forced: self.forced,

            progress: Progress { stages: vec![Reached { stage: Stage::Scheduled, at: now }], ..Progress::default() },
        }
    }
}
