//! Something that the user should hear of, even if they are not looking at the session.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::place::SeatId;
use crate::reset::Receipt;
use crate::seat::Seat;
use crate::{RequestId, SessionId, Time};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// A request has ended.
    Reset,
    /// A session has stopped, and will not go on by itself.
    Stall,
    /// An agent's own report.
    Checkin,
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
    pub project: PathBuf,
    /// In place of the folder's name.
    pub project_name: Option<String>,
    pub task: Option<String>,
    pub seat: Option<SeatId>,
    pub session: Option<SessionId>,
    pub request_id: Option<RequestId>,
}

impl Notice {
    /// What sinks and the audit log are given. What is not known is empty.
    pub fn fields(&self, at: Time) -> [(&'static str, String); 10] {
        let folder = || self.project.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let (project, task) = (self.project_name.clone().unwrap_or_else(folder), self.task.clone().unwrap_or_default());
        let message = [format!("[{project}]"), self.status.clone(), task.clone(), self.detail.clone()];
        [
            ("at", at.to_string()),
            ("message", message.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" ")),
            ("topic", self.topic.to_string()),
            ("status", self.status.clone()),
            ("detail", self.detail.clone()),
            ("task", task),
            ("project", project),
            ("project_dir", self.project.to_string_lossy().into()),
            ("session_id", self.session.as_ref().map(SessionId::to_string).unwrap_or_default()),
            ("request_id", self.request_id.as_ref().map(RequestId::to_string).unwrap_or_default()),
        ]
    }

    pub fn stall(seat: &Seat, detail: impl Into<String>) -> Self {
        Self {
            topic: Topic::Stall,
            status: "stalled".into(),
            detail: detail.into(),
            needs_user: true,
            project: seat.place.project.clone(),
            project_name: None,
            task: None,
            seat: Some(seat.id),
            session: Some(seat.session.id.clone()),
            request_id: None,
        }
    }

    /// `None` while the request has not ended.
    pub fn outcome(receipt: &Receipt) -> Option<Self> {
        let (request, end) = (&receipt.request, receipt.end.as_ref()?);
        Some(Self {
            topic: Topic::Reset,
            status: end.outcome.to_string(),
            detail: format!("reset {}: {}. {}", end.outcome, receipt.summary(), receipt.advice()),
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
