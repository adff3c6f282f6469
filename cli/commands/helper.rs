use clap::Args;
use ctxswitch_core::clock::SystemClock;
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::notice::Notice;
use ctxswitch_core::reset::Runner;
use ctxswitch_core::store::Receipt;
use ctxswitch_core::{Pid, RequestId, texts};
use ctxswitch_hooks::RequestRecords;
use ctxswitch_hooks::telemetry::HookTelemetry;

use super::{Globals, announce};
use crate::output::Exit;
use crate::wiring::{self, Wiring};

/// Takes one request to its end. Its standard input is the request's lock, and its standard error `helper.log`.
#[derive(Args)]
pub struct Helper {
    id: RequestId,
}

impl Helper {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let store = &globals.store;
        let folder = store.folder(&self.id);
        let mut request = store.request(&self.id)?;
        let replay = |why: &str| Error::refused(why, "A request is never replayed.");
        if !folder.is_lock(std::io::stdin()) || request.progress.helper_pid.is_some() || request.progress.end.is_some()
        {
            return Err(replay("a helper is started only once, by the command or hook that made the request"));
        }
        tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
        tracing::info!(request = %request.id, session = %request.session, backend = %request.route.backend, "started");
        request.progress.helper_pid = Some(Pid(std::process::id()));
        let wiring = Wiring::for_place(store, &request.place);
        let mut records = RequestRecords::new(store, &request, wiring::binary(), wiring.config.keep_prompts);
        let runner = Runner {
            backend: &mut *wiring.backend_of(&request),
            telemetry: &mut HookTelemetry::for_request(store, &request, records.ledger.clone()),
            evidence: &mut HookTelemetry::new(store, request.seat),
            records: &mut records,
            clock: &SystemClock,
            bootstrap: &texts::bootstrap(&request.id, &folder.handoff()).map_err(|error| replay(&error.to_string()))?,
        };
        let request = runner.run(request);
        tracing::info!(end = ?request.progress.end, "finished");
        let receipt = Receipt { end: request.progress.end.clone(), request };
        Notice::outcome(&receipt).iter().for_each(|notice| announce::deliver(store, notice));
        Ok(Exit::Success)
    }
}
