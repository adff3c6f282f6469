//! One call's hold on a seat's record and its chain's log. The lock is let go before anything slow, such as a probe.

use std::sync::Arc;
use std::time::Duration;

use super::call::Reply;
use super::storage::{Letters, Logs, RequestFiles, Seats, Sought, Storage};
use super::telemetry::observe;
use super::world::{Settings, Waker, World};
use crate::chain::{Chain, Event, Happening, Live, RequestRecord, Said, SaidKind, SessionEvent};
use crate::checkpoint::{Checkpoint, Status};
use crate::error::{Error, Result};
use crate::limit::Tokens;
use crate::notice::Notice;
use crate::place::SeatId;
use crate::reset::{Receipt, StopRecord};
use crate::seat::{Essentials, Seat};
use crate::watcher::{Effects, Input, Occasion, Policy, RunState, Surroundings};
use crate::{RequestId, SessionId, Time, Turn};

/// Claude Code's registry is this far behind its hooks at most.
const REGISTRY_LAG: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Hook,
    Command,
    /// It keeps in memory what it cannot save, so that the agent is still started again, and only so many times.
    Supervisor,
}

pub(super) struct Driver<'w, W: World> {
    pub world: &'w W,
    pub store: &'w W::Store,
    pub settings: Settings,
    pub role: Role,
    /// The record as this call has it.
    pub seat: Seat,
    /// The record as it is on disk.
    pub stored: Option<Seat>,
    pub lock: Option<<W::Store as Seats>::Lock>,
    pub around: Surroundings,
    pub reply: Reply,
    /// What the Stop that is being answered says, and the checkpoint that it has taken from the inbox.
    pub stop: Option<StopRecord>,
    pub checkpoint: Option<Checkpoint>,
    /// Whether the supervisor has something new to do, or to wait for.
    pub must_wake: bool,
    /// What has come of a hook's latest try to wake it.
    pub woken: Option<std::io::Result<()>>,
    /// Whether a request is at work that alone may send.
    pub is_request_sending: bool,
}

/// A seat's record, made again from its chain's log.
pub(super) fn rebuilt(store: &impl Storage, id: SeatId, now: Time) -> Option<Seat> {
    let chain = store.find_chain(Sought::Seat(id)).filter(|chain| chain.launched.boot_id == store.boot_id())?;
    let essentials = chain.seats.get(&id)?;
    let mut seat = Seat::new(id, chain.launched.place.clone(), essentials.session.clone(), now);
    seat.nominations.clone_from(&chain.launched.panes);
    seat.session.mode.clone_from(&chain.launched.mode);
    seat.session.transcript = chain.sessions.get(&essentials.session).and_then(|known| known.transcript.clone());
    seat.request = chain.requests.values().rfind(|record| record.request.seat == id).map(|it| it.request.id.clone());
    seat.join(&chain, creator(store, &chain, &seat).as_deref());
    essentials.restore(&mut seat);
    Some(seat)
}

/// The request that created the seat's session. One that has begun a chain is in the log of another.
pub(super) fn creator(store: &impl Storage, chain: &Chain, seat: &Seat) -> Option<Arc<RequestRecord>> {
    creator_record(store, chain, &seat.session.id)
}

pub(super) fn creator_record(store: &impl Storage, chain: &Chain, session: &SessionId) -> Option<Arc<RequestRecord>> {
    let id = chain.creator_of(session)?;
    chain.requests.get(id).cloned().or_else(|| store.request(id).ok())
}

/// A seat's record, or what the log has of it. Nothing is changed.
pub fn recall_seat(store: &impl Storage, id: SeatId, now: Time) -> Result<Seat> {
    store.seat(id).or_else(|error| {
        if matches!(error, Error::EarlierFormat(_)) { Err(error) } else { rebuilt(store, id, now).ok_or(error) }
    })
}

/// What can be seen of a seat now, with the end of a request that its Watcher may not have been shown yet. Nothing is
/// changed.
pub fn live(world: &impl World, seat: &Seat) -> Live {
    let (store, mut seat) = (world.store(), seat.clone());
    let has_wake_up = watch(world, &mut seat, Input::Look, Surroundings::default()).wake_at.is_some();
    let latest = seat.request.as_ref().and_then(|id| store.chain(&seat.session.chain).ok()?.requests.get(id).cloned());
    let receipt = latest.filter(|it| seat.session.is_part_of(&it.request)).and_then(|it| store.receipt_of(&it).ok());
    let activity = observe(world, &seat).activity;
    let for_quota = seat.watcher.awaited_quota().map(|window| window.ends_at.since(world.now()));
    let for_retry = seat.watcher.retry_at().filter(|_| has_wake_up).map(|at| at.since(world.uptime()));
    Live {
        goes_on_in: for_quota.or(for_retry).filter(|wait| !wait.is_zero() && !seat.paused),
        has_just_moved: seat.session.input_at.is_some_and(|at| (at..at + REGISTRY_LAG).contains(&world.now())),
        is_accomplished: is_accomplished(world, &seat),
        is_worker: world.settings().is_worker(),
        limit: world.settings().limit.at,
        trouble: None,
        seat,
        activity,
        has_wake_up,
        receipt,
    }
}

/// Whether an agent that has stopped has shown its work to be finished.
pub(super) fn is_accomplished(world: &impl World, seat: &Seat) -> bool {
    let session = &seat.session;
    let has_ticked = || {
        let is_tick = |happening: &Happening| matches!(happening, Happening::Ticked { .. });
        world.store().chain(&session.chain).is_ok_and(|chain| chain.since_prompt().any(is_tick))
    };
    (*seat.watcher.run_state() == RunState::Idle && session.turn == Turn::Over && session.counts.stops > 0)
        && (seat.watcher.declared(session) == Some(Status::Done)
            || (has_ticked() && !world.has_open_tasks(seat))
            || world.has_met_goal(session))
}

/// One step of the seat's Watcher. It changes nothing but `seat`.
pub(super) fn watch(world: &impl World, seat: &mut Seat, input: Input, mut around: Surroundings) -> Effects {
    let (store, settings, watcher) = (world.store(), world.settings(), &seat.watcher);
    let record = |id: &RequestId| {
        let own = store.chain(&seat.session.chain)?.requests.get(id).cloned();
        own.map_or_else(|| store.request(id), Ok)
    };
    let followed = |id| match record(id).and_then(|record| store.receipt_of(&record)) {
        // A launch whose supervisor died may have a session at work. Only the next supervisor can find that out.
        Ok(receipt) if receipt.request.launch.is_some() && input != Input::Tick => {
            Some(Ok(Receipt::of(receipt.request)))
        }
        Err(_) if store.is_held(id).unwrap_or(false) => None,
        receipt => Some(receipt.map_err(|error| error.to_string())),
    };
    around.request = watcher.follows(&seat.session).and_then(followed);
    let awaited = watcher.awaited_clear().and_then(|id| record(id).ok());
    // Unlike a hook, a command is no proof that the session on record still runs.
    let has_run = || {
        matches!(input, Input::Requested { .. })
            && world.registered(seat).is_some_and(|it| it.session != seat.session.id)
    };
    around.is_clear_queued = awaited.is_some_and(|awaited| world.is_clear_queued(&awaited.request) || has_run());
    around.inbox = watcher.open_ask().and_then(|_| store.inbox_stamp(&seat.session.id));
    around.has_letters = !store.letters(&seat.session.chain).is_empty();
    let policy = Policy {
        watches_limit: settings.is_sound && !seat.place.flags.manual,
        rearm: settings.limit.rearm,
        drain_deadline: settings.reset.idle_deadline.duration(),
        in_place: settings.in_place,
        retry: settings.retry,
        fresh_tasks: settings.fresh_tasks,
        is_headless: seat.place.is_headless_run(),
    };
    seat.watch(input, &around, settings.limit.at, &policy, world.uptime())
}

/// Appends what `decide` says, after the news of the seat's session.
pub(super) fn log_for(world: &impl World, seat: &Seat, decide: impl Fn(&Chain) -> Result<Vec<Event>>) -> Result<()> {
    let (store, limit): (_, Tokens) = (world.store(), seat.limit(world.settings().limit.at));
    store.append(&seat.session.chain, |chain| {
        let mut news = chain.news_of(seat, || store.boot_id(), Some(limit));
        // A hook can outlive the process that has crashed, and is no sign that the work goes on.
        news.retain(|event| !matches!(event, Event::Resumed) || store.is_alive(seat.id));
        Ok([news, decide(chain)?].concat())
    })
}

impl<'w, W: World> Driver<'w, W> {
    pub fn new(
        world: &'w W,
        role: Role,
        seat: Seat,
        stored: Option<Seat>,
        lock: Option<<W::Store as Seats>::Lock>,
    ) -> Self {
        let (store, settings) = (world.store(), world.settings());
        let (around, reply, stop, checkpoint, must_wake, is_request_sending) = Default::default();
        Self {
            world,
            store,
            settings,
            role,
            seat,
            stored,
            lock,
            around,
            reply,
            stop,
            checkpoint,
            must_wake,
            woken: None,
            is_request_sending,
        }
    }

    /// For a seat that a hook has recorded.
    pub fn open(world: &'w W, id: SeatId, role: Role) -> Result<Self> {
        let seat = recall_seat(world.store(), id, world.now())?;
        let mut driver = Self::new(world, role, seat, None, None);
        driver.relock().map(|_| driver)
    }

    /// Takes the lock, and the record as others have left it. Returns false if a hook finds that it is another session's.
    fn relock(&mut self) -> Result<bool> {
        let (lock, stored) = match self.store.lock_seat(self.seat.id) {
            Ok((lock, stored)) => (Some(lock), stored.ok().flatten()),
            Err(_) if self.role == Role::Supervisor => (None, Some(self.store.seat(self.seat.id)?)),
            Err(error) => return Err(error),
        };
        match &stored {
            Some(stored) if self.role == Role::Hook && stored.session.id != self.seat.session.id => return Ok(false),
            Some(_) if self.role == Role::Supervisor && stored == self.stored => {}
            Some(stored) => self.seat.clone_from(stored),
            // Others may have changed it before it was lost.
            None if self.stored.is_some() => {
                let logged = rebuilt(self.store, self.seat.id, self.world.now());
                if let Some(seat) = logged.filter(|it| it.session.id == self.seat.session.id) {
                    self.seat = seat;
                }
            }
            None => {}
        }
        (self.stored, self.lock) = (stored, lock);
        Ok(true)
    }

    /// Does `act` under the lock, which is taken for just that if it had been let go.
    pub fn locked<T: Default>(&mut self, act: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.lock.is_some() {
            return act(self);
        } else if !self.relock()? {
            return Ok(T::default());
        }
        let result = act(self);
        self.release().and(result)
    }

    pub fn change<T: Default>(&mut self, change: impl FnOnce(&mut Seat) -> T) -> Result<T> {
        self.locked(|this| Ok(change(&mut this.seat)))
    }

    /// Saves the record, and lets others at it. A change of state is logged first.
    pub fn release(&mut self) -> Result<()> {
        let Some(mut lock) = self.lock.take().filter(|_| self.stored.as_ref() != Some(&self.seat)) else {
            return Ok(());
        };
        let is_news = Essentials::of(&self.seat).is_news_after(self.stored.as_ref().map(Essentials::of).as_ref());
        // The supervisor makes it good if this fails.
        (self.seat.place.interactive && is_news).then(|| self.log_essentials());
        // The supervisor then waits for the lock, so a kill cannot come between the change and the word of it.
        (self.must_wake && self.role == Role::Hook).then(|| self.wake_for_hook());
        match self.store.save_seat(&mut lock, &self.seat) {
            Ok(()) => self.stored = Some(self.seat.clone()),
            Err(_) if self.role == Role::Supervisor => {}
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// For a caller that has let the lock go. A hook may since have moved the session to another chain, and removed this one.
    /// `log` is given the record as it is now.
    pub fn if_in_same_chain(&self, log: impl FnOnce(&Seat) -> Result<()>) -> Result<()> {
        let (_lock, stored) = self.store.lock_seat(self.seat.id)?;
        let stored = stored.ok().flatten();
        if stored.as_ref().is_some_and(|now| now.session.chain != self.seat.session.chain) {
            return Ok(());
        }
        // If a hook has changed the record, it has logged that itself.
        match stored == self.stored {
            true => log(&self.seat).and_then(|()| self.log_essentials()),
            false => log(stored.as_ref().unwrap_or(&self.seat)),
        }
    }

    fn log_essentials(&self) -> Result<()> {
        let (id, essentials) = (self.seat.id, Essentials::of(&self.seat));
        let is_news = |chain: &Chain| essentials.is_news_after(chain.seats.get(&id));
        let changed = || Event::SeatChanged(id, essentials.clone().into());
        log_for(self.world, &self.seat, |chain| Ok(Vec::from_iter(is_news(chain).then(changed))))
    }

    /// One that has been started and is not yet at its post will see all that has been saved by then.
    pub fn wake_for_hook(&mut self) {
        if self.woken.is_none() || self.store.is_supervised(self.seat.id) {
            self.woken = Some(self.world.wake(self.seat.id, Waker::Hook));
        }
    }

    /// Ends a command's call.
    pub fn close(mut self, done: Result<()>) -> Result<Reply> {
        done.and_then(|()| self.release())?;
        self.must_wake.then(|| self.world.wake(self.seat.id, Waker::Anyone)).transpose()?;
        Ok(Reply { seat: Some(self.seat), ..self.reply })
    }

    pub fn chain(&self) -> Result<Arc<Chain>> {
        self.store.chain(&self.seat.session.chain)
    }

    /// A request of the session's own chain.
    pub fn own_request(&self, id: Option<&RequestId>) -> Option<Arc<RequestRecord>> {
        id.and_then(|id| self.chain().ok()?.requests.get(id).cloned())
    }

    pub fn log(&self, decide: impl Fn(&Chain) -> Vec<Event>) -> Result<()> {
        let (id, chain) = (&self.seat.session.id, &self.seat.session.chain);
        // Once a supervisor has let the lock go, its copy of the record may be older than what a hook has logged.
        let is_copy = self.role == Role::Supervisor && self.lock.is_none();
        match is_copy && self.chain().is_ok_and(|known| known.sessions.contains_key(id)) {
            true => self.store.append(chain, |chain| Ok(decide(chain))),
            false => log_for(self.world, &self.seat, |chain| Ok(decide(chain))),
        }
    }

    pub fn log_event(&self, event: Event) -> Result<()> {
        self.log(|_| vec![event.clone()])
    }

    /// For the agent's words, which only `status` and the handoff miss if this fails.
    pub fn keep(&self, event: SessionEvent) {
        self.settings.keep_prompts.then(|| self.log_event(Event::Session(self.seat.session.id.clone(), event)));
    }

    pub fn keep_said(&self, kind: SaidKind, text: &str, at: Time) -> Result<()> {
        let session = &self.seat.session;
        let during = session.turn_id.clone().filter(|_| match kind {
            SaidKind::Prompt => session.has_undelivered_input(),
            kind => kind == SaidKind::Reply && self.around.occasion == Occasion::Boundary,
        });
        let has_words = self.settings.keep_prompts && !text.is_empty();
        let commit = has_words.then(|| self.world.head_commit(&self.seat)).flatten();
        let said = Said { at, kind, text: text.into(), during, commit };
        let event = |chain: &Chain| {
            let said = chain.with_room_for(&session.id, &said)?;
            Some(Event::Session(session.id.clone(), SessionEvent::UserSaid(said)))
        };
        if self.settings.keep_prompts { self.log(|chain| Vec::from_iter(event(chain))) } else { Ok(()) }
    }

    pub fn tell_user(&mut self, text: impl Into<String>) {
        self.reply.to_user.push(text.into());
    }

    pub fn tell_once(&mut self, notice: &str) {
        if self.change(|seat| seat.is_new_notice(notice)).unwrap_or(true) {
            self.tell_user(notice);
        }
    }

    /// Only if the telling can be recorded, or it would come at every tool call.
    pub fn warn_once(&mut self, why: &str) -> Result<()> {
        let is_new = self.change(|seat| seat.is_new_notice(why))?;
        (self.role == Role::Hook).then(|| self.release()).transpose()?;
        if is_new {
            self.tell_user(why);
            self.notify(why);
        }
        Ok(())
    }

    pub fn notify(&self, why: &str) {
        self.world.announce(&Notice::stall(&self.seat, why));
    }
}
