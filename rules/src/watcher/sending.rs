//! Submitting one line to an idle session. Every restart goes through here.

use super::signals::SendResult;
use crate::clock::Clock;
use crate::reset::{self, CALL_BUDGET, Cause, Reason, Verdict};
use crate::seat::Seat;
use crate::{
    Activity, Attempt, Backend, Clearance, Counts, Delivery, Line, Obstacle, Probe, SessionId, SessionTelemetry,
    Telemetry, Turn,
};

/// A backend with what it has just seen, or why none answers.
type Reached<'a> = Result<(Probe, Box<dyn Backend + 'a>), Reason>;

/// One try at a line that the Watcher has called for.
pub struct Sending<'a> {
    telemetry: &'a mut dyn SessionTelemetry,
    clock: &'a dyn Clock,
    /// The session as the Watcher saw it. Any change since then calls the try off.
    session: &'a SessionId,
    counts: Counts,
    /// Whether the turn is taken to be over although running agents keep Claude Code busy. After a blocked Stop, or
    /// with a turn on record, that needs a long silence.
    past_agents: bool,
}

impl<'a> Sending<'a> {
    /// `seat` is the record from which the Watcher decided.
    pub fn to(seat: &'a Seat, telemetry: &'a mut dyn SessionTelemetry, clock: &'a dyn Clock) -> Self {
        let (session, watcher) = (&seat.session, &seat.watcher);
        let (after_block, overdue) = watcher.owed().map_or((false, false), |owed| (owed.after_block, owed.overdue));
        let past_agents = overdue || (!after_block && session.turn != Turn::Running);
        Self { telemetry, clock, session: &session.id, counts: session.counts, past_agents }
    }

    /// `reach` is called only once the session is idle, because a probe can start a process.
    pub fn submit<'b>(
        mut self,
        line: &Line,
        users_words: Option<&str>,
        reach: impl FnOnce() -> Reached<'b>,
    ) -> SendResult {
        self.try_to_submit(line, users_words, reach).map_or_else(SendResult::Held, |()| SendResult::Sent)
    }

    fn try_to_submit<'b>(
        &mut self,
        line: &Line,
        users_words: Option<&str>,
        reach: impl FnOnce() -> Reached<'b>,
    ) -> Result<(), Reason> {
        let seen = self.look().map_err(Verdict::reason)?;
        let (mut probe, mut backend) = reach()?;
        let past_agents = self.is_held_by_agents(&seen) && !probe.in_turn;
        probe.activity = probe
            .activity
            .map(|activity| if past_agents && activity == Activity::Busy { Activity::Idle } else { activity });
        // One backend submits past a draft, and one that types refuses any that is not our own line.
        let draft = probe.obstacle.take_if(|obstacle| *obstacle == Obstacle::Draft);
        probe.obstacle.take_if(|obstacle| past_agents && *obstacle == Obstacle::LooksBusy);
        reset::obstructed(self.session, &seen, &probe).map_err(Verdict::reason)?;
        let mut recheck = || self.look().map_or_else(Into::into, |_| Clearance::Go);
        let mut attempt = Attempt::new(&probe.token, &mut recheck, CALL_BUDGET);
        (attempt.past_agents, attempt.users_words) = (past_agents, users_words);
        match backend.submit(line, attempt) {
            Delivery::Sent | Delivery::Unknown(_) => Ok(()),
            Delivery::Refused(why) => Err(Reason::new(draft.map_or(Cause::SendRefused, |_| Cause::Draft), why)),
        }
    }

    fn is_held_by_agents(&self, seen: &Telemetry) -> bool {
        self.past_agents && !seen.workers.is_empty()
    }

    /// The session, if it is as it was and at rest.
    fn look(&mut self) -> Result<Telemetry, Verdict> {
        let mut seen =
            self.telemetry.read().map_err(|error| Verdict::Wait(Reason::new(Cause::NoTelemetry, error.to_string())))?;
        if seen.session != *self.session || seen.counts != self.counts {
            return Err(Verdict::Refuse(Reason::new(Cause::Busy, "the session has moved on")));
        }
        // A prompt that was blocked, and a turn whose last hook failed, are on record as running for ever.
        let is_idle = matches!(seen.activity, Some(Activity::Idle | Activity::Shell));
        if is_idle || seen.turn != Turn::Running || self.is_held_by_agents(&seen) {
            (seen.turn, seen.tools, seen.dialog) = (Turn::Over, Vec::new(), seen.dialog && !is_idle);
        }
        if self.is_held_by_agents(&seen) && seen.activity == Some(Activity::Busy) {
            seen.activity = Some(Activity::Shell);
        }
        reset::idle_session(self.session, &seen, self.clock.now()).map(|()| seen)
    }
}
