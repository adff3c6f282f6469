//! The supervisor's loop. It looks at the seat's record, does what is due, and sleeps until a hook rings, the seat
//! ends, or the time that the Watcher has set comes. All that it knows is on disk, so it can be killed at any moment.

use std::time::Duration;

use ctxswitch_claude::process::{self, Role};
use ctxswitch_claude::transcript;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::{Cause, Reason};
use ctxswitch_rules::seat::{Fact, Report, Seat};
use ctxswitch_rules::watcher::{Effect, Effects, Input, ResetState, SendResult, Surroundings, UsageLimit, Watcher};
use ctxswitch_rules::{Activity, Time, Turn, Uptime};
use ctxswitch_store::{Holder, Origin, Post, Store};
use ctxswitch_sys::alarm::Alarm;
use ctxswitch_sys::{boot, os};

use super::requests::Requests;
use super::watchdog::Watchdog;
use super::{lost_record, sender};
use crate::blocked::Purge;
use crate::chronicle::Chronicle;
use crate::context::Context;
use crate::launch::AsStarted;
use crate::loops::Loops;
use crate::{clears, revival, telemetry};

/// How often to try again while the state folder cannot be used.
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// A state folder that has been gone or replaced for this long is not coming back.
const GIVE_UP_AFTER: Duration = Duration::from_secs(600);
/// A fault that lasts this long, while an agent may be waiting for us, is reported.
const REPORT_AFTER: Duration = Duration::from_secs(5);
/// Claude Code calls itself idle for a moment when a turn begins. A session must look interrupted for this long.
const ESC_PROOF: Duration = Duration::from_secs(2);

struct Supervisor<'a> {
    store: &'a Store,
    id: SeatId,
    own: Holder,
    post: Post,
    requests: Requests,
    loops: Loops,
    chronicle: Chronicle,
    purge: Purge,
    /// When to look again although nothing is at stake.
    look_at: Option<Uptime>,
    /// The record as it was last read.
    seat: Option<Seat>,
    started: Option<AsStarted>,
    /// While the record cannot be written: the Watcher on disk, and the one that should be there.
    unsaved: Option<(Watcher, Seat)>,
    /// Whether the Watcher had set a time, which means that something is at stake.
    is_waiting: bool,
    /// The Watcher's two states, as last logged.
    logged: (&'static str, &'static str),
    looks_interrupted_since: Option<Uptime>,
    failing_since: Option<Uptime>,
    has_reported: bool,
}

/// Returns when the seat has ended, or another supervisor takes over. With an `origin` it takes over itself, and
/// without one it returns at once if the seat has a supervisor. `deaths` counts the quick deaths of the ones before.
pub fn supervise(store: &Store, id: SeatId, origin: Option<Origin>, deaths: u8) -> Result<()> {
    let mut alarm = Alarm::new(id)?;
    let unknown = || Error::refused("this process cannot be identified", "Is /proc mounted?");
    let own = Holder { process: os::seat_of(os::own_pid()).ok_or_else(unknown)?, origin };
    let post = match store.take_post(id, &own)? {
        None if store.has_nameless_supervisor(id) => store.displace(id, &own)?,
        None if own.origin.is_some() => store.relieve(id, &own)?,
        taken => taken,
    };
    let Some(post) = post else { return Ok(()) };
    let mut watchdog = Watchdog::new(store, id, deaths);

    let requests = Requests::new(own.clone());
    let mut this = Supervisor {
        store,
        id,
        own,
        post,
        requests,
        loops: Loops::default(),
        chronicle: Chronicle::default(),
        purge: Purge::default(),
        look_at: None,
        seat: None,
        started: None,
        unsaved: None,
        is_waiting: false,
        logged: ("", ""),
        looks_interrupted_since: None,
        failing_since: None,
        has_reported: false,
    };
    loop {
        let watchdog_due = watchdog.keep_alive();
        // Asked first, so that the last look comes after the last hook.
        let is_alive = os::is_alive(id);
        this.requests.notice_end();
        let wake_at = match this.look(is_alive) {
            Ok(wake_at) => {
                (this.is_waiting, this.failing_since, this.has_reported) = (wake_at.is_some(), None, false);
                wake_at
            }
            Err(error) => this.cope_with(&error),
        };
        let is_displaced = !this.post.is_current() && (store.is_supervised(id) || this.has_failed_for(GIVE_UP_AFTER));
        if !this.requests.is_busy() && (!is_alive || is_displaced || store.is_relief_waiting(id)) {
            if let Some(seat) = this.seat.as_ref().filter(|_| !is_alive && this.post.is_current()) {
                revival::after_exit(&Context::for_place(store, &seat.place), seat, this.started.as_ref());
            }
            watchdog.dismiss();
            (!is_alive).then(|| this.post.remove());
            return Ok(());
        }
        let can_be_rung = this.post.name(&this.own);
        let busy = (this.requests.is_busy() || !can_be_rung).then(|| boot::uptime() + RETRY_EVERY);
        let next = [wake_at, watchdog_due, busy, this.look_at.take()].into_iter().flatten().min();
        alarm.wait(next.map(|at| at.since(boot::uptime())), watchdog.pipe());
    }
}

impl Supervisor<'_> {
    /// Returns when to look again.
    fn look(&mut self, is_alive: bool) -> Result<Option<Uptime>> {
        if !self.post.is_current() {
            if let Some(last) = &mut self.seat {
                lost_record::make_up_for(self.store, last)?;
            }
            let gone = || Error::refused(format!("{} has been removed or replaced", self.store.root().display()), "");
            self.post = self.store.take_post(self.id, &self.own)?.ok_or_else(gone)?;
        }
        let seat = self.seat.insert(self.store.seat(self.id)?);
        let context = Context::for_place(self.store, &seat.place);
        self.started = self.started.take().or_else(|| AsStarted::read(&seat.place, self.id));
        self.requests.attend(&context, seat);
        if !seat.place.interactive {
            return Ok(None);
        }
        let is_abandoned = Role::of(&seat.place.claude_dir, self.id.pid).is_abandoned();
        let mut next = Some(if is_alive && !is_abandoned { Input::Tick } else { Input::Exited });
        let mut wake_at = None;
        while let Some(input) = next.take() {
            let (effects, seat) = self.step(&context, input)?;
            (wake_at, self.look_at) = (effects.wake_at, effects.look_at);
            for effect in effects.list.into_iter().filter_map(|effect| context.perform(&seat, effect)) {
                match effect {
                    Effect::WarnOnce(why) => context.announce(&Notice::stall(&seat, why)),
                    Effect::Send(errand) if self.requests.may_be_sending(&seat) => {
                        let busy = Reason::new(Cause::Busy, "a request is at work");
                        next = Some(Input::Sent(errand, SendResult::Held(busy)));
                    }
                    Effect::Send(errand) => next = Some(Input::Sent(errand, sender::send(&context, &seat, errand))),
                    _ => {}
                }
            }
            let states = (seat.watcher().reset_state().name(), seat.watcher().run_state().name());
            if std::mem::replace(&mut self.logged, states) != states {
                tracing::info!(seat = %self.id, session = %seat.session.id, reset = states.0, run = states.1);
            }
            self.seat = Some(seat);
        }
        // A reset is not kept waiting for the disk. The record is made good at the next look if this fails.
        // A process that is starting has still to take over from the one that the chain's record names.
        let may_record = |seat: &&Seat| !self.requests.may_be_sending(seat) && !seat.session.is_starting();
        if let Some(seat) = self.seat.as_ref().filter(may_record).filter(|_| self.post.is_current()) {
            if !self.store.has_chains() {
                let _ = self.store.rebuild_chains();
            }
            let _ = self.store.record_chain(
                seat,
                self.started.as_ref().filter(|_| is_alive).map(|started| started.restart(&context, seat)),
            );
            if self.chronicle.attend(&context, seat)
                | self.loops.attend(&context, seat)
                | self.purge.attend(self.store, seat)
            {
                self.look_at = Some(boot::uptime() + RETRY_EVERY);
            }
        }
        Ok(wake_at)
    }

    /// One step of the Watcher, under the seat's lock. If that cannot be saved it is kept here, so that the agent is
    /// still started again, and only so many times.
    fn step(&mut self, context: &Context, input: Input) -> Result<(Effects, Seat)> {
        let (lock, stored) = match self.store.lock_seat(self.id) {
            Ok((lock, Ok(Some(seat)))) => (Some(lock), seat),
            other => {
                drop(other);
                (None, self.store.seat(self.id)?)
            }
        };
        let (on_disk, updated_at, counts) = (stored.watcher(), stored.updated_at, stored.session.counts);
        let is_same = |(base, seat): &(Watcher, Seat)| {
            *base == on_disk && seat.updated_at == updated_at && seat.session.counts == counts
        };
        let mut seat = self.unsaved.take().filter(is_same).map_or(stored, |(_, seat)| seat);
        let may_have_missed_clear = match on_disk.reset_state() {
            ResetState::Resetting(id) => self.store.receipt(id).is_ok_and(|receipt| receipt.end.is_some()),
            state => matches!(state, ResetState::Barred { .. }),
        };
        if may_have_missed_clear && let Some(entry) = process::registered(&seat.place.claude_dir, self.id.pid) {
            clears::adopt_unreported(self.store, &mut seat, &entry.session_id);
        }
        let (activity, now) = (telemetry::observe(&seat).activity, boot::uptime());
        let is_at_stake = input == Input::Tick && (self.is_waiting || on_disk.owed().is_some());
        let since = self.looks_interrupted_since.take().unwrap_or(now);
        let input = match is_at_stake && looks_interrupted(&seat, activity) {
            false => input,
            true if now < since + ESC_PROOF => {
                self.looks_interrupted_since = Some(since);
                Input::Look
            }
            true => {
                seat.apply(&Report::new(seat.session.id.clone(), Fact::Interrupted), Time::now());
                Input::Interrupted
            }
        };
        let path = seat.session.transcript.as_deref();
        let usage_limit =
            path.filter(|_| on_disk.is_retrying()).and_then(|path| transcript::usage_limit(path, Time::now()));
        // A headless run never waits for a limit by itself.
        let never_awaited = UsageLimit { is_awaited: false, resets_in: Duration::ZERO, reset_ago: Duration::ZERO };
        let usage_limit = usage_limit.or(seat.place.is_headless_run().then_some(never_awaited));
        let sign_of_life = seat.updated_at.millis().unsigned_abs().wrapping_add(path.map_or(0, transcript::length));
        let mut effects = context.watch(
            &mut seat,
            input,
            Surroundings { activity, usage_limit, sign_of_life, ..Surroundings::default() },
        );
        effects.wake_at = self.looks_interrupted_since.map(|since| since + ESC_PROOF).or(effects.wake_at);
        if seat.watcher() != on_disk && lock.is_none_or(|mut lock| lock.save(&seat).is_err()) {
            self.unsaved = Some((on_disk, seat.clone()));
        }
        Ok((effects, seat))
    }

    fn has_failed_for(&self, long: Duration) -> bool {
        self.failing_since.is_some_and(|since| boot::uptime().since(since) >= long)
    }

    /// Returns when to look again.
    fn cope_with(&mut self, error: &Error) -> Option<Uptime> {
        if self.failing_since.is_none() {
            tracing::error!(seat = %self.id, %error);
        }
        self.failing_since.get_or_insert(boot::uptime());
        let is_due = self.is_waiting && !self.has_reported && self.has_failed_for(REPORT_AFTER);
        if let Some(seat) = self.seat.as_ref().filter(|_| is_due && self.post.is_current()) {
            let why = format!("the agent may be stopped, and need a prompt from you: {error}");
            Context::for_place(self.store, &seat.place).announce(&Notice::stall(seat, why));
            self.has_reported = true;
        }
        Some(boot::uptime() + RETRY_EVERY)
    }
}

/// Some versions of Claude Code fire no hook on Esc. In a session that is idle, a turn that is on record as running, or
/// one that a Stop hook has sent on, may have ended that way. Only the transcript tells.
fn looks_interrupted(seat: &Seat, activity: Option<Activity>) -> bool {
    let session = &seat.session;
    matches!(activity, Some(Activity::Idle | Activity::Shell))
        && !session.halted
        && session
            .transcript
            .as_deref()
            .is_some_and(|path| transcript::ends_interrupted(path, session.turn == Turn::Running))
}
