//! Telemetry and clear evidence, from hook records, Claude Code's process registry and the transcript.

use std::cell::RefCell;
use std::rc::Rc;

use ctxswitch_claude::process::Role;
use ctxswitch_claude::transcript::{Gap, Position, TranscriptInputs};
use ctxswitch_claude::{process, prompt};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::Request;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{
    Activity, ClearEvidence, RequestId, Sender, SessionId, SessionTelemetry, Telemetry, TelemetryError, Time, Turn,
};
use ctxswitch_store::Store;
use ctxswitch_sys::os;

/// Who sent a prompt, as far as its text shows. In doubt it is the user.
pub(crate) fn sender(seat: &Seat, text: &str) -> Sender {
    let scheduled = !seat.schedules.is_empty() && seat.schedules.contains(&Sha256::of(text.trim()));
    let carried_goal = seat.session.successor.as_ref().and_then(|successor| successor.goal.as_ref());
    let goal_set_again = prompt::goal(text).is_some_and(|goal| carried_goal == Some(&Sha256::of(goal)));
    if scheduled || goal_set_again || prompt::looks_machine_made(text) { Sender::Machine } else { Sender::User }
}

/// The hooks' record with Claude Code's own word beside it.
pub(crate) fn observe(seat: &Seat) -> Telemetry {
    let entry = process::registered(&seat.place.claude_dir, seat.id.pid);
    entry.map_or_else(|| seat.telemetry(), |entry| seat.telemetry_with(&entry.session_id, entry.status, Time::now()))
}

/// Like [`observe`], for a person. Some versions fire nothing on Esc, so a turn can seem to run for ever.
pub(crate) fn is_working(seen: &Telemetry) -> bool {
    seen.activity.map_or(seen.turn == Turn::Running, |activity| activity == Activity::Busy)
}

/// The old session's transcript, read once for the handoff and then followed.
pub(crate) type SharedInputs = Rc<RefCell<TranscriptInputs>>;

struct Watch {
    request: RequestId,
    session: SessionId,
    since: Position,
    inputs: SharedInputs,
}

pub struct HookTelemetry<'a> {
    store: &'a Store,
    seat: SeatId,
    watch: Option<Watch>,
}

impl<'a> HookTelemetry<'a> {
    pub fn new(store: &'a Store, seat: SeatId) -> Self {
        Self { store, seat, watch: None }
    }

    /// Also watches the transcript for input after the request was made.
    pub(crate) fn for_request(store: &'a Store, request: &Request, inputs: SharedInputs) -> Self {
        let length = request.transcript_length.unwrap_or_else(|| inputs.borrow_mut().length_at(request.created_at));
        let since = Position { length, at: request.created_at };
        let watch = Watch { request: request.id.clone(), session: request.session.clone(), since, inputs };
        Self { store, seat: request.seat, watch: Some(watch) }
    }
}

impl SessionTelemetry for HookTelemetry<'_> {
    fn read(&mut self) -> Result<Telemetry, TelemetryError> {
        if !os::is_alive(self.seat) {
            return Err(TelemetryError::Exited);
        }
        self.watch.iter().for_each(|watch| watch.inputs.borrow_mut().refresh());
        let seat = self.store.seat(self.seat).map_err(|error| TelemetryError::Unreadable(error.to_string()))?;
        if Role::of(&seat.place.claude_dir, self.seat.pid).is_abandoned() {
            return Err(TelemetryError::Exited);
        }
        let mut seen = observe(&seat);
        if let Some(watch) = self.watch.as_ref().filter(|watch| watch.session == seat.session.id) {
            if seat.request.as_ref() != Some(&watch.request) {
                return Err(TelemetryError::Unreadable("the session's record no longer names this request".into()));
            }
            let inputs = watch.inputs.borrow();
            if let Some(Gap::Unreadable(why)) = &inputs.gap {
                seen.input_unknown = Some(why.clone());
            }
            if inputs.is_interrupted_after(watch.since) {
                seen.turn = Turn::Interrupted;
            }
            seen.queued_clear = inputs.clear_queued_after(watch.since.length);
            // A `/handoff` that has been acted on is no reason to cancel. In the queue it has no text.
            let (spent, mut in_queue) = (seat.session.handoff_spent, seat.session.handoff_spent);
            let inputs = inputs.input_after(watch.since).filter(|text| match text.is_empty() {
                true => !std::mem::take(&mut in_queue),
                false => !(spent && prompt::is_handoff(text)),
            });
            let senders = inputs.map(|text| sender(&seat, text));
            seen.unseen_input = senders.max_by_key(|sender| *sender == Sender::User);
        }
        Ok(seen)
    }
}

impl ClearEvidence for HookTelemetry<'_> {
    /// The clock can step, so times are not compared. The seat keeps no clear of a session from before its request.
    fn successor(&mut self, old: &SessionId, _since: Time) -> Option<SessionId> {
        self.store.seat(self.seat).ok()?.cleared_into(old)
    }
}
