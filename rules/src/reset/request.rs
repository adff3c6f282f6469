//! The durable record of one reset.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::launch::{FirstPrompt, Launch, OldSession};
use super::outcome::{End, Reason};
use super::policy::Policy;

use crate::checkpoint::Status;
use crate::forced::Forced;
use crate::hash::Sha256;
use crate::limit::Tokens;
use crate::place::{Mode, Place, SeatId};
use crate::{BackendName, Counts, InvalidText, Line, Opened, Pane, Pid, RequestId, SessionId, Time, Token, texts};

/// The backend that reaches a seat. It never changes within a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub backend: BackendName,
    pub pane: Option<Pane>,
    pub passed_over: Vec<PassedOver>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PassedOver {
    pub backend: BackendName,
    pub why: String,
}

/// The session as it was when the checkpoint was accepted. Any departure from it makes the checkpoint stale.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointSnapshot {
    /// `stops` includes the Stop that the request waits for.
    pub counts: Counts,
    pub token: Token,
    /// When the Stop hook saw nothing typed and nothing queued.
    pub clean_at: Option<Time>,
    /// Agents that were waited for and never reported, named as in [`crate::Telemetry::workers`]. The reset goes ahead
    /// while they run.
    pub carried_workers: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Scheduled,
    /// For a launch: the tab is open, then its process is up, then its session works.
    Opened,
    Started,
    Working,
    /// The handoff is written, and the supervisor waits for the safe boundary.
    Waiting,
    ClearIntent,
    ClearSent,
    Cleared,
    BootstrapIntent,
    BootstrapSent,
    Submitted,
    Acknowledged,
    /// For a launch: the old process has ended. `ClearIntent` came before that.
    Retired,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reached {
    pub stage: Stage,
    pub at: Time,
}

/// The part of a request that changes. Only the supervisor writes it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The supervisor that took it up.
    pub helper_pid: Option<Pid>,
    /// An intent that was certainly not acted on is followed by the stage before it.
    pub stages: Vec<Reached>,
    /// What has kept the supervisor waiting for a while.
    pub waiting_for: Option<Reason>,
    pub handoff_sha256: Option<Sha256>,
    /// Whether the clear was to put the handoff into the new session's first request.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_preloaded: bool,
    pub new_session: Option<SessionId>,
    pub opened: Option<Opened>,
    /// What a send may have left behind.
    pub warning: Option<String>,
    /// Why the handoff may lack some of the user's words.
    pub handoff_warning: Option<String>,
    /// For a launch: the names of the caller's options that the new process was not given.
    pub dropped_options: Vec<String>,
    /// Whether the agent was told to carry on after a refusal.
    pub carried_on: bool,
    pub end: Option<End>,
}

impl Progress {
    pub fn stage(&self) -> Stage {
        self.stages.last().map_or(Stage::Scheduled, |reached| reached.stage)
    }

    pub fn reached(&self, stage: Stage) -> Option<Time> {
        self.stages.iter().rfind(|reached| reached.stage == stage).map(|reached| reached.at)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub created_at: Time,
    pub seat: SeatId,
    pub place: Place,
    pub session: SessionId,
    pub mode: Option<Mode>,
    pub tokens: Option<Tokens>,
    /// The request that created this session.
    pub parent: Option<RequestId>,
    /// This reset's place in its chain, from 1.
    pub number: u32,
    pub retry_of: Option<RequestId>,
    pub checkpoint_sha256: Sha256,
    /// The agent's `--resume` text.
    pub note: Option<String>,
    pub cwd: Option<PathBuf>,
    pub transcript: Option<PathBuf>,
    /// The transcript's length in bytes when the request was made. Input beyond that came after the checkpoint.
    pub transcript_length: Option<u64>,
    pub instructions: Vec<PathBuf>,
    pub route: Route,
    pub policy: Policy,
    pub snapshot: CheckpointSnapshot,
    /// `None` for a reset in place.
    pub launch: Option<Launch>,
    /// The agent's `done` or `waiting`, if the next session is to read its handoff and then wait for the user.
    pub declared: Option<Status>,
    /// Why the agent wrote no checkpoint for it, if it did not.
    pub forced: Option<Forced>,

    pub progress: Progress,
}

impl Request {
    /// The fixed line that starts the next session.
    pub fn bootstrap(&self, handoff: &Path) -> Result<Line, InvalidText> {
        match self.launch.as_ref().filter(|launch| launch.prompt != FirstPrompt::Bootstrap) {
            Some(launch) => texts::launch_prompt(&self.id, &launch.state_copy()),
            None => texts::bootstrap(&self.id, handoff, self.progress.is_preloaded, self.declared.is_some()),
        }
    }

    /// What keeps the agent standing, between the end of its turn and the bootstrap.
    pub fn hold(&self) -> Option<&Reason> {
        let is_standing = matches!(self.progress.stage(), Stage::Waiting | Stage::Working | Stage::Cleared);
        self.progress.waiting_for.as_ref().filter(|_| is_standing)
    }

    /// Whether it only ends its session, with no other to follow.
    pub fn is_stop(&self) -> bool {
        self.launch.as_ref().is_some_and(|launch| launch.opens_nothing)
    }

    /// Whether the `new-session` command has made it, and not the limit.
    pub fn is_new_session(&self) -> bool {
        self.launch.as_ref().is_some_and(|launch| launch.prompt != FirstPrompt::Bootstrap)
    }

    /// Whether it means to clear or end its session.
    pub fn replaces_session(&self) -> bool {
        self.launch.as_ref().is_none_or(|launch| launch.old != OldSession::Keep)
    }

    /// Whether the session that it starts is in another project, and so must get nothing of this one's.
    pub fn is_foreign(&self) -> bool {
        self.launch.as_ref().is_some_and(|launch| launch.is_foreign)
    }

    pub fn continues_chain(&self) -> bool {
        self.replaces_session() && !self.is_foreign()
    }
}

/// What the Stop before a clear said.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopRecord {
    /// Whether the turn ended with no Stop, so that the two lists must come from the transcript.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unlisted: bool,
    pub last_reply: Option<String>,
    /// The part of that which the agent gave before it was asked for a checkpoint.
    pub answer: Option<String>,
    /// One line each.
    pub background: Vec<String>,
    pub schedules: Vec<String>,
}
