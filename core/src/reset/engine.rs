//! The reset as a state machine. An event and the time go in; one action comes out. It does no I/O.
//!
//! Whoever runs it must save [`Engine::request`] before a send, and answer [`Event::Unsaved`] if that fails.

use std::time::Duration;

use super::boundary::{self, Verdict};
use super::{Cause, End, Evidence, Outcome, Reached, Reason, Request, Stage};
use crate::hash::Sha256;
use crate::{
    BackendError, Clearance, Counts, Delivery, Obstacle, Probe, SessionId, Telemetry, TelemetryError, Time, Token, Turn,
};

/// No backend call takes longer.
pub const CALL_BUDGET: Duration = Duration::from_secs(5);
/// The transcript lags by about 120 ms, and it alone shows some input, such as a queued `!command`. Calm must last
/// this long before a clear, unless the Stop hook saw an untouched input box no longer ago than this.
pub const CALM: Duration = Duration::from_millis(300);
/// A refused send did nothing, so it may be tried again, this often.
const MAX_REFUSALS: u8 = 3;
/// A wait that lasts this long is put on record.
const NOTABLE_WAIT: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Observation {
    pub telemetry: Result<Telemetry, TelemetryError>,
    /// The session that replaced the old one after the intent.
    pub successor: Option<SessionId>,
    pub acknowledged: bool,
}

#[derive(Debug, Clone)]
pub enum Event {
    Observed(Observation),
    /// The first event of a launch: whether the new session was seen working.
    Launched(Result<(), Reason>),
    HandoffWritten(Result<Sha256, String>),
    Probed(Result<Probe, BackendError>),
    Verified(Result<(), Reason>),
    Delivered(Delivery),
    /// The request could not be saved, so the send was not made.
    Unsaved(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Observe after this long.
    Wait(Duration),
    WriteHandoff,
    Probe,
    /// Hash the checkpoint and the handoff again.
    Verify,
    Clear(Token),
    Bootstrap(Token),
    CarryOn(Token),
    Finish,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Phase {
    Boundary,
    Confirm,
    Ready(SessionId),
    Ack(SessionId),
    /// The outcome is recorded. What remains is not to leave the agent stranded.
    CarryOn,
}

pub struct Engine {
    request: Request,
    phase: Phase,
    began: Time,
    deadline: Time,
    /// The latest observation; a probe is judged beside it.
    seen: Option<Telemetry>,
    successor: Option<SessionId>,
    token: Option<Token>,
    next_probe: Time,
    calm_since: Option<Time>,
    /// Whether a probe has seen the user's hand since the Stop.
    disturbed: bool,
    waiting_for: Option<Reason>,
    refusals: u8,
}

impl Engine {
    pub fn new(request: Request) -> Self {
        let began = request.created_at;
        Self {
            deadline: began + request.policy.idle_deadline.duration(),
            request,
            phase: Phase::Boundary,
            began,
            seen: None,
            successor: None,
            token: None,
            next_probe: began,
            calm_since: None,
            disturbed: false,
            waiting_for: None,
            refusals: 0,
        }
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    /// How long a backend call that starts now may take.
    pub fn budget(&self, now: Time) -> Duration {
        self.deadline.since(now).min(CALL_BUDGET)
    }

    /// Whether the send under way may take its next step.
    pub fn clearance(&self, telemetry: &Result<Telemetry, TelemetryError>, now: Time) -> Clearance {
        let had_word = self.seen.as_ref().is_some_and(|seen| seen.activity.is_some());
        match self.judge(telemetry, now) {
            _ if telemetry.as_ref().is_ok_and(|seen| seen.bootstrapped.as_ref() == Some(&self.request.id)) => {
                Clearance::Abort("the bootstrap has arrived".into())
            }
            Err(verdict) => verdict.into(),
            Ok(()) if had_word && telemetry.as_ref().is_ok_and(|seen| seen.activity.is_none()) => {
                Clearance::Hold("Claude Code's process registry cannot be read".into())
            }
            Ok(()) => Clearance::Go,
        }
    }

    pub fn step(&mut self, event: Event, now: Time) -> Action {
        let next = match event {
            Event::Observed(observation) => self.observed(observation, now),
            Event::Launched(Ok(())) if self.request.replaces_session() => Ok(Action::Wait(Duration::ZERO)),
            Event::Launched(Ok(())) => Ok(self.handed_over(now)),
            Event::Launched(Err(reason)) => Err(Verdict::Refuse(reason)),
            Event::HandoffWritten(Ok(sha256)) => {
                self.request.progress.handoff_sha256 = Some(sha256);
                self.reach(Stage::Waiting, now);
                Ok(Action::Wait(Duration::ZERO))
            }
            Event::HandoffWritten(Err(why)) => Err(Verdict::Refuse(Reason::new(Cause::Storage, why))),
            Event::Probed(probe) => self.probed(probe, now),
            Event::Verified(verified) => verified.map_err(Verdict::Refuse).map(|()| self.send(now)),
            Event::Delivered(delivery) => self.delivered(delivery, now),
            Event::Unsaved(why) => {
                self.withdraw_intent(now);
                Err(Verdict::Refuse(Reason::new(Cause::Storage, why)))
            }
        };
        match next {
            Ok(action) => action,
            Err(Verdict::Wait(reason)) if now < self.deadline => {
                self.calm_since = None;
                if now.since(self.began) >= NOTABLE_WAIT && self.phase != Phase::CarryOn {
                    self.request.progress.waiting_for = Some(reason.clone());
                }
                self.waiting_for = Some(reason);
                self.pause(now)
            }
            Err(verdict) => self.fail(verdict.reason(), now),
        }
    }

    /// Quick while a phase is young, since most end within milliseconds.
    fn pause(&self, now: Time) -> Action {
        Action::Wait((now.since(self.began) / 40).clamp(Duration::from_millis(2), Duration::from_millis(125)))
    }

    fn judge(&self, telemetry: &Result<Telemetry, TelemetryError>, now: Time) -> Result<(), Verdict> {
        let seen = telemetry.as_ref().map_err(|error| match error {
            TelemetryError::Exited => Verdict::Refuse(Reason::new(Cause::Exited, error.to_string())),
            TelemetryError::Unreadable(why) => Verdict::Wait(Reason::new(Cause::NoTelemetry, why)),
        })?;
        let request = &self.request;
        let refuse = |cause, detail| Err(Verdict::Refuse(Reason::new(cause, detail)));
        match &self.phase {
            Phase::Boundary => boundary::old_session(request, seen, now),
            Phase::Confirm => Ok(()),
            Phase::Ready(session) => boundary::fresh_session(session, seen, now),
            Phase::Ack(session) if seen.session != *session => {
                refuse(Cause::SessionChanged, "the new session was replaced before it acknowledged")
            }
            Phase::Ack(_) => Ok(()),
            Phase::CarryOn
                if (Counts { pauses: request.snapshot.counts.pauses, ..seen.counts }) != request.snapshot.counts
                    || seen.unseen_input.is_some() =>
            {
                refuse(Cause::LaterWork, "the session has moved on")
            }
            Phase::CarryOn => boundary::idle_session(&request.session, seen, now),
        }
    }

    fn observed(&mut self, observation: Observation, now: Time) -> Result<Action, Verdict> {
        let Observation { telemetry, successor, acknowledged } = observation;
        self.seen = telemetry.as_ref().ok().cloned();
        self.successor = successor;
        let bootstrapped = self.seen.as_ref().is_some_and(|seen| seen.bootstrapped.as_ref() == Some(&self.request.id));
        let verdict = self.judge(&telemetry, now);
        match &self.phase {
            Phase::Boundary if self.request.progress.stage() == Stage::Scheduled => {
                let stopped = self.seen.as_ref().is_some_and(|seen| seen.counts == self.request.snapshot.counts);
                match verdict {
                    Err(Verdict::Refuse(_)) => verdict.map(|()| Action::Finish),
                    Err(wait) if !stopped => Err(wait),
                    _ => Ok(Action::WriteHandoff),
                }
            }
            Phase::Confirm => match self.successor.clone() {
                Some(_) if self.request.policy.evidence == Evidence::Strict => verdict.and_then(|()| self.probe(now)),
                Some(session) => Ok(self.cleared(session, now)),
                None => verdict.and(Err(waiting(Cause::ClearUnconfirmed, "no new session began after the clear"))),
            },
            // The user can press Enter on our line, or `recover` can.
            Phase::Ready(session) if bootstrapped => {
                self.enter(Phase::Ack(session.clone()), self.request.policy.ack_deadline.duration(), now);
                Ok(Action::Wait(Duration::ZERO))
            }
            Phase::Ack(_) => {
                if (bootstrapped || acknowledged) && self.request.progress.stage() < Stage::Submitted {
                    self.reach(Stage::Submitted, now);
                }
                if acknowledged {
                    self.reach(Stage::Acknowledged, now);
                    self.end(
                        Outcome::Resumed,
                        Reason::new(Cause::Acknowledged, "the new session has its handoff"),
                        now,
                    );
                    return Ok(Action::Finish);
                }
                verdict.and(Err(self.missing_ack()))
            }
            Phase::Boundary | Phase::Ready(_) | Phase::CarryOn => verdict.and_then(|()| self.probe(now)),
        }
    }

    fn missing_ack(&self) -> Verdict {
        match self.seen.as_ref().map(|seen| seen.turn) {
            _ if self.request.progress.stage() < Stage::Submitted => {
                waiting(Cause::BootstrapUnseen, "the new session did not receive the bootstrap")
            }
            Some(Turn::Failed) => waiting(Cause::ApiError, "an API error ended the new session's turn"),
            Some(Turn::Interrupted) => waiting(Cause::Interrupted, "the user interrupted the new session"),
            _ => waiting(Cause::NoAck, "the new session did not acknowledge its handoff"),
        }
    }

    fn probe(&mut self, now: Time) -> Result<Action, Verdict> {
        if now >= self.deadline {
            let late = || Reason::new(Cause::Busy, "the session was not ready in time");
            return Err(Verdict::Wait(self.waiting_for.take().unwrap_or_else(late)));
        }
        Ok(if now < self.next_probe { self.pause(now) } else { Action::Probe })
    }

    fn probed(&mut self, probe: Result<Probe, BackendError>, now: Time) -> Result<Action, Verdict> {
        // A probe can start a process, so a long wait makes few.
        self.next_probe = now + (now.since(self.began).saturating_sub(CALM) / 3).min(Duration::from_secs(3));
        let mut probe = probe.map_err(|error| match error {
            BackendError::NotHosted(why) => Verdict::Refuse(Reason::new(Cause::PaneChanged, why)),
            other => waiting(Cause::BackendUnavailable, &other.to_string()),
        })?;
        let unread = || waiting(Cause::NoTelemetry, "the session's record cannot be read");
        if self.phase == Phase::Confirm {
            let agreed = self.successor.clone().filter(|session| probe.session.as_ref() == Some(session));
            let disagrees = || waiting(Cause::ClearUnconfirmed, "the backend does not report the new session");
            return agreed.map(|session| self.cleared(session, now)).ok_or_else(disagrees);
        }
        self.disturbed |= probe.obstacle.is_some_and(|obstacle| obstacle != Obstacle::LooksBusy);
        if probe.in_process && self.phase != Phase::Boundary {
            probe.obstacle.take_if(|obstacle| *obstacle == Obstacle::Draft);
        }
        let session = if let Phase::Ready(session) = &self.phase { session } else { &self.request.session };
        boundary::obstructed(session, self.seen.as_ref().ok_or_else(unread)?, &probe)?;
        if self.phase == Phase::Boundary {
            self.check_identity(&probe)?;
            if let Some(rest) = self.calm_still_needed(now) {
                self.next_probe = now + rest;
                return Ok(self.pause(now));
            }
        }
        self.token = Some(probe.token);
        Ok(if self.phase == Phase::CarryOn { self.send(now) } else { Action::Verify })
    }

    fn check_identity(&self, probe: &Probe) -> Result<(), Verdict> {
        if probe.activity.is_some() && probe.token != self.request.snapshot.token {
            // Hooks name real input at once. If this is all there is by the deadline, the backend was restarted.
            return Err(waiting(Cause::SendRefused, "the backend saw a change after the checkpoint"));
        }
        match &probe.session {
            _ if self.request.policy.evidence != Evidence::Strict => Ok(()),
            Some(session) if *session == self.request.session => Ok(()),
            _ => Err(Verdict::Refuse(Reason::new(
                Cause::NoStrictEvidence,
                "evidence is strict, and the backend does not report this session's id",
            ))),
        }
    }

    /// How much longer the calm must last.
    fn calm_still_needed(&mut self, now: Time) -> Option<Duration> {
        let just_seen_clean = !self.disturbed && self.request.snapshot.clean_at.is_some_and(|at| now.since(at) <= CALM);
        let calm = now.since(*self.calm_since.get_or_insert(now));
        (!just_seen_clean && calm < CALM).then(|| CALM - calm)
    }

    fn send(&mut self, now: Time) -> Action {
        let Some(token) = self.token.take() else { return self.pause(now) };
        match self.phase {
            Phase::Boundary => {
                self.reach(Stage::ClearIntent, now);
                Action::Clear(token)
            }
            Phase::Ready(_) => {
                self.reach(Stage::BootstrapIntent, now);
                Action::Bootstrap(token)
            }
            Phase::CarryOn => Action::CarryOn(token),
            Phase::Confirm | Phase::Ack(_) => self.pause(now),
        }
    }

    fn delivered(&mut self, delivery: Delivery, now: Time) -> Result<Action, Verdict> {
        if let Delivery::Refused(why) = delivery {
            self.withdraw_intent(now);
            self.refusals += 1;
            self.disturbed = true;
            let reason = Reason::new(Cause::SendRefused, why);
            return Err(if self.refusals < MAX_REFUSALS { Verdict::Wait(reason) } else { Verdict::Refuse(reason) });
        }
        let policy = self.request.policy;
        self.request.progress.warning = if let Delivery::Unknown(why) = &delivery { Some(why.clone()) } else { None };
        match self.phase.clone() {
            // For a launch, the clear is the end of the old process.
            Phase::Boundary if self.request.launch.is_some() => {
                if delivery == Delivery::Sent {
                    self.reach(Stage::Retired, now);
                }
                return Ok(self.handed_over(now));
            }
            Phase::Boundary => {
                self.reach(Stage::ClearSent, now);
                self.enter(Phase::Confirm, policy.clear_deadline.duration(), now);
            }
            Phase::Ready(session) => {
                self.reach(Stage::BootstrapSent, now);
                self.enter(Phase::Ack(session), policy.ack_deadline.duration(), now);
            }
            _ => {
                self.request.progress.carried_on = delivery == Delivery::Sent;
                return Ok(Action::Finish);
            }
        }
        Ok(Action::Wait(Duration::ZERO))
    }

    fn withdraw_intent(&mut self, now: Time) {
        match self.request.progress.stage() {
            Stage::ClearIntent => self.reach(Stage::Waiting, now),
            Stage::BootstrapIntent => self.reach(Stage::Cleared, now),
            _ => {}
        }
    }

    fn cleared(&mut self, session: SessionId, now: Time) -> Action {
        self.reach(Stage::Cleared, now);
        self.request.progress.new_session = Some(session.clone());
        self.enter(Phase::Ready(session), self.request.policy.clear_deadline.duration(), now);
        Action::Wait(Duration::ZERO)
    }

    fn handed_over(&mut self, now: Time) -> Action {
        self.end(Outcome::Resumed, Reason::new(Cause::HandedOver, "the new session is working"), now);
        Action::Finish
    }

    fn fail(&mut self, reason: Reason, now: Time) -> Action {
        if self.request.progress.reached(Stage::Working).is_some() {
            self.request.progress.warning = Some(format!("the old session was not ended: {reason}"));
            return self.handed_over(now);
        }
        let outcome = match self.phase {
            Phase::Boundary => Outcome::NotCleared,
            Phase::Confirm => Outcome::ClearUncertain,
            Phase::Ready(_) | Phase::Ack(_) => Outcome::ClearedNotResumed,
            Phase::CarryOn => return Action::Finish,
        };
        let stranded = outcome == Outcome::NotCleared && reason.cause.strands_agent();
        self.end(outcome, reason, now);
        if !stranded {
            return Action::Finish;
        }
        self.enter(Phase::CarryOn, self.request.policy.clear_deadline.duration(), now);
        Action::Wait(CALM)
    }

    fn end(&mut self, outcome: Outcome, reason: Reason, at: Time) {
        self.request.progress.waiting_for = None;
        self.request.progress.end = Some(End { outcome, reason, at });
    }

    fn reach(&mut self, stage: Stage, at: Time) {
        let progress = &mut self.request.progress;
        progress.stages.push(Reached { stage, at });
        progress.waiting_for = None;
        // The session took the text, so none is left in the box.
        progress.warning.take_if(|_| matches!(stage, Stage::Cleared | Stage::Submitted));
    }

    fn enter(&mut self, phase: Phase, length: Duration, now: Time) {
        (self.phase, self.began, self.deadline, self.next_probe) = (phase, now, now + length, now);
        (self.waiting_for, self.refusals) = (None, 0);
    }
}

fn waiting(cause: Cause, detail: &str) -> Verdict {
    Verdict::Wait(Reason::new(cause, detail))
}
