//! The supervisor's process. It drives its seat, and sleeps until a hook rings, the seat ends, or the time that the
//! driver has set comes.

use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use ctxswitch_rules::drive::{self, Call, Vigil};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{Time, Uptime};
use ctxswitch_store::{Holder, Origin, Post, RequestFiles, Seats, Store};
use ctxswitch_sys::alarm::{self, Alarm};
use ctxswitch_sys::{boot, os};

use super::watchdog::Watchdog;
use crate::context::Context;
use crate::handoff::blocked::Purge;
use crate::launch::AsStarted;
use crate::project::tasks::Ticks;
use crate::session::loops::Loops;
use crate::{import, revival};

/// How often to look while a request runs, or while nobody could ring.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// A state folder that has been gone or replaced for this long is not coming back.
const GIVE_UP_AFTER: Duration = Duration::from_secs(600);

struct Supervisor<'a> {
    store: &'a Store,
    id: SeatId,
    own: Holder,
    post: Post,
    vigil: Vigil,
    /// A request runs in a thread, so that the Watcher is still served while the new session reads its handoff. This is
    /// closed when that thread ends.
    running: Option<Receiver<()>>,
    started: Option<AsStarted>,
    side_jobs: (Ticks, Loops, Purge),
}

/// Returns when the seat has ended, or another supervisor takes over. With an `origin` it takes over itself, and
/// without one it returns at once if the seat has a supervisor. `deaths` counts the quick deaths of the ones before.
pub fn supervise(store: &Store, id: SeatId, origin: Option<Origin>, deaths: u8) -> Result<()> {
    let mut alarm = Alarm::new(id)?;
    let unknown = || Error::refused("this process cannot be identified", "Is /proc mounted?");
    let own = Holder { process: os::seat_of(os::own_pid()).ok_or_else(unknown)?, origin };
    let is_earlier = || matches!(store.seat(id), Err(Error::EarlierFormat(_)));
    if is_earlier() && (import::run(store, None).is_err() || is_earlier()) {
        return Ok(());
    }
    let post = match store.take_post(id, &own)? {
        None if store.has_nameless_supervisor(id) => store.displace(id, &own)?,
        None if own.origin.is_some() => store.relieve(id, &own)?,
        taken => taken,
    };
    let Some(post) = post else { return Ok(()) };
    let mut watchdog = Watchdog::new(store, id, deaths);
    let (vigil, running, started, side_jobs) = Default::default();
    let mut this = Supervisor { store, id, own, post, vigil, running, started, side_jobs };
    loop {
        let watchdog_due = watchdog.keep_alive();
        // Asked first, so that the last look comes after the last hook.
        let is_alive = os::is_alive(id);
        this.running.take_if(|running| running.try_recv() == Err(TryRecvError::Disconnected));
        let wake_at = this
            .look()
            .unwrap_or_else(|error| Some(this.vigil.cope_with(&this.context(), &error, this.post.is_current())));

        let has_given_up = this.vigil.failing_since().is_some_and(|since| boot::uptime().since(since) >= GIVE_UP_AFTER);
        let is_displaced = !this.post.is_current() && (store.is_supervised(id) || has_given_up);
        if this.running.is_none() && (!is_alive || is_displaced || store.is_relief_waiting(id)) {
            if !is_alive && this.post.is_current() {
                let (context, source) = (this.context(), this.started.as_ref().zip(this.vigil.seat()));
                let _ = drive::drive(
                    &context,
                    id,
                    Call::Exit(&this.vigil, &|chain, restart| revival::revive(&context, chain, restart, source)),
                );
            }
            watchdog.dismiss();
            (!is_alive).then(|| this.post.remove());
            return Ok(());
        }
        let busy = (this.running.is_some() | !this.post.name(&this.own)).then(|| boot::uptime() + LOOK_EVERY);
        let next = [wake_at, watchdog_due, busy].into_iter().flatten().min();
        alarm.wait(next.map(|at| at.since(boot::uptime())), watchdog.pipe());
    }
}

impl Supervisor<'_> {
    /// With the config as it is now, for the seat as it was last seen.
    fn context(&self) -> Context {
        Context::for_place(self.store, &self.vigil.seat().map(|seat| seat.place.clone()).unwrap_or_default())
    }

    /// Returns when to look again.
    fn look(&mut self) -> Result<Option<Uptime>> {
        if !self.post.is_current() {
            self.vigil.make_up_for_lost_folder(&self.context())?;
            let gone = || Error::refused(format!("{} has been removed or replaced", self.store.root().display()), "");
            self.post = self.store.take_post(self.id, &self.own)?.ok_or_else(gone)?;
        }
        let seat = drive::recall_seat(self.store, self.id, Time::now())?;
        let context = Context::for_place(self.store, &seat.place);
        // What fails here is tried again at the next look.
        let _ = self.take_up_request(&context, &seat);
        self.vigil.is_running_request = self.running.is_some();
        self.started = self.started.take().or_else(|| AsStarted::read(&seat.place, self.id));

        // A tick is evidence of how the turn has ended, so it is logged before that is.
        let (ticks, loops, purge) = &mut self.side_jobs;
        (seat.place.interactive && !self.vigil.is_request_sending(&seat)).then(|| ticks.attend(&context, &seat));
        let started_as = |seat: &Seat| Some(self.started.as_ref()?.restart(&context, seat));
        let reply = drive::drive(&context, self.id, Call::Wake(&mut self.vigil, &started_as))?;
        let at_rest = reply.seat.filter(|seat| seat.place.interactive && !self.vigil.is_request_sending(seat));
        let is_unsettled = at_rest.is_some_and(|seat| loops.attend(&context, &seat) | purge.attend(self.store, &seat));
        Ok([reply.wake_at, reply.look_at, is_unsettled.then(|| boot::uptime() + LOOK_EVERY)]
            .into_iter()
            .flatten()
            .min())
    }

    /// Starts on the seat's latest request, if that is offered to a supervisor of this origin.
    fn take_up_request(&mut self, context: &Context, seat: &Seat) -> Result<()> {
        let is_offered = |id: &_| self.own.origin.as_ref().is_some_and(|origin| self.store.is_offered_to(id, origin));
        let Some(id) = seat.request.clone().filter(|id| self.running.is_none() && is_offered(id)) else {
            return Ok(());
        };
        let Some(hold) = self.store.take_request(&id)? else { return Ok(()) };
        let (context, own) =
            (Context { store: context.store.clone(), config: context.config.clone() }, self.own.process);
        let (ended, running) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let _ =
                drive::run_request(&context, &id, own.pid).inspect_err(|error| tracing::error!(request = %id, %error));
            drop((hold, ended));
            alarm::ring(own);
        })?;
        self.running = Some(running);
        Ok(())
    }
}
