//! Taking one request to its end: the engine's runner, joined to the disk and the real clock.

use ctxswitch_rules::reset::{Event, Request, Runner};
use ctxswitch_rules::{Backend, Line};
use ctxswitch_store::Store;
use ctxswitch_sys::clock::SystemClock;

use crate::access;
use crate::context::Context;
use crate::handoff::RequestRecords;
use crate::telemetry::HookTelemetry;

pub struct Job<'a> {
    pub(crate) store: &'a Store,
    pub(crate) records: RequestRecords<'a>,
    bootstrap: Line,
}

impl<'a> Job<'a> {
    pub fn new(context: &'a Context, request: &Request, bootstrap: Line) -> Self {
        let (store, binary) = (&context.store, access::program_for(&request.place));
        Self { store, records: RequestRecords::new(store, request, binary, context.config.keep_prompts), bootstrap }
    }

    /// Resets the session in place, and returns the request as it ended.
    pub fn reset(self, backend: &mut dyn Backend, request: Request) -> Request {
        self.run(backend, request, None)
    }

    pub(crate) fn run(mut self, backend: &mut dyn Backend, request: Request, first: Option<Event>) -> Request {
        let telemetry = &mut HookTelemetry::for_request(self.store, &request, self.records.inputs.clone());
        let evidence = &mut HookTelemetry::new(self.store, request.seat);
        let (records, bootstrap) = (&mut self.records, &self.bootstrap);
        Runner { backend, telemetry, evidence, records, clock: &SystemClock, bootstrap }.run(request, first)
    }
}
