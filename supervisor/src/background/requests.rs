//! The supervisor's part in a request: taking it to its end, or recording that whoever did so has died.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, TryRecvError};

use ctxswitch_rules::RequestId;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::reset::{Cause, Reason, Receipt, Request};
use ctxswitch_rules::seat::Seat;
use ctxswitch_store::Holder;
use ctxswitch_sys::alarm;

use crate::context::{self, Context};
use crate::job::Job;
use crate::launch::{self, NewTab};

pub(super) struct Requests {
    own: Holder,
    /// A request runs in a thread, so that the Watcher is still served while the new session reads its handoff. This
    /// is closed when that thread ends.
    running: Option<Receiver<()>>,
    /// The latest request that needs nothing more.
    finished: Option<RequestId>,
}

impl Requests {
    pub fn new(own: Holder) -> Self {
        Self { own, running: None, finished: None }
    }

    pub fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    /// Until its bootstrap has arrived, the request alone may send.
    pub fn may_be_sending(&self, seat: &Seat) -> bool {
        let has_bootstrap = |id| seat.session.successor_of(id).is_some_and(|successor| successor.submitted);
        self.is_busy() && !seat.request.as_ref().is_some_and(has_bootstrap)
    }

    pub fn notice_end(&mut self) {
        self.running.take_if(|running| running.try_recv() == Err(TryRecvError::Disconnected));
    }

    /// Sees to the seat's latest request. What fails here is tried again at the next look.
    pub fn attend(&mut self, context: &Context, seat: &Seat) {
        if let Some(id) =
            seat.request.as_ref().filter(|id| self.running.is_none() && self.finished.as_ref() != Some(id))
        {
            let _ = self.see_to(context, id);
        }
    }

    fn see_to(&mut self, context: &Context, id: &RequestId) -> Result<()> {
        let (store, folder) = (&context.store, context.store.folder(id));
        if self.own.origin.as_ref().is_some_and(|origin| folder.is_offered_to(origin)) {
            let Some(lock) = folder.lock_unless_running()? else { return Ok(()) };
            let mut request = store.request(id)?;
            if request.progress.end.is_some() || request.progress.helper_pid.replace(self.own.process.pid).is_some() {
                return Ok(());
            }
            let (context, own) = (Context { store: store.clone(), config: context.config.clone() }, self.own.process);
            let (ended, running) = mpsc::channel();
            std::thread::Builder::new().spawn(move || {
                let _ = run(&context, request);
                drop((lock, ended));
                alarm::ring(own);
            })?;
            self.running = Some(running);
            return Ok(());
        }
        let Receipt { mut request, end: Some(mut end) } = store.receipt(id)? else { return Ok(()) };
        self.finished = Some(id.clone());
        if request.progress.end.is_some() {
            return Ok(());
        }
        if let Some(launch) = request.launch.clone() {
            end.reason = launch::settle_dead_launch(store, &mut request, &launch, end.reason);
        }
        request.progress.end = Some(end);
        let saved = folder.save(&request);
        // The same fault has most likely kept the real outcome from being saved, and the user can mend it.
        if let (Err(error), Some(end)) = (&saved, &mut request.progress.end) {
            end.reason = Reason::new(Cause::Storage, format!("its outcome could not be recorded: {error}"));
        }
        Notice::outcome(&Receipt::of(request)).iter().for_each(|notice| context.announce(notice));
        Ok(saved?)
    }
}

fn run(context: &Context, request: Request) -> Result<()> {
    let (store, folder) = (&context.store, context.store.folder(&request.id));
    let log =
        folder.open_log().ok().map(|log| tracing_subscriber::fmt().with_writer(Mutex::new(log)).with_target(false));
    let _logging = log.map(|log| tracing::subscriber::set_default(log.finish()));
    tracing::info!(request = %request.id, session = %request.session, backend = %request.route.backend, "started");
    let bootstrap = request.bootstrap(&folder.handoff()).map_err(|error| Error::refused(error.to_string(), ""))?;
    let (job, backends) = (Job::new(context, &request, bootstrap), context.backends());
    let (mut backend, seat) = (backends.of_request(&request), request.seat);
    let request = match request.launch.clone() {
        None => job.reset(&mut *backend, request),
        Some(launch) => {
            let new_tab = NewTab {
                launcher: backends.launcher(&launch.route.launcher),
                multiplexer: backends.multiplexer(&launch.route.launcher).ok().map(|terminal| terminal as _),
                command: context::command_line(store, "enter", request.id.as_str()),
                context,
            };
            job.hand_over(backend, request, &launch, new_tab, || backends.tab_of(seat.pid))
        }
    };
    tracing::info!(end = ?request.progress.end, "finished");
    // An end that could not be saved looks like a death, and is announced as one.
    if store.request(&request.id)?.progress.end.is_some() || folder.save(&request).is_ok() {
        Notice::outcome(&Receipt::of(request)).iter().for_each(|notice| context.announce(notice));
    }
    Ok(())
}
