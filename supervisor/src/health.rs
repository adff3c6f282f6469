//! What a live session is doing, and whether it needs its user.

use std::fmt;

use ctxswitch_rules::Activity;
use ctxswitch_rules::reset::Receipt;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Attention, Input, ResetState, Surroundings, Watcher};
use serde::Serialize;

use crate::context::Context;
use crate::{tasks, telemetry};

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

pub struct Health {
    pub state: State,
    pub attention: Option<Attention>,
    pub watcher: Watcher,
}

/// `receipt` is of the seat's latest request. Nothing is changed.
pub fn of(context: &Context, seat: &Seat, receipt: Option<&Receipt>) -> Health {
    // The Watcher may not have been shown the end of that request yet.
    let mut seat = seat.clone();
    context.watch(&mut seat, Input::Look, Surroundings::default());
    let (session, seen, watcher) = (&seat.session, telemetry::observe(&seat), seat.watcher());
    let latest = receipt.filter(|latest| session.is_part_of(&latest.request));
    let state = match watcher.reset_state() {
        _ if latest.is_some_and(|latest| latest.end.is_none()) && !watcher.is_retrying() => State::Resetting,
        _ if seen.activity.map_or(seen.dialog, |activity| activity == Activity::Waiting) => State::Dialog,
        _ if session.failure.is_some() => State::ApiError,
        _ if seat.paused => State::Paused,
        ResetState::Due(_) | ResetState::Draining { .. } | ResetState::Asked(_) => State::Asked,
        _ if telemetry::is_working(&seen) => State::Working,
        _ => State::Idle,
    };
    let is_unresolved = session.awaited_bootstrap().is_some()
        || session.has_unread_handoff()
        || matches!(watcher.reset_state(), ResetState::Barred { .. });
    let attention = match (state, latest, seat.attention(context.config.limit.at)) {
        (State::Dialog, ..) => Some(Attention::new("a dialog is waiting", "Answer it in the session.")),
        (State::Resetting, Some(latest), said) => {
            about(latest).map(|problem| Attention::new(problem, latest.advice())).or(said)
        }
        (_, Some(latest), said) if latest.has_failed() && is_unresolved => about(latest).map(|failure| match said {
            Some(said) => Attention::new(format!("{failure}; {}", said.problem), said.remedy),
            None => Attention::new(failure, latest.advice()),
        }),
        (.., said) => said,
    };
    let broken_config = || Some(Attention::new(context.config.all_faults().next()?.to_string(), "Fix the config."));
    let set_aside = || tasks::set_aside(context, &seat).filter(|_| state == State::Idle);
    Health { state, attention: attention.or_else(broken_config).or_else(set_aside), watcher }
}

fn about(receipt: &Receipt) -> Option<String> {
    let progress = &receipt.request.progress;
    let warning = progress.warning.as_ref().map(|warning| format!(" ({warning})")).unwrap_or_default();
    let state = receipt.outcome().map_or_else(|| progress.stage().to_string(), |outcome| outcome.to_string());
    Some(format!("{state}: {}{warning}", receipt.reason()?))
}
