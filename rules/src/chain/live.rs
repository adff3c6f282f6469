//! What can be seen of a process that runs a session of a chain.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::limit::LimitSetting;
use crate::reset::{Reason, Receipt};
use crate::seat::Seat;
use crate::watcher::{Attention, ResetState};
use crate::{Activity, Turn};

/// What a live session is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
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

/// What can be seen of a process that runs a session of the chain.
pub struct Live {
    pub seat: Seat,
    /// Claude Code's own word, which is later than that of the hooks.
    pub activity: Option<Activity>,
    /// Whether the supervisor has set itself a time to do something.
    pub has_wake_up: bool,
    /// Whether a prompt has come so lately that Claude Code's word may not have caught up.
    pub has_just_moved: bool,
    /// How long it waits for a retry or a quota.
    pub goes_on_in: Option<Duration>,
    /// Whether there is evidence that its work is finished.
    pub is_accomplished: bool,
    /// Whether it works for a shift.
    pub is_worker: bool,
    /// Of the latest request that was made for this session, or that created it.
    pub receipt: Option<Receipt>,
    pub limit: LimitSetting,
    /// What is wrong outside the session, such as its config.
    pub trouble: Option<Attention>,
}

impl Live {
    pub(super) fn has_dialog(&self) -> bool {
        let Seat { dialogs, watcher, .. } = &self.seat;
        let is_limit_menu =
            self.seat.may_show_limit_menu() && (watcher.waits_only_for_api() || watcher.awaited_quota().is_some());
        // Claude Code makes offers of its own between turns. They say nothing of a worker's task.
        let is_offer = self.is_worker && dialogs.is_empty() && self.seat.session.turn != Turn::Running;
        self.activity.map_or(!dialogs.is_empty(), |activity| activity == Activity::Waiting)
            && !is_limit_menu
            && !is_offer
    }

    pub fn state(&self) -> State {
        let Seat { session, watcher, paused, .. } = &self.seat;
        match watcher.reset_state() {
            _ if self.receipt.as_ref().is_some_and(|it| it.end.is_none()) && !watcher.is_retrying() => State::Resetting,
            _ if self.has_dialog() => State::Dialog,
            _ if session.failure.is_some() => State::ApiError,
            _ if *paused => State::Paused,
            ResetState::Due(_) | ResetState::Draining { .. } | ResetState::Asked(_) => State::Asked,
            // Some versions fire nothing on Esc, so by the hooks alone a turn can seem to run for ever.
            _ if self.activity.map_or(session.turn == Turn::Running, |it| it == Activity::Busy) => State::Working,
            _ => State::Idle,
        }
    }

    /// What a reset waits for while the agent stands.
    pub fn hold(&self) -> Option<String> {
        let Seat { watcher, workers, .. } = &self.seat;
        let is_draining = matches!(watcher.reset_state(), ResetState::Draining { .. });
        let agents = Some(workers.running()).filter(|names| is_draining && !names.is_empty());
        let of_request = self.receipt.as_ref().filter(|it| it.end.is_none()).and_then(|it| it.request.hold());
        of_request.map(Reason::to_string).or(agents.map(|names| format!("still running: {}", names.join(", "))))
    }

    pub(super) fn attention(&self) -> Option<Attention> {
        let Seat { session, watcher, .. } = &self.seat;
        let is_unresolved = session.awaited_bootstrap().is_some()
            || session.has_unread_handoff()
            || matches!(watcher.reset_state(), ResetState::Barred { .. });
        let attention = match (self.state(), &self.receipt, self.seat.attention(self.limit)) {
            _ if self.has_dialog() => {
                Some(Attention::for_answer("a dialog is waiting", "`ctxswitch attach` goes to it."))
            }
            (State::Resetting, Some(latest), said) => {
                let takes_its_time = |reason: &Reason| reason.cause.passes_by_itself();
                let waits_for = about(latest).filter(|_| !latest.reason().is_some_and(takes_its_time));
                waits_for.map(|it| Attention::new(it, latest.advice())).or(said)
            }
            // A deadline has passed, and yet the first reply may be on its way.
            (State::Working, _, None) if session.has_unread_handoff() => None,
            (_, Some(latest), said) if latest.has_failed() && is_unresolved => {
                about(latest).map(|failure| match said {
                    Some(said) => Attention::new(format!("{failure}; {}", said.problem), said.remedy),
                    None => Attention::new(failure, latest.advice()),
                })
            }
            (.., said) => said,
        };
        attention.or_else(|| self.trouble.clone())
    }
}

fn about(receipt: &Receipt) -> Option<String> {
    let progress = &receipt.request.progress;
    let warning = progress.warning.as_ref().map(|warning| format!(" ({warning})")).unwrap_or_default();
    let state = receipt.outcome().map_or_else(|| progress.stage().to_string(), |outcome| outcome.to_string());
    Some(format!("{state}: {}{warning}", receipt.reason()?))
}
