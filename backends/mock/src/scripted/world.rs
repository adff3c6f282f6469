//! The state of a session in memory, and how the scenario moves it as virtual time passes.

use std::time::Duration;

use ctxswitch_core::{
    Activity, BackendError, Delivery, Line, Obstacle, Probe, RequestId, SessionId, Telemetry, TelemetryError, Time,
    Token, Turn,
};

use crate::events;
use crate::scenario::{Call, CallCounts, Effect, Faults, Happening, Scenario};
use crate::screen::Screen;
use crate::sent::Sent;

/// Virtual time starts at the same moment in every run.
const START_MILLIS: i64 = 1_800_000_000_000;

/// What a backend can send.
pub enum Input {
    Clear,
    Line(Line),
}

enum Due {
    Scripted(Happening),
    Sent(Input),
}

struct Clear {
    from: SessionId,
    to: SessionId,
    at: Time,
}

pub struct World {
    scenario: Scenario,
    calls: CallCounts,
    /// The truth about the session. Its `as_of` is the present.
    truth: Telemetry,
    screen: Screen,
    has_draft: bool,
    has_exited: bool,
    /// What has yet to happen, soonest first.
    agenda: Vec<(Time, Due)>,
    clears: Vec<Clear>,
    bootstrap: Option<(RequestId, Line)>,
    pub sent: Vec<Sent>,
}

impl World {
    pub fn new(scenario: Scenario) -> std::io::Result<Self> {
        let mut world = Self {
            calls: CallCounts::default(),
            truth: Telemetry::new(events::new_session()?, Time::from_millis(START_MILLIS)),
            screen: scenario.screen,
            has_draft: !scenario.draft.is_empty(),
            has_exited: false,
            agenda: Vec::new(),
            clears: Vec::new(),
            bootstrap: None,
            sent: Vec::new(),
            scenario,
        };
        for event in world.scenario.event.clone() {
            world.schedule(Duration::from_millis(event.at_ms.into()), Due::Scripted(event.happening));
        }
        Ok(world)
    }

    pub fn now(&self) -> Time {
        self.truth.as_of
    }

    pub fn advance(&mut self, duration: Duration) {
        let until = self.now() + duration;
        while self.agenda.first().is_some_and(|(at, _)| *at <= until) {
            let (at, due) = self.agenda.remove(0);
            self.truth.as_of = at;
            match due {
                Due::Scripted(happening) => self.happen(happening),
                Due::Sent(input) => self.receive(input),
            }
        }
        self.truth.as_of = until;
    }

    fn schedule(&mut self, delay: Duration, due: Due) {
        let at = self.now() + delay;
        self.agenda.insert(self.agenda.partition_point(|(other, _)| *other <= at), (at, due));
        self.advance(Duration::ZERO);
    }

    fn happen(&mut self, happening: Happening) {
        let truth = &mut self.truth;
        match happening {
            Happening::Draft => self.has_draft = true,
            Happening::EraseDraft => self.has_draft = false,
            Happening::Dialog => self.screen = Screen::Dialog,
            Happening::CloseDialog => self.screen = Screen::Prompt,
            Happening::Prompt => {
                (self.has_draft, truth.turn) = (false, Turn::Over);
                truth.counts.user_inputs += 1;
                truth.counts.stops += 1;
            }
            Happening::Esc => truth.turn = Turn::Interrupted,
            Happening::StartAgent => truth.workers.push("an agent".into()),
            Happening::EndAgent => drop(truth.workers.pop()),
            Happening::Exit => self.has_exited = true,
        }
    }

    /// A turn takes no time: a line is answered as soon as it arrives.
    fn receive(&mut self, input: Input) {
        match input {
            Input::Clear => {
                let from = self.replace_session();
                self.clears.push(Clear { from, to: self.truth.session.clone(), at: self.now() });
                self.sent.push(Sent::Cleared);
            }
            Input::Line(line) => {
                if let Some((request, _)) = self.bootstrap.as_ref().filter(|(_, expected)| *expected == line) {
                    self.truth.bootstrapped = Some(request.clone());
                }
                self.truth.turn = Turn::Over;
                self.truth.counts.stops += 1;
                self.sent.push(Sent::Submitted(line.to_string()));
            }
        }
    }

    /// Returns the old session. Its agents go on in the new one.
    fn replace_session(&mut self) -> SessionId {
        let id = events::new_session().unwrap_or_else(|_| self.truth.session.clone());
        let fresh = Telemetry::new(id, self.now());
        let old = std::mem::replace(&mut self.truth, fresh);
        self.truth.workers = old.workers;
        old.session
    }

    pub fn expect_bootstrap(&mut self, request: RequestId, line: Line) {
        self.bootstrap = Some((request, line));
    }

    pub fn has_read_handoff(&self) -> bool {
        let awaited = self.bootstrap.as_ref().map(|(request, _)| request);
        self.scenario.reads_handoff && awaited.is_some() && self.truth.bootstrapped.as_ref() == awaited
    }

    /// Counts a call, and plays the faults that come before it.
    pub fn begin(&mut self, call: Call, budget: Duration) -> Faults {
        let faults = self.scenario.faults(call, &mut self.calls);
        self.advance(faults.time(Effect::Delay).min(budget));
        self.has_draft |= faults.has(Effect::Draft);
        if faults.has(Effect::Dialog) {
            self.screen = Screen::Dialog;
        }
        if faults.has(Effect::ChangeIdentity) {
            self.replace_session();
        }
        faults
    }

    fn activity(&self) -> Activity {
        match self.screen {
            Screen::Dialog => Activity::Waiting,
            Screen::Busy => Activity::Busy,
            _ if !self.truth.workers.is_empty() => Activity::Busy,
            _ => Activity::Idle,
        }
    }

    /// What a backend that has no fault sees.
    fn look(&self) -> Result<Probe, BackendError> {
        let obstacle = match self.screen {
            _ if self.has_exited => return Err(BackendError::NotHosted("the session has exited".into())),
            Screen::Foreign => return Err(BackendError::NotHosted("the pane hosts another process".into())),
            Screen::Dialog => Some(Obstacle::Dialog),
            Screen::CopyMode => Some(Obstacle::Scrolled),
            Screen::Busy => Some(Obstacle::LooksBusy),
            Screen::Prompt => self.has_draft.then_some(Obstacle::Draft),
        };
        let mut probe = Probe::new(Token(format!("{}:{}", self.truth.session, self.truth.counts.stops)));
        probe.obstacle = obstacle;
        probe.session = self.scenario.reports_session.then(|| self.truth.session.clone());
        Ok(probe)
    }

    pub fn probe(&mut self, budget: Duration) -> Result<Probe, BackendError> {
        let faults = self.begin(Call::Probe, budget);
        if faults.has(Effect::Refuse) {
            Err(BackendError::Unavailable("the mock refused".into()))
        } else if faults.has(Effect::Drop) || is_unanswered(&faults, budget) {
            Err(BackendError::Unavailable("the mock did not answer".into()))
        } else {
            self.look()
        }
    }

    /// Ends a call that [`Self::begin`] began, with the checks that every backend owes.
    pub fn send(&mut self, input: Input, token: &Token, faults: &Faults, budget: Duration) -> Delivery {
        match self.look() {
            _ if faults.has(Effect::Refuse) => return Delivery::Refused("the mock refused".into()),
            Err(error) => return Delivery::Refused(error.to_string()),
            Ok(now) if now.token != *token => return Delivery::Refused("there was new input".into()),
            Ok(now) if now.obstacle.is_some() => return Delivery::Refused("something is in the way".into()),
            Ok(_) if faults.has(Effect::Drop) => {}
            Ok(_) => self.schedule(faults.time(Effect::Late), Due::Sent(input)),
        }
        if is_unanswered(faults, budget) { Delivery::Unknown("the mock did not answer".into()) } else { Delivery::Sent }
    }

    pub fn telemetry(&mut self) -> Result<Telemetry, TelemetryError> {
        if self.begin(Call::Telemetry, Duration::MAX).has(Effect::Refuse) {
            return Err(TelemetryError::Unreadable("the mock refused".into()));
        } else if self.has_exited {
            return Err(TelemetryError::Exited);
        }
        let mut seen = self.truth.clone();
        (seen.activity, seen.dialog) = (Some(self.activity()), self.screen == Screen::Dialog);
        Ok(seen)
    }

    pub fn successor(&mut self, old: &SessionId, since: Time) -> Option<SessionId> {
        let faults = self.begin(Call::Evidence, Duration::MAX);
        let clear = self.clears.iter().find(|clear| clear.from == *old && clear.at >= since)?;
        (!faults.has(Effect::Refuse) && clear.at + faults.time(Effect::Late) <= self.now()).then(|| clear.to.clone())
    }
}

fn is_unanswered(faults: &Faults, budget: Duration) -> bool {
    faults.has(Effect::LoseReply) || faults.time(Effect::Delay) > budget
}
