//! One live session, as `status` shows it.

use std::path::PathBuf;

use ctxswitch_core::chain::ChainId;
use ctxswitch_core::limit::Tokens;
use ctxswitch_core::seat::Seat;
use ctxswitch_core::watcher::Attention;
use ctxswitch_core::{BackendName, Pid, RequestId, SessionId};
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::health::{self, Health, State};
use ctxswitch_supervisor::sessions::Kind;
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
    pub chain_id: ChainId,
    pub supervisor_pid: Option<Pid>,
    pub resets: u32,
    pub request_id: Option<RequestId>,
    pub attention: Option<Attention>,
}

impl LiveSession {
    pub fn new(context: &Context, seat: &Seat) -> Self {
        let Context { store, config } = context;
        let session = &seat.session;
        let receipt = seat.request.as_ref().and_then(|id| store.receipt(id).ok());
        let Health { state, attention, watcher } = health::of(context, seat, receipt.as_ref());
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
            chain_id: store.chain_of(&session.id),
            supervisor_pid: store.supervisor_of(seat.id).map(|holder| holder.process.pid),
            resets: session.successor.as_ref().map_or(0, |successor| successor.resets),
            request_id: seat.request.clone(),
        }
    }
}
