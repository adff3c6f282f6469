//! One live session, as `status` shows it.

use std::path::PathBuf;

use ctxswitch_rules::journal::Phase;
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Attention, ResetState};
use ctxswitch_rules::{BackendName, Pid, RequestId, SessionId};
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::health::{self, Health, State};
use ctxswitch_supervisor::sessions::Kind;
use ctxswitch_supervisor::summary::Summary;
use serde::Serialize;

#[derive(Serialize)]
pub struct LiveSession {
    pub session_id: SessionId,
    pub pid: Pid,
    pub project: PathBuf,
    pub kind: Kind,
    pub pane: Option<String>,
    pub backend: Option<BackendName>,
    pub tokens: Option<Tokens>,
    pub limit: Tokens,
    pub state: State,
    /// The two regions of the Watcher.
    pub reset_state: &'static str,
    pub run_state: &'static str,
    #[serde(flatten)]
    pub summary: Summary,
    pub needs_user: bool,
    pub supervisor_pid: Option<Pid>,
    pub resets: u32,
    pub request_id: Option<RequestId>,
    pub attention: Option<Attention>,
}

impl LiveSession {
    pub fn new(context: &Context, seat: &Seat, mut summary: Summary) -> Self {
        let Context { store, config } = context;
        let session = &seat.session;
        let receipt = seat.request.as_ref().and_then(|id| store.receipt(id).ok());
        let Health { state, attention, watcher } = health::of(context, seat, receipt.as_ref());
        // Claude Code's own word on a dialog is later than that of the hooks.
        if (state == State::Dialog) != (summary.phase == Phase::Dialog) {
            (summary.phase, summary.question) =
                (if state == State::Dialog { Phase::Dialog } else { Phase::Working }, None);
        }
        let goes_on = match watcher.reset_state() {
            ResetState::Draining { .. } | ResetState::Backoff { until: Some(_), .. } => summary.phase == Phase::Working,
            _ => false,
        };
        let is_retried = summary.phase == Phase::Retrying && watcher.waits_only_for_api() && !seat.paused;
        let needs_user = summary.phase == Phase::Question || (attention.is_some() && !goes_on && !is_retried);
        let named = seat.nominations.first();
        let route = receipt.map(|receipt| receipt.request.route);
        Self {
            attention,
            session_id: session.id.clone(),
            pid: seat.id.pid,
            kind: Kind::of(seat),
            project: seat.place.project.clone(),
            pane: route
                .as_ref()
                .and_then(|route| route.pane.as_ref())
                .or(named.map(|named| &named.pane))
                .map(|pane| pane.id.clone()),
            backend: route.map(|route| route.backend).or_else(|| context.backends().likely(seat)),
            tokens: session.reading.map(|reading| reading.tokens),
            limit: seat.limit(config.limit.at),
            state,
            reset_state: watcher.reset_state().name(),
            run_state: watcher.run_state().name(),
            summary,
            needs_user,
            supervisor_pid: store.supervisor_of(seat.id).map(|holder| holder.process.pid),
            resets: session.resets(),
            request_id: seat.request.clone(),
        }
    }
}
