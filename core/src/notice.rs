//! Something that the user should hear of, even if they are not looking at the session.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::reset::Cause;
use crate::seat::{Seat, SeatId};
use crate::{RequestId, SessionId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    /// A request has ended.
    Reset,
    /// A session has stopped, and will not go on by itself.
    Stall,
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
    pub seat: Option<SeatId>,
    pub session: Option<SessionId>,
    pub request_id: Option<RequestId>,
}

impl Notice {
    pub fn stall(seat: &Seat, detail: impl Into<String>) -> Self {
        Self {
            topic: Topic::Stall,
            status: "stalled".into(),
            detail: detail.into(),
            needs_user: true,
            project: seat.place.project.clone(),
            seat: Some(seat.id),
            session: Some(seat.session.id.clone()),
            request_id: None,
        }
    }

    /// `None` while the request has not ended.
    pub fn outcome(receipt: &crate::store::Receipt) -> Option<Self> {
        let (request, end) = (&receipt.request, receipt.end.as_ref()?);
        Some(Self {
            topic: Topic::Reset,
            status: end.outcome.to_string(),
            detail: format!("reset {}: {}. {}", end.outcome, end.reason, receipt.advice()),
            needs_user: !matches!(end.reason.cause, Cause::Acknowledged | Cause::UserInput | Cause::MachineInput),
            project: request.place.project.clone(),
            seat: Some(request.seat),
            session: Some(request.session.clone()),
            request_id: Some(request.id.clone()),
        })
    }
}
