//! Does what the engine says: observes, saves and acts. It decides nothing.

use std::io;
use std::time::Duration;

use super::engine::{Action, Engine, Event, Observation};
use super::{Reason, Request, Stage};
use crate::clock::Clock;
use crate::hash::Sha256;
use crate::{Attempt, Backend, ClearEvidence, Line, SessionTelemetry, Token, texts};

const SAVE_AFTER: Duration = Duration::from_millis(200);

/// A request's folder, as the runner needs it.
pub trait Records {
    /// Durably.
    fn save(&mut self, request: &Request) -> io::Result<()>;
    /// Durably. Returns the hash of `handoff.md`.
    fn write_handoff(&mut self, request: &Request) -> Result<Sha256, String>;
    fn verify(&mut self, request: &Request) -> Result<(), Reason>;
    fn acknowledged(&mut self) -> bool;
}

pub struct Runner<'a> {
    pub backend: &'a mut dyn Backend,
    pub telemetry: &'a mut dyn SessionTelemetry,
    pub evidence: &'a mut dyn ClearEvidence,
    pub records: &'a mut dyn Records,
    pub clock: &'a dyn Clock,
    pub bootstrap: &'a Line,
}

impl Runner<'_> {
    /// Takes a request to its end, and returns it as it ended.
    pub fn run(mut self, request: Request, first: Option<Event>) -> Request {
        let mut engine = Engine::new(request);
        let (mut saved, mut saved_at) = (None, self.clock.now());
        let mut action = first.map_or(Action::Wait(Duration::ZERO), |event| engine.step(event, self.clock.now()));
        loop {
            // An intent or an outcome is saved before anything else happens. A stage that is left at once is saved
            // with the next one.
            let passing = match action {
                Action::Clear(_) | Action::Bootstrap(_) | Action::CarryOn(_) | Action::Finish => false,
                Action::Wait(_) if engine.request().progress.end.is_some() => false,
                Action::Wait(_) => self.clock.now().since(saved_at) < SAVE_AFTER,
                Action::WriteHandoff | Action::Probe | Action::Verify => true,
            };
            let mut unsaved = None;
            if !passing && saved.as_ref() != Some(&engine.request().progress) {
                (saved, saved_at) = (Some(engine.request().progress.clone()), self.clock.now());
                tracing::info!(stage = %engine.request().progress.stage(), waiting_for = ?engine.request().progress.waiting_for);
                unsaved = self.records.save(engine.request()).inspect_err(|error| tracing::error!(%error)).err();
            }
            let event = match (action, unsaved) {
                (Action::Finish, _) => return engine.request().clone(),
                (Action::Clear(_) | Action::Bootstrap(_), Some(error)) => Event::Unsaved(error.to_string()),
                (Action::Wait(pause), _) => {
                    self.clock.sleep(pause);
                    Event::Observed(self.observe(engine.request()))
                }
                (Action::WriteHandoff, _) => Event::HandoffWritten(self.records.write_handoff(engine.request())),
                (Action::Probe, _) => Event::Probed(self.backend.probe(engine.budget(self.clock.now()))),
                (Action::Verify, _) => Event::Verified(self.records.verify(engine.request())),
                (Action::Clear(token), None) => self.send(&engine, &token, None),
                (Action::Bootstrap(token), None) => self.send(&engine, &token, Some(self.bootstrap)),
                (Action::CarryOn(token), _) => self.send(&engine, &token, Some(&Line::lossy(texts::CARRY_ON_LINE))),
            };
            action = engine.step(event, self.clock.now());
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

    /// Submits `line`, or clears if there is none.
    fn send(&mut self, engine: &Engine, token: &Token, line: Option<&Line>) -> Event {
        let mut recheck = || engine.clearance(&self.telemetry.read(), self.clock.now());
        let attempt = Attempt::new(token, &mut recheck, engine.budget(self.clock.now()));
        let delivery = match line {
            Some(line) => self.backend.submit(line, attempt),
            None => self.backend.clear(attempt),
        };
        tracing::info!(?delivery);
        Event::Delivered(delivery)
    }
}
