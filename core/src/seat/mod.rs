//! A seat is one Claude Code process. Its record is folded from the facts that hooks report, and holds ids, times
//! and states only: never a prompt or a tool's arguments.

mod fact;
mod session;
mod watch;
mod workers;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::format::Format;
use crate::hash::Sha256;
use crate::limit::Tokens;
use crate::place::{Nomination, Place, SeatId};
use crate::{RequestId, Sender, SessionId, Telemetry, Time};

pub use fact::*;
pub use session::{ContextSize, HandoffProgress, Session};
pub use watch::{Ask, AskReason, AtStop, FileStamp, OpenAsk, Threshold};
pub use workers::Workers;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clear {
    pub from: SessionId,
    pub to: SessionId,
    pub at: Time,
    /// How many prompts the user had sent in the old session.
    pub user_inputs: u64,
}

/// How sending the agent on through its task list has gone.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct KeepGoingProgress {
    /// How many tasks were finished at the last Stop.
    pub finished: usize,
    /// Stops since that number last rose.
    #[serde(rename = "fruitless")]
    pub stops_without_progress: u8,
    /// Stops since a turn last began with a prompt.
    pub in_a_row: u8,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Seat {
    format: Format,
    pub id: SeatId,
    pub place: Place,
    pub nominations: Vec<Nomination>,
    pub session: Session,
    /// The session before this one, with its count of prompts from the user. Its late events are ignored.
    previous: Option<(SessionId, u64)>,
    /// The latest two, so that a second clear cannot hide the first.
    pub clears: Vec<Clear>,
    /// The latest request made here.
    pub request: Option<RequestId>,
    pub window: Option<Tokens>,
    // These outlive a clear.
    pub workers: Workers,
    pub shells: Vec<TaskId>,
    /// Hashes of scheduled prompts, which arrive looking as if they were typed.
    pub schedules: Vec<Sha256>,
    pub instructions: Vec<PathBuf>,
    pub paused: bool,
    #[serde(rename = "urging")]
    pub keep_going: KeepGoingProgress,
    /// Hashes of the notices that the user gets only once.
    #[serde(rename = "told")]
    notices_shown: Vec<String>,
    pub updated_at: Time,
}

impl Seat {
    const MAX_INSTRUCTIONS: usize = 32;

    pub fn new(id: SeatId, place: Place, session: SessionId, now: Time) -> Self {
        Self {
            format: Format,
            id,
            place,
            nominations: Vec::new(),
            session: Session::new(session),
            previous: None,
            clears: Vec::new(),
            request: None,
            window: None,
            workers: Workers::default(),
            shells: Vec::new(),
            schedules: Vec::new(),
            instructions: Vec::new(),
            paused: false,
            keep_going: KeepGoingProgress::default(),
            notices_shown: Vec::new(),
            updated_at: now,
        }
    }

    /// Folds in one report. Returns false for a late one from the previous session, which changes nothing.
    pub fn apply(&mut self, report: &Report, now: Time) -> bool {
        if report.session != self.session.id {
            if self.previous.as_ref().is_some_and(|(id, _)| *id == report.session)
                && !matches!(report.fact, Fact::Started(_))
            {
                return false;
            }
            let old = std::mem::replace(&mut self.session, Session::new(report.session.clone()));
            self.previous = Some((old.id, old.counts.user_inputs));
        }
        self.updated_at = now;
        if report.worker.is_none() {
            self.window = report.window.or(self.window);
            self.session.apply(report, now);
        }
        self.workers.apply(report);
        match &report.fact {
            Fact::Started(Start::Clear) => self.note_clear(now),
            Fact::Input(Sender::User) => self.keep_going.stops_without_progress = 0,
            Fact::Stopped(stop) => {
                self.shells = stop.shells.clone();
                self.schedules = stop.schedules.clone();
            }
            Fact::Instructions(path)
                if !self.instructions.contains(path) && self.instructions.len() < Self::MAX_INSTRUCTIONS =>
            {
                self.instructions.push(path.clone());
            }
            _ => {}
        }
        true
    }

    fn note_clear(&mut self, at: Time) {
        let to = self.session.id.clone();
        if let Some((from, user_inputs)) =
            self.previous.clone().filter(|_| self.clears.iter().all(|clear| clear.to != to))
        {
            self.clears.truncate(1);
            self.clears.insert(0, Clear { from, to, at, user_inputs });
        }
    }

    pub fn cleared_into(&self, old: &SessionId, since: Time) -> Option<SessionId> {
        self.clears.iter().find(|clear| clear.from == *old && clear.at >= since).map(|clear| clear.to.clone())
    }

    /// Pausing also cancels a request that has not cleared yet.
    pub fn pause(&mut self, paused: bool) {
        self.session.counts.pauses += u64::from(paused);
        self.paused = paused;
    }

    /// True the first time that it is asked about this notice.
    pub fn is_new_notice(&mut self, notice: &str) -> bool {
        let key = Sha256::of(notice).short().to_owned();
        let first = !self.notices_shown.contains(&key);
        if first {
            self.notices_shown.truncate(15);
            self.notices_shown.insert(0, key);
        }
        first
    }

    /// What the hooks alone know.
    pub fn telemetry(&self) -> Telemetry {
        let session = &self.session;
        Telemetry {
            turn: session.turn,
            counts: session.counts,
            tools: session.tools.iter().map(|tool| tool.name.clone()).collect(),
            workers: self.workers.running(),
            shells: self.shells.iter().map(|id| id.0.clone()).collect(),
            dialog: session.dialog,
            bootstrapped: session
                .successor
                .as_ref()
                .filter(|successor| successor.submitted)
                .map(|successor| successor.request.clone()),
            ..Telemetry::new(session.id.clone(), self.updated_at)
        }
    }
}
