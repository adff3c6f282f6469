use clap::Args;
use ctxswitch_core::clock::SystemClock;
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::notice::Notice;
use ctxswitch_core::reset::{CALL_BUDGET, Cause, Event, Launch, OldSession, Reason, Request, Runner, Stage};
use ctxswitch_core::store::Receipt;
use ctxswitch_core::{Backend, Launcher, Line, Multiplexer, Pid, RequestId, os};
use ctxswitch_hooks::RequestRecords;
use ctxswitch_hooks::launch::{self, Retiring, Starter};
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
        let wiring = &Wiring::for_place(store, &request.place);
        if let Err(error) = os::detach(&mut wiring.background("watchdog", request.id.as_str())) {
            tracing::warn!(%error, "no watchdog");
        }
        let bootstrap = &request.bootstrap(&folder).map_err(|error| replay(&error.to_string()))?;
        let records = &mut RequestRecords::new(store, &request, wiring::binary(), wiring.config.keep_prompts);
        let job = Job { wiring, records, bootstrap };
        let request = match request.launch.clone() {
            None => job.run(&mut *wiring.backend_of(&request), request, None),
            Some(launch) => job.hand_over(request, &launch),
        };
        tracing::info!(end = ?request.progress.end, "finished");
        let receipt = Receipt { end: request.progress.end.clone(), request };
        for failure in Notice::outcome(&receipt).iter().flat_map(|notice| announce::deliver(store, notice)) {
            tracing::warn!(failure);
        }
        Ok(Exit::Success)
    }
}

struct Job<'a, 'r> {
    wiring: &'a Wiring,
    records: &'a mut RequestRecords<'r>,
    bootstrap: &'a Line,
}

impl Job<'_, '_> {
    fn run(self, backend: &mut dyn Backend, request: Request, first: Option<Event>) -> Request {
        let store = &self.wiring.store;
        let telemetry = &mut HookTelemetry::for_request(store, &request, self.records.ledger.clone());
        let evidence = &mut HookTelemetry::new(store, request.seat);
        Runner { backend, telemetry, evidence, records: self.records, clock: &SystemClock, bootstrap: self.bootstrap }
            .run(request, first)
    }

    fn hand_over(self, mut request: Request, launch: &Launch) -> Request {
        let (wiring, backends) = (self.wiring, self.wiring.backends());
        let multiplexer = backends.multiplexer(&launch.route.launcher).ok();
        let command = wiring.words("enter", request.id.as_str());
        let launcher = backends
            .launcher(&launch.route.launcher)
            .map_err(|error| Reason::new(Cause::LaunchFailed, error.to_string()));
        let started = launcher.and_then(|launcher| {
            let multiplexer = multiplexer.as_deref().map(|terminal| terminal as &dyn Multiplexer);
            Starter { store: &wiring.store, records: self.records, launcher: &*launcher, multiplexer, command }
                .start(&mut request, launch)
        });

        // The native backend has no pane, so the old one is looked for apart from the route.
        let seat = request.seat;
        let hosting = backends.names().into_iter().filter(|_| launch.old != OldSession::Keep).find_map(|name| {
            let terminal = backends.multiplexer(&name).ok()?;
            let pane = terminal.view(&terminal.nominate()?, seat.pid, CALL_BUDGET).ok()?.pane;
            Some((terminal, pane))
        });
        let tab = hosting.as_ref().map(|(terminal, pane)| (&**terminal as &dyn Launcher, pane));
        let terminal = os::process(seat.pid).map(|process| process.terminal);
        let mut backend = Retiring { backend: wiring.backend_of(&request), seat, tab };
        let mut request = self.run(&mut backend, request, Some(Event::Launched(started)));
        if launch.old == OldSession::EndAndClose
            && request.progress.stage() == Stage::Retired
            && let Err(why) = launch::close_old_tab(tab, terminal, &request.place.claude_dir)
        {
            request.progress.warning = Some(format!("the old tab stays open: {why}"));
            let _ = wiring.store.folder(&request.id).save(&request);
        }
        request
    }
}
