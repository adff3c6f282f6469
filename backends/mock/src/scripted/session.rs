//! The public face of a session in memory.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use ctxswitch_core::{
    Attempt, Backend, BackendError, ClearEvidence, Clearance, Delivery, Line, Probe, SessionId, SessionTelemetry,
    Telemetry, TelemetryError, Time,
};

use super::report::Report;
use super::reset;
use super::world::{Input, World};
use crate::scenario::{Call, Scenario};
use crate::sent::Sent;

const RECHECK_EVERY: Duration = Duration::from_millis(10);

/// A session in memory that follows a scenario in virtual time. Its clones are the same session.
///
/// It is a [`Backend`], a [`SessionTelemetry`] and a [`ClearEvidence`], which is all that a reset needs.
///
/// ```
/// use ctxswitch_mock::{Outcome, Scripted, Sent};
///
/// let session = Scripted::new("[[fault]]\non = 'clear'\ndo = 'lose_reply'")?;
/// assert_eq!(session.reset().outcome, Outcome::Resumed);
/// assert!(matches!(session.sent()[..], [Sent::Cleared, Sent::Submitted(_)]));
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct Scripted(Rc<RefCell<World>>);

impl Scripted {
    /// A session whose agent has just ended its turn. `scenario` is TOML, and can be empty.
    pub fn new(scenario: &str) -> io::Result<Self> {
        let scenario = Scenario::in_memory(scenario).map_err(|why| io::Error::new(io::ErrorKind::InvalidInput, why))?;
        Ok(Self(Rc::new(RefCell::new(World::new(scenario)?))))
    }

    /// Takes the session through one whole reset, with ctxswitch's own engine and default settings.
    ///
    /// The first reading of telemetry and the first probe stand for the checkpoint. If either fails, nothing is sent.
    pub fn reset(&self) -> Report {
        self.reset_with(&mut self.clone(), &mut self.clone(), &mut self.clone())
    }

    /// Runs one reset with parts of your own in front of the session. Pass a clone of it for each part that you keep.
    ///
    /// The session still keeps the time, and reads the handoff only if `backend` passes the submitted line on to it.
    pub fn reset_with(
        &self,
        backend: &mut dyn Backend,
        telemetry: &mut dyn SessionTelemetry,
        evidence: &mut dyn ClearEvidence,
    ) -> Report {
        reset::run(&self.0, backend, telemetry, evidence)
    }

    /// Everything that has reached the session, oldest first.
    pub fn sent(&self) -> Vec<Sent> {
        self.0.borrow().sent.clone()
    }

    /// The virtual time.
    pub fn now(&self) -> Time {
        self.0.borrow().now()
    }

    /// Lets virtual time pass, and with it the scenario's events and late deliveries. A reset does this as it waits.
    pub fn advance(&self, duration: Duration) {
        self.0.borrow_mut().advance(duration);
    }

    fn send(&self, call: Call, input: Input, attempt: Attempt<'_>) -> Delivery {
        let deadline = self.now() + attempt.budget;
        let faults = self.0.borrow_mut().begin(call, attempt.budget);
        loop {
            match (attempt.recheck)() {
                Clearance::Go => return self.0.borrow_mut().send(input, attempt.token, &faults, attempt.budget),
                Clearance::Hold(_) if self.now() + RECHECK_EVERY <= deadline => self.advance(RECHECK_EVERY),
                Clearance::Hold(why) | Clearance::Abort(why) => return Delivery::Refused(why),
            }
        }
    }
}

impl Backend for Scripted {
    fn probe(&mut self, budget: Duration) -> Result<Probe, BackendError> {
        self.0.borrow_mut().probe(budget)
    }

    fn clear(&mut self, attempt: Attempt<'_>) -> Delivery {
        self.send(Call::Clear, Input::Clear, attempt)
    }

    fn submit(&mut self, line: &Line, attempt: Attempt<'_>) -> Delivery {
        self.send(Call::Submit, Input::Line(line.clone()), attempt)
    }

    fn notify(&mut self, message: &Line, _budget: Duration) {
        self.0.borrow_mut().sent.push(Sent::Notice(message.to_string()));
    }
}

impl SessionTelemetry for Scripted {
    fn read(&mut self) -> Result<Telemetry, TelemetryError> {
        self.0.borrow_mut().telemetry()
    }
}

impl ClearEvidence for Scripted {
    fn successor(&mut self, old: &SessionId, since: Time) -> Option<SessionId> {
        self.0.borrow_mut().successor(old, since)
    }
}
