//! One live session, as `status` shows it.

use std::path::PathBuf;

use ctxswitch_config::Config;
use ctxswitch_core::checkpoint::Status;
use ctxswitch_core::limit::Tokens;
use ctxswitch_core::reset::{Finding, Outcome};
use ctxswitch_core::seat::{Ask, Seat};
use ctxswitch_core::{Activity, BackendName, Pid, RequestId, SessionId};
use ctxswitch_hooks::telemetry;
use serde::Serialize;

use super::receipt::Shown;
use crate::wiring::Wiring;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Idle,
    Working,
    Dialog,
    ApiError,
    Asked,
    Resetting,
    Paused,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Serialize)]
pub struct Attention {
    pub problem: String,
    pub remedy: String,
}

#[derive(Serialize)]
pub struct LiveSession {
    pub session_id: SessionId,
    pub pid: Pid,
    pub project: PathBuf,
    pub pane: Option<String>,
    pub backend: Option<BackendName>,
    pub tokens: Option<Tokens>,
    pub limit: Tokens,
    pub state: State,
    pub resets: u32,
    pub request_id: Option<RequestId>,
    pub attention: Option<Attention>,
}

impl LiveSession {
    pub fn new(wiring: &Wiring, seat: &Seat) -> Self {
        let Wiring { store, config } = wiring;
        let (session, seen) = (&seat.session, telemetry::observe(seat));
        let receipt = seat.request.as_ref().and_then(|id| store.receipt(id).ok());
        let latest = receipt.as_ref().map(|receipt| Shown::new(store, receipt)).filter(|latest| {
            latest.session_id == session.id
                || session.heir.as_ref().is_some_and(|heir| heir.request == latest.request_id)
        });
        let state = match &session.ask {
            _ if latest.as_ref().is_some_and(|latest| latest.outcome.is_none()) => State::Resetting,
            _ if seen.activity.map_or(seen.dialog, |activity| activity == Activity::Waiting) => State::Dialog,
            _ if session.failure.is_some() => State::ApiError,
            _ if seat.paused => State::Paused,
            Ask::Open(_) | Ask::Due(_) => State::Asked,
            _ if telemetry::is_working(&seen) => State::Working,
            _ => State::Idle,
        };
        let named = seat.nominations.first();
        let route = receipt.map(|receipt| receipt.request.route);
        Self {
            attention: attention(seat, config, state, telemetry::is_working(&seen), latest.as_ref()),
            session_id: session.id.clone(),
            pid: seat.id.pid,
            project: seat.place.project.clone(),
            pane: route
                .as_ref()
                .and_then(|route| route.pane.as_ref())
                .or(named.map(|named| &named.pane))
                .map(|pane| pane.id.clone()),
            backend: route.map(|route| route.backend).or_else(|| wiring.backends().likely(seat)),
            tokens: session.reading.map(|reading| reading.tokens),
            limit: seat.limit(config.limit.at),
            state,
            resets: session.heir.as_ref().map_or(0, |heir| heir.resets),
            request_id: seat.request.clone(),
        }
    }
}

fn attention(seat: &Seat, config: &Config, state: State, working: bool, latest: Option<&Shown>) -> Option<Attention> {
    let session = &seat.session;
    let again = format!("`ctxswitch now {}` asks again.", ctxswitch_core::text::head(session.id.as_str(), 8));
    let about = |latest: &Shown| {
        let warning = latest.warning.as_ref().map(|warning| format!(" ({warning})")).unwrap_or_default();
        format!("{}: {}{warning}", latest.state(), latest.reason.as_deref().unwrap_or_default())
    };
    let recovered = |latest: &Shown| {
        latest.recoveries.iter().any(|entry| matches!(entry.finding, Finding::Submitted | Finding::AlreadySubmitted))
            || session.heir.as_ref().is_some_and(|heir| heir.request == latest.request_id && heir.settled && working)
    };
    let (problem, remedy) = match (state, latest, &session.ask) {
        (State::Resetting, Some(latest), _) => (about(latest), latest.reason.as_ref().map(|_| latest.advice.clone())?),
        (State::Dialog, ..) => ("a dialog is waiting".into(), "Answer it in the session.".into()),
        (State::ApiError, ..) => (
            format!("stopped by an API error ({})", session.failure.as_ref()?),
            "Send it a prompt when that has passed.".into(),
        ),
        (_, Some(latest), _) if latest.outcome > Some(Outcome::NotCleared) && !recovered(latest) => {
            (about(latest), latest.advice.clone())
        }
        (_, Some(latest), Ask::Spent | Ask::Scheduled(_)) if latest.retry_eligible => (about(latest), again),
        (_, _, Ask::Spent) => ("no further checkpoint will be asked for".into(), again),
        (_, _, Ask::Unreachable(_)) => {
            ("no backend can reach it".into(), "Run `ctxswitch doctor` in its project.".into())
        }
        (_, _, Ask::Open(open)) if open.reminded && !working => ("it stopped without a checkpoint".into(), again),
        _ if session.declared == Some(Status::Waiting) => ("the agent is waiting for you".into(), "Answer it.".into()),
        _ => (config.faults.first()?.to_string(), "Fix the config.".into()),
    };
    Some(Attention { problem, remedy })
}
