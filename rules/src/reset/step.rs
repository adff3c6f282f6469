//! What goes into one step of the engine, and what comes out.

use std::time::Duration;

use super::outcome::Reason;
use crate::hash::Sha256;
use crate::{BackendError, Delivery, Line, Probe, SessionId, Telemetry, TelemetryError, Token};

#[derive(Debug, Clone)]
pub struct Observation {
    pub telemetry: Result<Telemetry, TelemetryError>,
    /// The session that replaced the old one after the intent.
    pub successor: Option<SessionId>,
    pub acknowledged: bool,
}

#[derive(Debug, Clone)]
pub enum Event {
    Observed(Observation),
    /// The first event of a launch: whether the new session was seen working.
    Launched(Result<(), Reason>),
    HandoffWritten(Result<Sha256, String>),
    Probed(Result<Probe, BackendError>),
    Verified(Result<(), Reason>),
    /// How a send ended, and the text that it may have left in the input box.
    Delivered(Delivery, Option<Line>),
    /// How the try to take a queued clear back ended.
    Unqueued(Delivery),
    /// The request could not be saved, so the send was not made.
    Unsaved(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Observe after this long.
    Wait(Duration),
    WriteHandoff,
    Probe,
    /// Hash the checkpoint and the handoff again.
    Verify,
    Clear(Terms),
    /// Take the clear back out of Claude Code's queue.
    Unqueue(Terms),
    Bootstrap(Terms),
    Finish,
}

/// The engine's part of an [`crate::Attempt`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Terms {
    pub token: Token,
    pub past_draft: bool,
    pub past_agents: bool,
    /// Whether a clear takes the handoff with it.
    pub preloads: bool,
}
