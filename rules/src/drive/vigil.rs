//! The supervisor's look at its seat. All that it must know is on disk, so it can be killed at any moment.

use std::time::Duration;

use super::call::Reply;
use super::driver::{Driver, Role};
use super::storage::{Logs, Seats, Storage};
use super::telemetry::observe;
use super::world::{Wait, Waker, World};
use crate::chain::Happening;
use crate::error::{Error, Result};
use crate::notice::Notice;
use crate::place::SeatId;
use crate::restart::Restart;
use crate::seat::{ApiFailure, Essentials, Fact, Outlook, Report, Seat};
use crate::watcher::{Errand, Input, ResetState, Surroundings, UsageLimit};
use crate::{Activity, RequestId, SessionId, Turn, Uptime};

/// How often to look again while something does not work, or has not settled.
const RETRY_EVERY: Duration = Duration::from_secs(1);
/// A fault that lasts this long, while an agent may be waiting for us, is reported.
const REPORT_AFTER: Duration = Duration::from_secs(5);
/// Claude Code calls itself idle for a moment when a turn begins. A turn must look over for this long.
const END_PROOF: Duration = Duration::from_secs(2);

/// How long a session that the registry shows gets to fire its SessionStart.
const START_WAIT: Duration = Duration::from_secs(10);

/// How often a session that waits for a quota sees whether the user has raised it.
const QUOTA_LOOK: Duration = Duration::from_secs(30);

/// What a supervisor remembers from one look to the next.
#[derive(Default)]
pub struct Vigil {
    /// Whether it is taking a request to its end meanwhile.
    pub is_running_request: bool,
    /// The record as it was at the last look, and as it then was on disk.
    last: Option<(Seat, Option<Seat>)>,
    /// Whether the Watcher had set a time, which means that something is at stake.
    is_waiting: bool,
    looks_over_since: Option<Uptime>,
    /// Since when the registry has shown another session than the record.
    differs_since: Option<Uptime>,
    failing_since: Option<Uptime>,
    has_reported_failure: bool,
    /// The requests whose outcome has been announced, in case the log cannot say so.
    announced: Vec<RequestId>,
    /// The latest session whose final cost is in the log.
    costed: Option<SessionId>,
    /// What the session's screen says that it waits for, with when that ends.
    shown_wait: Option<(Wait, Uptime)>,
}

impl Vigil {
    pub fn seat(&self) -> Option<&Seat> {
        self.last.as_ref().map(|(seat, _)| seat)
    }

    /// Until its bootstrap has arrived, a request alone may send.
    pub fn is_request_sending(&self, seat: &Seat) -> bool {
        let has_bootstrap = |id| seat.session.successor_of(id).is_some_and(|successor| successor.submitted);
        self.is_running_request && !seat.request.as_ref().is_some_and(has_bootstrap)
    }

    pub(super) fn look(
        &mut self,
        world: &impl World,
        id: SeatId,
        started_as: &dyn Fn(&Seat) -> Option<Restart>,
    ) -> Result<Reply> {
        // Asked first, so that the last look comes after the last hook.
        let is_alive = world.store().is_alive(id);
        let mut driver = Driver::open(world, id, Role::Supervisor)?;
        let states = |seat: &Seat| (seat.watcher.reset_state().name(), seat.watcher.run_state().name());
        let before = self.seat().map(states);
        if let Some((unsaved, _)) = self.last.take().filter(|(_, stored)| stored.is_some() && *stored == driver.stored)
        {
            driver.seat = unsaved;
        }
        let looked = self.serve(&mut driver, is_alive, started_as);
        let released = driver.release();
        let (reset, run) = states(&driver.seat);
        (before != Some((reset, run)))
            .then(|| tracing::info!(seat = %id, session = %driver.seat.session.id, reset, run));
        self.last = Some((driver.seat.clone(), driver.stored));
        looked.and(released)?;
        (self.is_waiting, self.failing_since, self.has_reported_failure) =
            (driver.reply.wake_at.is_some(), None, false);
        Ok(Reply { seat: Some(driver.seat), ..driver.reply })
    }

    fn serve<W: World>(
        &mut self,
        driver: &mut Driver<'_, W>,
        is_alive: bool,
        started_as: &dyn Fn(&Seat) -> Option<Restart>,
    ) -> Result<()> {
        driver.release()?;
        driver.attend_to_requests(&mut self.announced);
        if !driver.seat.place.interactive {
            return Ok(());
        }
        let has_exited = !is_alive || driver.world.is_abandoned(&driver.seat);
        driver.locked(|driver| self.tick(driver, has_exited))?;
        let denial_due = driver.locked(|driver| driver.attend_to_dialogs(driver.around.activity))?;
        let wait_ends = if has_exited { None } else { self.show_wait(driver) };
        driver.reply.wake_at = driver.reply.wake_at.into_iter().chain(denial_due).chain(wait_ends).min();
        driver.reply.wake_at = self.looks_over_since.map(|since| since + END_PROOF).or(driver.reply.wake_at);

        (is_alive && !self.is_running_request).then(|| driver.update_handoff()).transpose().unwrap_or_default();
        driver.reply.wake_at =
            driver.reply.wake_at.into_iter().chain(self.differs_since.map(|since| since + START_WAIT)).min();
        // A reset is not kept waiting for the disk. A process that is starting has still to take over from the one that
        // the log names.
        if !self.is_request_sending(&driver.seat) && !driver.seat.session.is_starting() {
            let restart = is_alive.then(|| started_as(&driver.seat)).flatten();
            if driver.keep_log_up(restart, &mut self.costed) {
                driver.reply.look_at = Some(driver.world.uptime() + RETRY_EVERY);
            }
        }
        Ok(())
    }

    /// Returns when to look at a quota again.
    fn show_wait<W: World>(&mut self, Driver { world, seat, reply, .. }: &Driver<'_, W>) -> Option<Uptime> {
        let (now, uptime) = (world.now(), world.uptime());
        let for_quota = seat.watcher.awaited_quota().filter(|_| !seat.paused).map(|it| it.ends_at);
        let for_retry = seat.watcher.retry_at().filter(|at| *at > uptime && reply.wake_at.is_some());
        let wait = for_quota.map(|at| (Wait::Quota(at), Uptime::default()));
        let wait = wait.or(for_retry.map(|at| (Wait::Retry(now + at.since(uptime)), at)));
        if wait.map(|(_, end)| end) != self.shown_wait.map(|(_, end)| end) {
            world.show_wait(seat, wait.map(|(wait, _)| wait));
            self.shown_wait = wait;
        }
        seat.watcher.quota_in_force().map(|window| uptime + window.ends_at.since(now).clamp(RETRY_EVERY, QUOTA_LOOK))
    }

    /// A SessionStart hook can fail, and only Claude Code's registry then shows the new session.
    fn follow_registry<W: World>(&mut self, driver: &mut Driver<'_, W>) {
        let (seat, now, since) = (&driver.seat, driver.world.uptime(), self.differs_since.take());
        let is_other = |session: &SessionId| *session != seat.session.id && !seat.has_left(session);
        let Some(session) = driver.world.registered(seat).map(|entry| entry.session).filter(is_other) else { return };
        let may_be_cleared = match seat.watcher.reset_state() {
            ResetState::Resetting(id) if driver.store.receipt(id).is_ok_and(|receipt| receipt.end.is_none()) => return,
            state => matches!(state, ResetState::Resetting(_) | ResetState::Barred { .. }),
        };
        if may_be_cleared && driver.adopt_unreported_clear(&session) {
        } else if since.is_some_and(|since| now >= since + START_WAIT) {
            driver.arrive(session, None, None);
        } else {
            self.differs_since = since.or(Some(now));
        }
    }

    fn tick<W: World>(&mut self, driver: &mut Driver<'_, W>, has_exited: bool) -> Result<()> {
        let (world, now) = (driver.world, driver.world.uptime());
        self.follow_registry(driver);

        // Some versions of Claude Code fire no hook on Esc, and any hook can be killed. In a session that is idle, a turn
        // that is on record as running, or one that a Stop hook has sent on, may have ended so. Only the transcript tells.
        let (activity, seat) = (observe(world, &driver.seat).activity, &mut driver.seat);
        // The menu of a usage limit makes it look as if it waited at a dialog.
        let is_at_menu =
            activity == Some(Activity::Waiting) && seat.session.tools.is_empty() && seat.dialogs.is_empty();
        let may_have_ended = (self.is_waiting || seat.watcher.owed().is_some() || seat.session.turn == Turn::Running)
            && (is_at_menu || matches!(activity, Some(Activity::Idle | Activity::Shell)))
            && !seat.session.halted;
        // The error that a resumed session ends with is of an earlier process.
        let is_news = |fact: &Fact| {
            matches!(fact, Fact::Interrupted) || seat.session.turn == Turn::Running || seat.session.counts.stops > 0
        };
        let since = self.looks_over_since.take().unwrap_or(now);
        let input = match may_have_ended.then(|| world.end_of_turn(&seat.session)).flatten().filter(is_news) {
            _ if has_exited => Input::Exited,
            None => Input::Tick,
            Some(_) if now < since + END_PROOF => {
                self.looks_over_since = Some(since);
                Input::Look
            }
            Some(fact) => {
                seat.apply(&Report::of(fact.clone()), world.now());
                if let Fact::Failed(ApiFailure { kind, message, .. }) = &fact {
                    let error = Happening::Error { text: format!("{kind}: {message}") };
                    world.store().log_happening(&seat.session.chain, error);
                }
                match fact {
                    // Only a hook can make a request, and the retry's error will fire one.
                    Fact::Failed(failure) if failure.outlook.is_cured_by_reset() => {
                        Input::Failed(ApiFailure { outlook: Outlook::Passes, ..failure })
                    }
                    Fact::Failed(failure) => Input::Failed(failure),
                    _ => Input::Interrupted,
                }
            }
        };
        // A headless run never waits for a limit by itself.
        let never_awaited = UsageLimit { is_awaited: false, resets_in: Duration::ZERO, reset_ago: Duration::ZERO };
        let usage_limit = seat.watcher.is_retrying().then(|| world.usage_limit(&seat.session)).flatten();
        let usage_limit = usage_limit.or(seat.place.is_headless_run().then_some(never_awaited));
        let sign_of_life =
            seat.updated_at.millis().unsigned_abs().wrapping_add(world.transcript_length(&seat.session).unwrap_or(0));
        driver.settings.budget.limits_cost().then(|| seat.session.note_spending(world.spending(&seat.session)));
        driver.around = Surroundings { activity, usage_limit, sign_of_life, ..Surroundings::default() };
        driver.seat.watcher.quota_in_force().is_some().then(|| driver.look_at_budget());
        driver.is_request_sending = self.is_request_sending(&driver.seat);
        driver.feed(input)
    }

    /// When the state folder has been deleted, only the supervisor still knows that the agent is stopping for our sake.
    /// It puts the record back, or has the agent sent on if a hook has begun that afresh. After `uninstall`, the folder
    /// is meant to stay away.
    pub fn make_up_for_lost_folder(&mut self, world: &impl World) -> Result<()> {
        let Some(last) = self.seat().filter(|last| last.is_stopping_for_us()) else { return Ok(()) };
        if !(world.store().is_alive(last.id) && world.is_installed(&last.place)) {
            return Ok(());
        }
        let (lock, stored) = world.store().lock_seat(last.id)?;
        let stored = stored.ok().flatten();
        let mut seat = stored.clone().unwrap_or_else(|| last.clone());
        // Tool calls may have come since the last look.
        stored.is_none().then(|| Essentials::of(last).restore(&mut seat));
        let (now, then) = (seat.session.counts, last.session.counts);
        let is_afresh =
            seat.session.id == last.session.id && (now.work < then.work || now.user_inputs < then.user_inputs);
        let mut driver = Driver::new(world, Role::Command, seat, stored, Some(lock));
        is_afresh.then(|| driver.feed(Input::Delegated(Errand::CarryOn))).transpose()?;
        driver.release()?;
        self.last = Some((driver.seat, driver.stored));
        // A hook may have started another supervisor.
        let id = self.seat().map(|seat| seat.id).filter(|id| world.store().is_supervised(*id));
        Ok(id.map_or(Ok(()), |id| world.wake(id, Waker::Anyone))?)
    }

    /// After a look that has failed. Returns when to look again.
    pub fn cope_with(&mut self, world: &impl World, error: &Error, may_report: bool) -> Uptime {
        let now = world.uptime();
        self.failing_since.is_none().then(|| tracing::error!(%error));
        let is_due = now.since(*self.failing_since.get_or_insert(now)) >= REPORT_AFTER && self.is_waiting && may_report;
        if let Some(seat) = self.seat().filter(|_| is_due && !self.has_reported_failure) {
            world.announce(&Notice::stall(
                seat,
                format!("the agent may be stopped, and need a prompt from you: {error}"),
            ));
            self.has_reported_failure = true;
        }
        now + RETRY_EVERY
    }

    pub fn failing_since(&self) -> Option<Uptime> {
        self.failing_since
    }
}
