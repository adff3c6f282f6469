//! Telemetry and evidence of a clear, from the seat's record, Claude Code's registry and the transcript.

use super::storage::{Logs, Seats};
use super::world::{Job, World};
use crate::place::SeatId;
use crate::reset::Request;
use crate::seat::Seat;
use crate::{ClearEvidence, SessionId, SessionTelemetry, Telemetry, TelemetryError, Time};

/// The hooks' record with Claude Code's own word beside it.
pub fn observe(world: &impl World, seat: &Seat) -> Telemetry {
    world
        .registered(seat)
        .map_or_else(|| seat.telemetry(), |it| seat.telemetry_with(&it.session, it.activity, world.now()))
}

pub(super) struct SeatTelemetry<'a, W> {
    pub world: &'a W,
    pub seat: SeatId,
    /// With these, the transcript is also watched for what came after the request was made.
    pub request: Option<(&'a Request, &'a dyn Job)>,
}

impl<W: World> SessionTelemetry for SeatTelemetry<'_, W> {
    fn read(&mut self) -> Result<Telemetry, TelemetryError> {
        if !self.world.store().is_alive(self.seat) {
            return Err(TelemetryError::Exited);
        }
        // This can be slow, and the record must be the latest word.
        self.request.iter().for_each(|(_, job)| job.read_transcript());
        let seat = self.world.store().seat(self.seat).map_err(|error| TelemetryError::Unreadable(error.to_string()))?;
        if self.world.is_abandoned(&seat) {
            return Err(TelemetryError::Exited);
        }
        let mut seen = observe(self.world, &seat);
        if let Some((request, job)) = self.request.filter(|(request, _)| request.session == seat.session.id) {
            if seat.request.as_ref() != Some(&request.id) {
                return Err(TelemetryError::Unreadable("the session's record no longer names this request".into()));
            }
            job.add_transcript(&seat, &mut seen);
        }
        Ok(seen)
    }
}

impl<W: World> ClearEvidence for SeatTelemetry<'_, W> {
    /// The clock can step, so times are not compared. The seat keeps no clear of a session from before its request.
    fn successor(&mut self, old: &SessionId, _since: Time) -> Option<SessionId> {
        let (store, request) = (self.world.store(), self.request?.0);
        // A record that was made again has no clears.
        let by_log = |seat: &Seat| {
            seat.session.successor_of(&request.id).and_then(|_| store.request(&request.id).ok()?.created.clone())
        };
        store.seat(self.seat).ok().and_then(|seat| seat.cleared_into(old).or_else(|| by_log(&seat)))
    }
}
