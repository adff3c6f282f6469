//! What a live session is doing, and whether it needs its user.

use std::fmt;

use ctxswitch_config::Config;
use ctxswitch_core::checkpoint::Status;
use ctxswitch_core::reset::Receipt;
use ctxswitch_core::seat::{Ask, Seat};
use ctxswitch_core::{Activity, text};
use ctxswitch_store::Store;
use serde::Serialize;

use crate::telemetry;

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

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Serialize)]
pub struct Attention {
    pub problem: String,
    pub remedy: String,
}

pub struct Health {
    pub state: State,
    pub attention: Option<Attention>,
}

struct HealthInputs<'a> {
    store: &'a Store,
    seat: &'a Seat,
    working: bool,
    /// The request that concerns the present session.
    latest: Option<&'a Receipt>,
}

/// `receipt` is of the seat's latest request.
pub fn of(store: &Store, config: &Config, seat: &Seat, receipt: Option<&Receipt>) -> Health {
    let (session, seen) = (&seat.session, telemetry::observe(seat));
    let (working, latest) =
        (telemetry::is_working(&seen), receipt.filter(|latest| session.is_part_of(&latest.request)));
    let state = match &session.ask {
        _ if latest.is_some_and(|latest| latest.end.is_none()) => State::Resetting,
        _ if seen.activity.map_or(seen.dialog, |activity| activity == Activity::Waiting) => State::Dialog,
        _ if session.failure.is_some() => State::ApiError,
        _ if seat.paused => State::Paused,
        Ask::Open(_) | Ask::Due(_) => State::Asked,
        _ if working => State::Working,
        _ => State::Idle,
    };
    Health { state, attention: HealthInputs { store, seat, working, latest }.attention(state, config) }
}

fn about(receipt: &Receipt) -> Option<String> {
    let progress = &receipt.request.progress;
    let warning = progress.warning.as_ref().map(|warning| format!(" ({warning})")).unwrap_or_default();
    let state = receipt.outcome().map_or_else(|| progress.stage().to_string(), |outcome| outcome.to_string());
    Some(format!("{state}: {}{warning}", receipt.reason()?))
}

impl HealthInputs<'_> {
    fn is_dealt_with(&self, failed: &Receipt) -> bool {
        let has_read_handoff =
            self.seat.session.successor_of(&failed.request.id).is_some_and(|successor| successor.has_been_read);
        (has_read_handoff && self.working) || self.store.is_resolved(&failed.request).unwrap_or(false)
    }

    fn attention(&self, state: State, config: &Config) -> Option<Attention> {
        let (session, workers) = (&self.seat.session, self.seat.workers.running());
        let again = format!("`ctxswitch now {}` asks again.", text::head(session.id.as_str(), 8));
        let (problem, remedy) = match (state, self.latest, &session.ask) {
            (State::Resetting, Some(latest), _) => (about(latest)?, latest.advice()),
            (State::Dialog, ..) => ("a dialog is waiting".into(), "Answer it in the session.".into()),
            (State::ApiError, ..) => (
                format!("stopped by an API error ({})", session.failure.as_ref()?),
                "Send it a prompt when that has passed.".into(),
            ),
            (_, Some(latest), _) if latest.has_failed() && !self.is_dealt_with(latest) => {
                (about(latest)?, latest.advice())
            }
            (_, Some(latest), _) if latest.has_failed() && latest.request.session == session.id => (
                format!("it is not reset again after {}", latest.outcome()?),
                "Auto-compact takes over, unless you clear it yourself.".into(),
            ),
            (_, Some(latest), Ask::Spent | Ask::Scheduled(_)) if latest.left_session_intact() => {
                (about(latest)?, again)
            }
            (_, _, Ask::Spent) => ("no further checkpoint will be asked for".into(), again),
            (_, _, Ask::Unreachable(_)) => {
                ("no backend can reach it".into(), "Run `ctxswitch doctor` in its project.".into())
            }
            (State::Asked, ..) if !self.working && !workers.is_empty() => {
                (format!("the reset waits for {}", workers.join(", ")), "If that never ends, stop it there.".into())
            }
            (_, _, Ask::Open(open)) if open.reminded && !self.working => {
                ("it stopped without a checkpoint".into(), again)
            }
            _ if session.declared == Some(Status::Waiting) => {
                ("the agent is waiting for you".into(), "Answer it.".into())
            }
            _ => (config.faults.first()?.to_string(), "Fix the config.".into()),
        };
        Some(Attention { problem, remedy })
    }
}
