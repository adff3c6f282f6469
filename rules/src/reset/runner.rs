//! Does what the engine says: observes, saves and acts. It decides nothing.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::engine::{CALL_BUDGET, Engine};
use super::outcome::Reason;
use super::request::{Request, Stage};
use super::step::{Action, Event, Observation, Terms};
use crate::clock::Clock;
use crate::hash::Sha256;
use crate::{Attempt, Backend, ClearEvidence, Delivery, Line, SessionTelemetry};

const SAVE_AFTER: Duration = Duration::from_millis(200);
const HOLD_BUDGET: Duration = Duration::from_millis(500);

/// A request's folder, as the runner needs it.
pub trait Records {
    /// Durably.
    fn save(&mut self, request: &Request) -> io::Result<()>;
    /// Durably. Returns the hash of `handoff.md`.
    fn write_handoff(&mut self, request: &Request) -> Result<Sha256, String>;
    /// Why the handoff that was written may lack some of the user's words.
    fn handoff_warning(&self) -> Option<String> {
        None
    }
    /// The text of `handoff.md`.
    fn handoff(&self, _request: &Request) -> Option<String> {
        None
    }
    fn verify(&mut self, request: &Request) -> Result<(), Reason>;
    fn acknowledged(&mut self) -> bool;
}

pub struct Runner<'a> {
    pub backend: &'a mut dyn Backend,
    pub telemetry: &'a mut dyn SessionTelemetry,
    pub evidence: &'a mut dyn ClearEvidence,
    pub records: &'a mut dyn Records,
    pub clock: &'a dyn Clock,
    /// The file that the bootstrap names.
    pub handoff: &'a Path,
}

fn hold_of(request: &Request) -> Option<Line> {
    request.hold().map(|reason| Line::lossy(&format!("ctxswitch: the reset waits: {reason}")))
}

impl Runner<'_> {
    /// Takes a request to its end, and returns it as it ended.
    pub fn run(mut self, request: Request, first: Option<Event>) -> Request {
        let mut engine = Engine::new(request, self.clock.moment());
        // A launch has written its handoff already.
        engine.warn_of_handoff(self.records.handoff_warning());
        let (mut saved, mut saved_at) = (None, self.clock.steady());
        let mut action = first.map_or(Action::Wait(Duration::ZERO), |event| engine.step(event, self.clock.moment()));
        let mut shown_hold = None;
        loop {
            let hold = hold_of(engine.request());
            // An intent or an outcome is saved before anything else happens. A stage that is left at once is saved
            // with the next one.
            let passing = match action {
                Action::Clear(_) | Action::Bootstrap(_) | Action::Finish => false,
                Action::Wait(_) => hold == shown_hold && self.clock.steady().since(saved_at) < SAVE_AFTER,
                Action::WriteHandoff | Action::Probe | Action::Verify | Action::Unqueue(_) => true,
            };
            let mut unsaved = None;
            if !passing && saved.as_ref() != Some(&engine.request().progress) {
                (saved, saved_at) = (Some(engine.request().progress.clone()), self.clock.steady());
                tracing::info!(stage = %engine.request().progress.stage(), waiting_for = ?engine.request().progress.waiting_for);
                unsaved = self.records.save(engine.request()).inspect_err(|error| tracing::error!(%error)).err();
            }
            // Not just before a send, which must follow its last look at once.
            if hold != shown_hold && matches!(action, Action::Wait(_) | Action::Finish) {
                self.backend.show_hold(hold.as_ref(), HOLD_BUDGET);
                shown_hold = hold;
            }
            let event = match (action, unsaved) {
                (Action::Finish, _) => return engine.request().clone(),
                (Action::Clear(_) | Action::Bootstrap(_), Some(error)) => Event::Unsaved(error.to_string()),
                (Action::Wait(pause), _) => {
                    self.clock.sleep(pause);
                    Event::Observed(self.observe(engine.request()))
                }
                (Action::WriteHandoff, _) => {
                    let written = self.records.write_handoff(engine.request());
                    engine.warn_of_handoff(self.records.handoff_warning());
                    Event::HandoffWritten(written)
                }
                (Action::Probe, _) => Event::Probed(self.backend.probe(engine.budget(self.clock.moment()))),
                (Action::Verify, _) => Event::Verified(self.records.verify(engine.request())),
                (Action::Unqueue(terms), _) => self.unqueue(&engine, &terms),
                (Action::Clear(terms), None) => self.send(&engine, &terms, None),
                (Action::Bootstrap(terms), None) => match engine.request().bootstrap(self.handoff) {
                    Ok(line) => self.send(&engine, &terms, Some(&line)),
                    Err(error) => Event::Delivered(Delivery::Refused(error.to_string()), None),
                },
            };
            action = engine.step(event, self.clock.moment());
        }
    }

    fn observe(&mut self, request: &Request) -> Observation {
        let stage = request.progress.stage();
        let intent = request.progress.reached(Stage::ClearIntent).filter(|_| stage == Stage::ClearSent);
        // Read first, so that the evidence is never older than an exit or a change that it explains.
        let telemetry = self.telemetry.read();
        Observation {
            telemetry,
            successor: intent.and_then(|since| self.evidence.successor(&request.session, since)),
            acknowledged: stage >= Stage::Cleared && self.records.acknowledged(),
        }
    }

    fn unqueue(&mut self, engine: &Engine, terms: &Terms) -> Event {
        let mut recheck = || engine.clearance(&self.telemetry.read(), self.clock.moment());
        let delivery = self.backend.unqueue_clear(Attempt::new(&terms.token, &mut recheck, CALL_BUDGET));
        tracing::info!(?delivery, "taking the clear back");
        Event::Unqueued(delivery)
    }

    /// Submits `line`, or clears if there is none.
    fn send(&mut self, engine: &Engine, terms: &Terms, line: Option<&Line>) -> Event {
        let note = terms.preloads.then(|| self.records.handoff(engine.request())).flatten();
        let mut recheck = || engine.clearance(&self.telemetry.read(), self.clock.moment());
        let mut attempt = Attempt::new(&terms.token, &mut recheck, engine.budget(self.clock.moment()));
        (attempt.past_draft, attempt.past_agents, attempt.note) =
            (terms.past_draft, terms.past_agents, note.as_deref());
        let delivery = match line {
            Some(line) => self.backend.submit(line, attempt),
            None => self.backend.clear(attempt),
        };
        tracing::info!(?delivery);
        let (request, left_in_box) = (engine.request(), self.backend.left_in_box());
        // The user can press Enter on a clear that was typed, and then it has happened after all.
        let typed_at = request.progress.reached(Stage::ClearIntent).filter(|_| line.is_none() && left_in_box.is_some());
        match typed_at.and_then(|since| self.evidence.successor(&request.session, since)) {
            Some(_) => Event::Delivered(Delivery::Sent, None),
            None => Event::Delivered(delivery, left_in_box),
        }
    }
}
