//! The reset as a state machine. An event and the time go in; one action comes out. It does no I/O.
//!
//! Whoever runs it must save [`Engine::request`] before a send, and answer [`Event::Unsaved`] if that fails.

use std::time::Duration;

use super::boundary::{self, Verdict};
use super::calm::{self, CALM, Calm};
use super::outcome::{Cause, End, Outcome, Reason};
use super::policy::Evidence;
use super::request::{Reached, Request, Stage};
use super::step::{Action, Event, Observation, Terms};
use crate::clock::{Moment, Steady};
use crate::{
    Activity, BackendError, Clearance, Delivery, Line, Obstacle, Probe, QueuedClear, SessionId, Telemetry,
    TelemetryError, Turn,
};

/// No backend call takes longer.
pub const CALL_BUDGET: Duration = Duration::from_secs(5);
/// A call that starts just before a deadline gets this long, because one that is cut short has an unknown result.
const MIN_BUDGET: Duration = Duration::from_secs(1);
/// A refused send did nothing, so it may be tried again, this often.
const MAX_REFUSALS: u8 = 3;
/// How many times `ack_deadline` the new session's first reply may take.
const SLOW_FIRST_REPLY: u32 = 5;
/// The pause between two tries to take a queued clear back. It is longer than the transcript needs to show the result.
const UNQUEUE_EVERY: Duration = Duration::from_secs(1);
/// A clear through the mod takes a tenth of a second. After this long, the mod is asked what has become of it.
const LOST_AFTER: Duration = Duration::from_millis(1500);
/// A wait that lasts this long is put on record, even if it is for something that ends by itself.
const NOTABLE_WAIT: Duration = Duration::from_secs(1);
/// How long the user's own hooks, such as a test suite, can put a deadline off.
const LONGEST_HOOK: Duration = Duration::from_secs(2 * 3600);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Phase {
    Boundary,
    Confirm,
    Ready(SessionId),
    Ack(SessionId),
}

pub struct Engine {
    request: Request,
    phase: Phase,
    began: Steady,
    /// When the hooks that ran in this phase were last seen at work, or else when it began.
    idle_from: Steady,
    deadline: Steady,
    /// The latest observation; a probe is judged beside it.
    seen: Option<Telemetry>,
    successor: Option<SessionId>,
    /// From the last probe that found the session ready.
    terms: Option<Terms>,
    /// Whether the last probe came from inside Claude Code.
    in_process: bool,
    /// Whether the last send had an unknown result that the backend may yet disprove.
    in_doubt: bool,
    /// An Esc or a pause that came after the clear was sent, and before the new session began.
    halt: Option<Reason>,
    next_probe: Steady,
    next_unqueue: Steady,
    calm: Calm,
    waiting_for: Option<Reason>,
    /// Of the clear, and later of the bootstrap.
    refusals: u8,
}

impl Engine {
    pub fn new(request: Request, now: Moment) -> Self {
        Self {
            phase: Phase::Boundary,
            began: now.steady,
            idle_from: now.steady,
            deadline: now.steady + request.policy.idle_deadline.duration(),
            seen: None,
            successor: None,
            terms: None,
            in_process: false,
            in_doubt: false,
            halt: None,
            next_probe: now.steady,
            next_unqueue: now.steady,
            calm: Calm::new(request.snapshot.clean_at, now),
            waiting_for: None,
            refusals: 0,
            request,
        }
    }

    /// Puts on record why the handoff may lack some of the user's words.
    pub fn warn_of_handoff(&mut self, warning: Option<String>) {
        self.request.progress.handoff_warning = warning;
    }

    pub fn request(&self) -> &Request {
        &self.request
    }

    /// How long a backend call that starts now may take.
    pub fn budget(&self, now: Moment) -> Duration {
        self.deadline.since(now.steady).clamp(MIN_BUDGET, CALL_BUDGET)
    }

    /// Whether the send under way may take its next step.
    pub fn clearance(&self, telemetry: &Result<Telemetry, TelemetryError>, now: Moment) -> Clearance {
        let had_word = self.seen.as_ref().is_some_and(|seen| seen.activity.is_some());
        match self.judge(telemetry, self.terms.as_ref().is_some_and(|terms| terms.past_agents), now) {
            _ if telemetry.as_ref().is_ok_and(|seen| seen.bootstrapped.as_ref() == Some(&self.request.id)) => {
                Clearance::Abort("the bootstrap has arrived".into())
            }
            Err(verdict) => verdict.into(),
            Ok(())
                if self.phase == Phase::Confirm
                    && !telemetry.as_ref().is_ok_and(|seen| boundary::may_unqueue(&self.request, seen)) =>
            {
                Clearance::Abort("the clear no longer waits alone".into())
            }
            Ok(()) if had_word && telemetry.as_ref().is_ok_and(|seen| seen.activity.is_none()) => {
                Clearance::Hold("Claude Code's process registry cannot be read".into())
            }
            Ok(()) => Clearance::Go,
        }
    }

    pub fn step(&mut self, event: Event, now: Moment) -> Action {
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
            Event::Delivered(delivery, left_in_box) => self.delivered(delivery, left_in_box, now),
            Event::Unqueued(delivery) => {
                let is_refused = matches!(delivery, Delivery::Refused(_));
                self.next_unqueue = now.steady + if is_refused { UNQUEUE_EVERY / 4 } else { UNQUEUE_EVERY };
                Ok(Action::Wait(Duration::ZERO))
            }
            Event::Unsaved(why) => {
                self.withdraw_intent(now);
                Err(Verdict::Refuse(Reason::new(Cause::Storage, why)))
            }
        };
        match next {
            Ok(action) => action,
            Err(Verdict::Wait(reason)) if now.steady < self.deadline => {
                self.calm.restart();
                if reason.cause.is_lasting() || now.steady.since(self.began) >= NOTABLE_WAIT {
                    self.request.progress.waiting_for = Some(reason.clone());
                }
                self.waiting_for = Some(reason);
                self.pause(now)
            }
            Err(verdict) => self.fail(verdict.reason(), now),
        }
    }

    /// Quick while a phase is young, since most end within milliseconds.
    fn pause(&self, now: Moment) -> Action {
        Action::Wait((now.steady.since(self.began) / 40).clamp(Duration::from_millis(2), Duration::from_millis(125)))
    }

    /// The reading without the request's carried agents, if only they run. Ending a process would end them too.
    fn without_agents(&self, seen: &Telemetry) -> Option<Telemetry> {
        boundary::without_agents(seen, &self.request.snapshot.carried_workers).filter(|_| self.request.launch.is_none())
    }

    fn judge(
        &self,
        telemetry: &Result<Telemetry, TelemetryError>,
        past_agents: bool,
        now: Moment,
    ) -> Result<(), Verdict> {
        let seen = telemetry.as_ref().map_err(|error| match error {
            TelemetryError::Exited => Verdict::Refuse(Reason::new(Cause::Exited, error.to_string())),
            _ => Verdict::Wait(Reason::new(Cause::NoTelemetry, error.to_string())),
        })?;
        let without_agents = self.without_agents(seen).filter(|_| past_agents);
        let (request, seen) = (&self.request, without_agents.as_ref().unwrap_or(seen));
        match &self.phase {
            Phase::Boundary => boundary::old_session(request, seen, now.wall),
            Phase::Confirm => Ok(()),
            Phase::Ready(session) => {
                self.halt.clone().map_or(Ok(()), |reason| Err(Verdict::Refuse(reason)))?;
                boundary::not_superseded(request, session, seen)?;
                boundary::not_halted(seen, 0)?;
                boundary::fresh_session(session, seen, now.wall)
            }
            Phase::Ack(session) => boundary::not_superseded(request, session, seen),
        }
    }

    fn observed(&mut self, observation: Observation, now: Moment) -> Result<Action, Verdict> {
        let Observation { telemetry, successor, acknowledged } = observation;
        self.seen = telemetry.as_ref().ok().cloned();
        self.successor = successor;
        let bootstrapped = self.seen.as_ref().is_some_and(|seen| seen.bootstrapped.as_ref() == Some(&self.request.id));
        if self.phase == Phase::Confirm && self.halt.is_none() {
            let old = self.seen.as_ref().filter(|seen| seen.session == self.request.session);
            let halted = old.and_then(|seen| boundary::not_halted(seen, self.request.snapshot.counts.pauses).err());
            self.halt = halted.map(Verdict::reason);
        }
        self.allow_for_hooks(now);
        let verdict = self.judge(&telemetry, true, now);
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
                None => verdict.and_then(|()| self.await_clear(now)),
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
                self.allow_for_outage(now);
                verdict.and_then(|()| self.await_proof(now))
            }
            Phase::Boundary | Phase::Ready(_) => verdict.and_then(|()| self.probe(now)),
        }
    }

    /// Time that the user's hooks take is not time in which the session has failed to come to rest.
    fn allow_for_hooks(&mut self, now: Moment) {
        let length = match self.phase {
            Phase::Boundary => self.request.policy.idle_deadline,
            Phase::Ready(_) => self.request.policy.clear_deadline,
            Phase::Confirm | Phase::Ack(_) => return,
        };
        if self.seen.as_ref().is_some_and(boundary::is_in_hooks) && now.steady.since(self.began) < LONGEST_HOOK {
            (self.idle_from, self.deadline) = (now.steady, self.deadline.max(now.steady + length.duration()));
        }
    }

    /// The new session cannot acknowledge while the API is down. Our retries have a deadline of their own, and Claude
    /// Code's, which come first, show only as a first reply that takes long.
    fn allow_for_outage(&mut self, now: Moment) {
        let Some(seen) = self.seen.as_ref().filter(|seen| seen.bootstrapped.is_some()) else { return };
        let (length, is_unanswered) =
            (self.request.policy.ack_deadline.duration(), seen.counts.work + seen.counts.stops == 0);
        if seen.is_retrying {
            self.deadline = now.steady + length;
        } else if is_unanswered && seen.turn == Turn::Running && seen.activity == Some(Activity::Busy) {
            self.deadline = (now.steady + length).min(self.began + length * SLOW_FIRST_REPLY).max(self.deadline);
        }
    }

    /// A turn can begin just before a typed clear arrives. The clear then waits behind that turn, and would erase it.
    fn await_clear(&mut self, now: Moment) -> Result<Action, Verdict> {
        let Some(seen) = self.seen.clone().filter(|seen| seen.session == self.request.session) else {
            return self.await_proof(now);
        };
        if seen.queued_clear == Some(QueuedClear::TakenBack) {
            self.reach(Stage::Waiting, now);
            self.phase = Phase::Boundary;
            let overtaken =
                Reason::new(Cause::MachineInput, "a turn began just before the clear, which was taken back");
            let refusal = boundary::old_session(&self.request, &seen, now.wall)
                .err()
                .filter(|verdict| matches!(verdict, Verdict::Refuse(_)));
            return Err(refusal.unwrap_or(Verdict::Refuse(overtaken)));
        }
        let is_due =
            boundary::may_unqueue(&self.request, &seen) && (self.next_unqueue..self.deadline).contains(&now.steady);
        self.terms.clone().filter(|_| is_due).map_or_else(|| self.await_proof(now), |terms| Ok(Action::Unqueue(terms)))
    }

    /// Waits for a send to show its effect. Meanwhile the backend is asked whether one in doubt has failed.
    fn await_proof(&self, now: Moment) -> Result<Action, Verdict> {
        let may_be_lost = self.in_doubt
            || (self.in_process && self.phase == Phase::Confirm && now.steady.since(self.began) >= LOST_AFTER);
        let probe_is_due = may_be_lost && (self.next_probe..self.deadline).contains(&now.steady);
        if probe_is_due { Ok(Action::Probe) } else { Err(self.missing_proof()) }
    }

    fn missing_proof(&self) -> Verdict {
        match self.seen.as_ref().map(|seen| seen.turn) {
            _ if self.phase == Phase::Confirm && self.seen.as_ref().is_some_and(|seen| seen.queued_clear.is_some()) => {
                waiting(
                    Cause::ClearUnconfirmed,
                    "the clear waits behind a turn, and the handoff will have what that does",
                )
            }
            _ if self.phase == Phase::Confirm => {
                waiting(Cause::ClearUnconfirmed, "no new session began after the clear")
            }
            _ if self.request.progress.stage() < Stage::Submitted => {
                waiting(Cause::BootstrapUnseen, "the new session did not receive the bootstrap")
            }
            Some(Turn::Failed) => waiting(Cause::ApiError, "an API error ended the new session's turn"),
            Some(Turn::Interrupted) => waiting(Cause::Interrupted, "the user interrupted the new session"),
            _ => waiting(Cause::NoAck, "the new session did not acknowledge its handoff"),
        }
    }

    fn probe(&mut self, now: Moment) -> Result<Action, Verdict> {
        if now.steady >= self.deadline {
            let late = || Reason::new(Cause::Busy, "the session was not ready in time");
            return Err(Verdict::Wait(self.waiting_for.take().unwrap_or_else(late)));
        }
        Ok(if now.steady < self.next_probe { self.pause(now) } else { Action::Probe })
    }

    fn probed(&mut self, probe: Result<Probe, BackendError>, now: Moment) -> Result<Action, Verdict> {
        // A probe can start a process, so a long wait makes few.
        self.next_probe =
            now.steady + (now.steady.since(self.began).saturating_sub(CALM) / 3).min(Duration::from_secs(3));
        if matches!(self.phase, Phase::Confirm | Phase::Ack(_)) && self.successor.is_none() {
            if self.phase == Phase::Confirm && probe.as_ref().is_ok_and(|probe| self.has_lost_clear(probe, now)) {
                return Err(Verdict::Refuse(Reason::new(
                    Cause::ClearUnconfirmed,
                    "the mod was loaded again, and the clear did not come",
                )));
            }
            let failed = probe.is_ok_and(|probe| probe.last_send_failed);
            return Err(if failed { self.send_failed(now) } else { self.missing_proof() });
        }
        let probe = probe.map_err(|error| match error {
            BackendError::NotHosted(why) => Verdict::Refuse(Reason::new(Cause::PaneChanged, why)),
            other => waiting(Cause::BackendUnavailable, &other.to_string()),
        })?;
        if self.phase == Phase::Confirm {
            let agreed = self.successor.clone().filter(|session| probe.session.as_ref() == Some(session));
            let disagrees = || waiting(Cause::ClearUnconfirmed, "the backend does not report the new session");
            return agreed.map(|session| self.cleared(session, now)).ok_or_else(disagrees);
        }
        let terms = self.terms_of_send(probe, now)?;
        if self.phase == Phase::Boundary
            && let Some(rest) = self.calm.still_needed(&terms.token, now.steady)
        {
            self.next_probe = now.steady + rest;
            return Ok(self.pause(now));
        }
        self.terms = Some(terms);
        Ok(Action::Verify)
    }

    /// A mod that is loaded again drops a clear that it has taken on. That is no proof, so none is sent again, but the agent
    /// need not stand until the deadline.
    fn has_lost_clear(&self, probe: &Probe, now: Moment) -> bool {
        let is_at_rest = probe.session.as_ref() == Some(&self.request.session)
            && probe.activity.is_some_and(|it| it != Activity::Busy);
        let is_reloaded =
            probe.nothing_since_start && self.terms.as_ref().is_some_and(|terms| terms.token != probe.token);
        is_at_rest && is_reloaded && now.steady.since(self.began) >= LOST_AFTER
    }

    /// The terms on which the next send may be made, or what the probe shows to be in its way.
    fn terms_of_send(&mut self, mut probe: Probe, now: Moment) -> Result<Terms, Verdict> {
        let clearing = self.phase == Phase::Boundary;
        let seen =
            self.seen.clone().ok_or_else(|| waiting(Cause::NoTelemetry, "the session's record cannot be read"))?;
        // A clear that is typed at a busy session is queued, and then erases whatever runs before it.
        let without_agents = self.without_agents(&seen).filter(|_| (probe.in_process || !clearing) && !probe.in_turn);
        let past_agents = without_agents.is_some();
        let hindered = probe.obstacle.is_some_and(|obstacle| obstacle != Obstacle::LooksBusy);
        if hindered || past_agents || probe.token != self.request.snapshot.token {
            self.calm.distrust_stop();
        } else if !probe.in_process {
            self.calm.distrust_slow_stop(now.steady);
        }
        self.in_process = probe.in_process;
        self.judge(&Ok(seen.clone()), past_agents, now)?;
        if past_agents && probe.activity == Some(Activity::Busy) {
            probe.activity = Some(Activity::Shell);
        }
        let past_draft = probe.in_process
            && probe.obstacle == Some(Obstacle::Draft)
            && (!clearing || probe.draft_age.is_some_and(|age| self.outwait_draft(age, now)));
        probe.obstacle.take_if(|_| past_draft);
        let session = if let Phase::Ready(session) = &self.phase { session } else { &self.request.session };
        boundary::obstructed(session, &without_agents.unwrap_or(seen), &probe)?;
        if clearing {
            self.check_identity(&probe)?;
        }
        // Only a transcript can prove that it has arrived.
        let preloads =
            clearing && probe.takes_note && self.request.launch.is_none() && self.request.transcript_length > Some(0);
        Ok(Terms { token: probe.token, past_draft, past_agents, preloads })
    }

    /// Whether a draft of this age is abandoned. If it is not yet, the next probe and the deadline allow for when it
    /// will be. Ending a process would destroy its draft, so a launch never passes one.
    fn outwait_draft(&mut self, age: Duration, now: Moment) -> bool {
        if self.request.launch.is_some() {
            return false;
        }
        let policy = &self.request.policy;
        let abandoned_at = calm::abandoned_at(age, policy, now.steady);
        if abandoned_at > now.steady {
            self.next_probe = self.next_probe.min(abandoned_at);
            self.deadline = calm::deadline_with_draft(self.idle_from + policy.idle_deadline.duration(), abandoned_at);
        }
        abandoned_at <= now.steady
    }

    fn check_identity(&self, probe: &Probe) -> Result<(), Verdict> {
        if probe.activity.is_some() && probe.token != self.request.snapshot.token && !probe.nothing_since_start {
            // Hooks name real input at once, and then the request ends with that as its cause.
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

    fn send(&mut self, now: Moment) -> Action {
        let Some(terms) = self.terms.clone() else { return self.pause(now) };
        match self.phase {
            Phase::Boundary => {
                self.request.progress.is_preloaded = terms.preloads;
                self.reach(Stage::ClearIntent, now);
                Action::Clear(terms)
            }
            Phase::Ready(_) => {
                self.reach(Stage::BootstrapIntent, now);
                Action::Bootstrap(terms)
            }
            Phase::Confirm | Phase::Ack(_) => self.pause(now),
        }
    }

    fn delivered(&mut self, delivery: Delivery, left_in_box: Option<Line>, now: Moment) -> Result<Action, Verdict> {
        if let Delivery::Refused(why) = delivery {
            self.withdraw_intent(now);
            self.request.progress.warning = left_in_box.map(|line| format!("`{line}` may be left in the input box"));
            return Err(self.refused(why));
        }
        let policy = self.request.policy;
        self.request.progress.warning = if let Delivery::Unknown(why) = &delivery { Some(why.clone()) } else { None };
        self.in_doubt = self.in_process && delivery != Delivery::Sent;
        match self.phase.clone() {
            Phase::Boundary if self.request.is_stop() => return Ok(self.stopped(delivery, now)),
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
            Phase::Confirm | Phase::Ack(_) => {}
        }
        Ok(Action::Wait(Duration::ZERO))
    }

    fn refused(&mut self, why: String) -> Verdict {
        self.refusals += 1;
        self.calm.distrust_stop();
        let reason = Reason::new(Cause::SendRefused, why);
        if self.refusals < MAX_REFUSALS { Verdict::Wait(reason) } else { Verdict::Refuse(reason) }
    }

    /// Goes back to before a send that is proved to have done nothing.
    fn send_failed(&mut self, now: Moment) -> Verdict {
        let policy = self.request.policy;
        let why = self.request.progress.warning.take().unwrap_or_default();
        let (stage, phase, length) = match self.phase.clone() {
            Phase::Ack(session) => (Stage::Cleared, Phase::Ready(session), policy.clear_deadline),
            _ => (Stage::Waiting, Phase::Boundary, policy.idle_deadline),
        };
        self.reach(stage, now);
        self.enter(phase, length.duration(), now);
        self.refused(why)
    }

    fn withdraw_intent(&mut self, now: Moment) {
        match self.request.progress.stage() {
            Stage::ClearIntent => self.reach(Stage::Waiting, now),
            Stage::BootstrapIntent => self.reach(Stage::Cleared, now),
            _ => {}
        }
    }

    fn cleared(&mut self, session: SessionId, now: Moment) -> Action {
        self.reach(Stage::Cleared, now);
        self.request.progress.new_session = Some(session.clone());
        self.refusals = 0;
        self.enter(Phase::Ready(session), self.request.policy.clear_deadline.duration(), now);
        Action::Wait(Duration::ZERO)
    }

    fn handed_over(&mut self, now: Moment) -> Action {
        self.end(Outcome::Resumed, Reason::new(Cause::HandedOver, "the new session is working"), now);
        Action::Finish
    }

    fn stopped(&mut self, delivery: Delivery, now: Moment) -> Action {
        if delivery == Delivery::Sent {
            self.reach(Stage::Retired, now);
            self.end(Outcome::Resumed, Reason::new(Cause::Exited, "the session has ended, as it asked to"), now);
        } else {
            self.end(Outcome::ClearUncertain, Reason::new(Cause::ClearUnconfirmed, "the session may still run"), now);
        }
        Action::Finish
    }

    fn fail(&mut self, reason: Reason, now: Moment) -> Action {
        if self.request.progress.reached(Stage::Working).is_some() {
            self.request.progress.warning = Some(format!("the old session was not ended: {reason}"));
            return self.handed_over(now);
        }
        let outcome = match self.phase {
            Phase::Boundary => Outcome::NotCleared,
            Phase::Confirm => Outcome::ClearUncertain,
            Phase::Ready(_) | Phase::Ack(_) => Outcome::ClearedNotResumed,
        };
        self.end(outcome, reason, now);
        Action::Finish
    }

    fn end(&mut self, outcome: Outcome, reason: Reason, now: Moment) {
        self.request.progress.waiting_for = None;
        self.request.progress.end = Some(End { outcome, reason, at: now.wall });
    }

    fn reach(&mut self, stage: Stage, now: Moment) {
        let progress = &mut self.request.progress;
        progress.stages.push(Reached { stage, at: now.wall });
        progress.waiting_for = None;
        // The session took the text, so none is left in the box.
        if matches!(stage, Stage::Cleared | Stage::Submitted) {
            (progress.warning, self.in_doubt) = (None, false);
        }
    }

    fn enter(&mut self, phase: Phase, length: Duration, now: Moment) {
        (self.phase, self.waiting_for, self.idle_from) = (phase, None, now.steady);
        (self.began, self.deadline, self.next_probe) = (now.steady, now.steady + length, now.steady);
    }
}

fn waiting(cause: Cause, detail: &str) -> Verdict {
    Verdict::Wait(Reason::new(cause, detail))
}
