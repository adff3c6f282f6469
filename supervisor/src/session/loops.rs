//! Another Stop hook can keep a session going in a loop. If it keeps its state by session id, a reset ends it.

use ctxswitch_claude::transcript;
use ctxswitch_rules::SessionId;
use ctxswitch_rules::drive::{self, World};
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::RunState;
use ctxswitch_rules::{Activity, Turn};
use ctxswitch_store::Logs;

use crate::context::Context;

/// How many resets back the loop's last block is looked for. Each may have come before any other Stop.
const MAX_RESETS: usize = 50;

#[derive(Default)]
pub(crate) struct Loops {
    /// The latest session that needs no further look.
    settled: Option<SessionId>,
}

/// Whether a reset has overridden another hook's block, with no word from the user since.
fn was_overridden(context: &Context, seat: &Seat) -> bool {
    let Ok(chain) = context.store.chain(&seat.session.chain) else { return false };
    let request = |id| chain.requests.get(id).map(|record| &record.request);
    let earlier = std::iter::successors(seat.session.parent().and_then(request), |later| {
        request(later.parent.as_ref().filter(|_| later.snapshot.counts.user_inputs == 0)?)
    });
    earlier
        .take(MAX_RESETS)
        .filter_map(|request| request.transcript.as_ref())
        .any(|path| transcript::has_blocked_stop(path, true))
}

impl Loops {
    /// Tells the user when a new session has stopped, and nothing has blocked it. Returns whether to look again soon.
    pub fn attend(&mut self, context: &Context, seat: &Seat) -> bool {
        let session = &seat.session;
        let has_stopped =
            session.turn == Turn::Over && session.counts.stops > 0 && *seat.watcher.run_state() == RunState::Idle;
        let is_resetting = seat.request.as_ref().is_some_and(|id| session.successor_of(id).is_none());
        if !has_stopped || is_resetting || self.settled.as_ref() == Some(&session.id) {
            return false;
        }
        let is_alive = || session.transcript.as_deref().is_some_and(|path| transcript::has_blocked_stop(path, false));
        if session.counts.user_inputs == 0 && was_overridden(context, seat) && !is_alive() {
            if drive::observe(context, seat).activity == Some(Activity::Busy) {
                return true;
            }
            let why = "your loop may have ended: a reset overrode another Stop hook's block, and the new session has \
                stopped with nothing blocking it. Start the loop again if it keeps its state by session id";
            context.announce(&Notice::stall(seat, why));
        }
        self.settled = Some(session.id.clone());
        false
    }
}
