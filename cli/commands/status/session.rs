//! One live session, as `status` shows it.

use std::path::PathBuf;

use ctxswitch_claude::transcript;
use ctxswitch_rules::answer::OpenDialog;
use ctxswitch_rules::chain::{Chain, Phase, State};
use ctxswitch_rules::drive::World;
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::Attention;
use ctxswitch_rules::{BackendName, Pid, RequestId, SessionId};
use ctxswitch_store::{Logs, Seats};
use ctxswitch_supervisor::sessions::{Examiner, Kind};
use ctxswitch_supervisor::summary::{self, Summary};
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
    /// If one is open that can be answered from outside.
    pub dialog: Option<OpenDialog>,
}

impl LiveSession {
    /// A session moves on while it is looked at, and its record of a moment ago then seems at odds with its log and its
    /// transcript. So one that seems to need the user is looked at again if its record has changed meanwhile.
    pub fn new(examiner: &Examiner, chain: &Chain, mut seat: Seat, name: String) -> Self {
        const LOOKS_AGAIN: usize = 3;
        let store = &examiner.context.store;
        let mut found = Self::examine(examiner, chain, seat.clone(), name.clone());
        for _ in 0..LOOKS_AGAIN {
            let now = found.needs_user.then(|| store.seat(seat.id).ok()).flatten();
            let Some(newer) = now.filter(|now| *now != seat && now.session.chain == chain.id) else { break };
            let Ok(mut chain) = store.chain(&chain.id) else { break };
            store.add_news(&mut chain, &newer);
            (found, seat) = (Self::examine(examiner, &chain, newer.clone(), name.clone()), newer);
        }
        found
    }

    fn examine(examiner: &Examiner, chain: &Chain, mut seat: Seat, name: String) -> Self {
        transcript::measure(&mut seat.session);
        let seat = &seat;
        let (context, session) = (&examiner.context, &seat.session);
        let (store, config, live) = (&context.store, &context.config, summary::live(context, seat));
        let ((summary, standing), obstacle) = (Summary::of(store, chain, Some(&live), name), examiner.obstacle(seat));
        let (state, watcher, needs_user) =
            (live.state(), &live.seat.watcher, standing.needs_user || obstacle.is_some());
        let attention = standing.attention.into_iter().chain(obstacle).reduce(Attention::with_obstacle);
        let named = seat.nominations.first();
        let route =
            seat.request.as_ref().and_then(|id| chain.requests.get(id)).map(|record| record.request.route.clone());
        Self {
            attention,
            dialog: (summary.phase == Phase::Dialog).then(|| context.open_dialog(seat)).flatten(),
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
