//! Something that the user should hear of, even if they are not looking at the session.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::place::SeatId;
use crate::reset::{Cause, Outcome, Receipt};
use crate::seat::Seat;
use crate::{RequestId, SessionId, Time, text};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// A request has ended.
    Reset,
    /// A session has stopped, and will not go on by itself.
    Stall,
    /// An agent's own report.
    Checkin,
    /// The agent has ended its work or its turn. The status says which: `finished` or `replied`.
    Finished,
    Question,
    /// A process has ended in mid-work.
    Crash,
    /// A budget is used up, or resets change nothing.
    Budget,
}

impl Topic {
    pub const ALL: [Self; 7] =
        [Self::Reset, Self::Stall, Self::Checkin, Self::Finished, Self::Question, Self::Crash, Self::Budget];
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Notice {
    pub topic: Topic,
    /// One word, such as an outcome.
    pub status: String,
    pub detail: String,
    /// Whether it is worth interrupting the user in their terminal.
    pub needs_user: bool,
    /// A dialog, or a `waiting` checkpoint, is a stall, and also goes to a sink that takes only questions.
    #[serde(default)]
    pub awaits_answer: bool,
    /// Whether it is about an API error, which the chain's log has already.
    #[serde(default)]
    pub is_of_error: bool,
    pub project: PathBuf,
    /// The chain's name, once it has been looked up.
    pub name: Option<String>,
    /// In place of the folder's name.
    pub project_name: Option<String>,
    pub task: Option<String>,
    pub seat: Option<SeatId>,
    pub session: Option<SessionId>,
    pub request_id: Option<RequestId>,
}

/// A section of a Slack message holds 3,000 characters.
const MAX_MESSAGE: usize = 2900;

impl Notice {
    /// What sinks and the audit log are given. What is not known is empty.
    pub fn fields(&self, at: Time) -> [(&'static str, String); 11] {
        let folder = || self.project.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (project, task) = (self.project_name.clone().unwrap_or_else(folder), self.task.clone().unwrap_or_default());
        let name = self.project_name.as_ref().or(self.name.as_ref()).unwrap_or(&project).clone();
        let message = match self.topic {
            Topic::Checkin => vec![format!("[{name}]"), self.status.clone(), task.clone(), self.detail.clone()],
            _ => vec![format!("[{name}]"), self.sentence()],
        };
        let message = Vec::from_iter(message.into_iter().filter(|part| !part.is_empty())).join(" ");
        [
            ("at", at.to_string()),
            ("message", text::clip(&message, MAX_MESSAGE).into()),
            ("topic", self.topic.to_string()),
            ("status", self.status.clone()),
            ("detail", self.detail.clone()),
            ("task", task),
            ("name", name),
            ("project", project),
            ("project_dir", self.project.to_string_lossy().into()),
            ("session_id", self.session.as_ref().map(SessionId::to_string).unwrap_or_default()),
            ("request_id", self.request_id.as_ref().map(RequestId::to_string).unwrap_or_default()),
        ]
    }

    pub fn sentence(&self) -> String {
        text::sentence(&self.detail)
    }

    pub fn is_for(&self, topics: &[Topic]) -> bool {
        topics.contains(&self.topic) || (self.awaits_answer && topics.contains(&Topic::Question))
    }

    pub fn stall(seat: &Seat, detail: impl Into<String>) -> Self {
        Self::about(Topic::Stall, seat, detail)
    }

    /// With the agent's own words, if they are kept.
    pub fn quoting(topic: Topic, seat: &Seat, what: &str, words: Option<&str>) -> Self {
        Self::about(
            topic,
            seat,
            words.map_or(what.into(), |words| format!("{what}: {}", text::clip(&text::one_line(words), 400))),
        )
    }

    pub fn waiting(seat: &Seat, what: &str, question: Option<&str>) -> Self {
        Self { awaits_answer: true, ..Self::quoting(Topic::Stall, seat, what, question) }
    }

    pub fn about(topic: Topic, seat: &Seat, detail: impl Into<String>) -> Self {
        Self { seat: Some(seat.id), ..Self::in_session(topic, &seat.place.project, &seat.session.id, detail) }
    }

    pub fn in_session(topic: Topic, project: &Path, session: &SessionId, detail: impl Into<String>) -> Self {
        Self { session: Some(session.clone()), ..Self::in_project(topic, project, detail) }
    }

    pub fn in_project(topic: Topic, project: &Path, detail: impl Into<String>) -> Self {
        Self {
            topic,
            status: if topic == Topic::Stall { "stalled".into() } else { topic.to_string() },
            detail: detail.into(),
            needs_user: topic != Topic::Finished,
            awaits_answer: false,
            is_of_error: false,
            name: None,
            project: project.into(),
            project_name: None,
            task: None,
            seat: None,
            session: None,
            request_id: None,
        }
    }

    /// `None` while the request has not ended.
    pub fn outcome(receipt: &Receipt) -> Option<Self> {
        let (request, end) = (&receipt.request, receipt.end.as_ref()?);
        let what = match (end.outcome, end.reason.cause) {
            (Outcome::Resumed, _) => "is done",
            (Outcome::NotCleared, Cause::UserInput | Cause::Interrupted | Cause::Paused) => "was cancelled",
            (Outcome::NotCleared, _) => "did not happen",
            (_, Cause::UserInput | Cause::Interrupted | Cause::Paused) => "gave way to the user",
            // Each of these is a deadline, after which a reset in place can still come to a good end.
            (_, Cause::ClearUnconfirmed | Cause::BootstrapUnseen | Cause::NoAck)
            | (_, Cause::Busy | Cause::Dialog | Cause::Draft | Cause::Obscured)
                if request.launch.is_none() =>
            {
                "is taking longer than expected"
            }
            _ => "went wrong",
        };
        let detail = match (end.outcome, receipt.warning()) {
            (Outcome::Resumed, _) if request.is_stop() => receipt.summary(),
            (outcome, _) if request.is_stop() => {
                format!("a stop {what} ({outcome}): {}. {}", receipt.summary(), receipt.advice())
            }
            (Outcome::Resumed, _) if !request.replaces_session() => {
                "a further session has been started, and works".into()
            }
            (outcome, _) if !request.replaces_session() => {
                format!("a further session was not started ({outcome}): {}", receipt.summary())
            }
            (Outcome::Resumed, None) => format!("reset {} {what}, and the new session has taken over", request.number),
            (Outcome::Resumed, Some(warning)) => format!("reset {} {what}, but {warning}", request.number),
            (outcome, _) => format!("a reset {what} ({outcome}): {}. {}", receipt.summary(), receipt.advice()),
        };
        Some(Self {
            topic: Topic::Reset,
            status: end.outcome.to_string(),
            detail,
            awaits_answer: false,
            is_of_error: false,
            name: None,
            needs_user: receipt.needs_user(),
            project: request.place.project.clone(),
            project_name: None,
            task: None,
            seat: Some(request.seat),
            session: Some(request.session.clone()),
            request_id: Some(request.id.clone()),
        })
    }
}
