use clap::Args;
use ctxswitch_core::RequestId;
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::notice::Notice;
use ctxswitch_core::reset::Receipt;
use ctxswitch_supervisor::Job;
use ctxswitch_supervisor::launch::NewTab;
use ctxswitch_sys::os;

use super::globals::Globals;
use crate::output::Exit;
use crate::wiring::Wiring;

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
        request.progress.helper_pid = Some(os::own_pid());
        let wiring = &Wiring::for_place(store, &request.place);
        if let Err(error) = os::detach(&mut wiring.background("watchdog", request.id.as_str())) {
            tracing::warn!(%error, "no watchdog");
        }
        let bootstrap = request.bootstrap(&folder.handoff()).map_err(|error| replay(&error.to_string()))?;
        let (job, backends) = (Job::new(&wiring.context(), &request, bootstrap), wiring.backends());
        let (mut backend, seat) = (backends.of_request(&request), request.seat);
        let request = match request.launch.clone() {
            None => job.reset(&mut *backend, request),
            Some(launch) => {
                let new_tab = NewTab {
                    launcher: backends.launcher(&launch.route.launcher),
                    multiplexer: backends.multiplexer(&launch.route.launcher).ok().map(|terminal| terminal as _),
                    command: wiring.words("enter", request.id.as_str()),
                };
                job.hand_over(backend, request, &launch, new_tab, || backends.tab_of(seat.pid))
            }
        };
        tracing::info!(end = ?request.progress.end, "finished");
        let receipt = Receipt::of(request);
        for failure in Notice::outcome(&receipt).iter().flat_map(|notice| wiring.deliver(notice)) {
            tracing::warn!(failure);
        }
        Ok(Exit::Success)
    }
}
