//! Chains whose process has ended in mid-work: telling that it has, and starting it again. There is never a second copy.

use std::time::Duration;

use serde::Serialize;

use super::call::Command;
use super::driver::{Driver, Role, creator};
use super::storage::{Logs, RequestFiles, Seats, Storage};
use super::world::World;
use crate::chain::{Chain, ChainId, CutShort, Event, Happening, Phase, Revival, SessionEvent};
use crate::error::Result;
use crate::notice::{Notice, Topic};
use crate::place::Mode;
use crate::reset::{Request, Stage};
use crate::restart::{Keys, Restart};
use crate::seat::{Ending, Seat};
use crate::watcher::{Errand, Input};

/// After this many starts in a row, with no reset or long run between them, it is left to the user.
const MAX_REVIVALS: u32 = 5;
/// It doubles with each of them.
const FIRST_PAUSE: Duration = Duration::from_millis(250);

/// Starts a chain's process in a new tab, as the one before was started.
pub type Starter<'a> = &'a dyn Fn(&Chain, &Restart) -> Result<Action>;

#[derive(Debug, Serialize)]
#[serde(tag = "action", content = "detail", rename_all = "snake_case")]
pub enum Action {
    /// With the command that shows its tab, if nobody can see that.
    Started {
        attach: Option<String>,
    },
    /// Something else had opened it again, and it sat idle.
    Prompted,
    Left(String),
    Failed(String),
    /// It would not be the same worker, so there is no use in trying again.
    #[serde(rename = "failed")]
    Refused(String),
}

/// What the `resume` command was told.
#[derive(Default, Clone, Copy)]
pub struct Asked {
    /// Whether the user has named this very chain.
    pub is_named: bool,
    pub dry_run: bool,
}

pub(super) fn has_rebooted(store: &impl Seats, chain: &Chain) -> bool {
    chain.launched.boot_id.as_ref().zip(store.boot_id()).is_some_and(|(then, now)| *then != now)
}

pub(super) fn is_running(store: &impl Seats, chain: &Chain) -> bool {
    !has_rebooted(store, chain) && store.is_alive(chain.launched.seat)
}

/// `Some` from the end of its process in mid-work until a turn is seen again. After a reboot nobody has written that
/// down, so it is worked out from the log.
pub fn cut_short(store: &impl Seats, chain: &Chain) -> Option<CutShort> {
    cut_short_after(store, chain, || store.seat(chain.launched.seat).ok())
}

/// `last` gives the record of the process that has ended.
pub(super) fn cut_short_after(
    store: &impl Seats,
    chain: &Chain,
    last: impl FnOnce() -> Option<Seat>,
) -> Option<CutShort> {
    if chain.cut_short.is_some() || !chain.is_unfinished() {
        return chain.cut_short;
    }
    // A supervisor that is still there is about to say how the process ended, or is in a sandbox that hides them both.
    let (seat, has_rebooted) = (chain.launched.seat, has_rebooted(store, chain));
    let last = (has_rebooted || !(store.is_alive(seat) || store.is_supervised(seat))).then(last)?;
    let how = match last.as_ref().and_then(|seat| seat.ending) {
        Some(Ending::Quit) => return None,
        _ if has_rebooted => Ending::Reboot,
        ending => ending.unwrap_or(Ending::Crash),
    };
    Some(CutShort {
        at: last.map(|seat| seat.updated_at).or(chain.active_at()).unwrap_or_default(),
        how,
        is_wanted: false,
    })
}

/// The mode that the chain's process was last seen in, and the one that the next may have. `by_options` is the one that
/// its command line named.
pub fn mode_for_restart(
    store: &impl Seats,
    chain: &Chain,
    restart: &Restart,
    by_options: Option<Mode>,
) -> Option<(Mode, Mode)> {
    // The seat's own record can be later than the log, but a power cut can have left it at any earlier moment.
    let last = store.seat(chain.launched.seat).ok().filter(|_| !has_rebooted(store, chain));
    let logged = || (restart.followed_mode.clone(), chain.launched.mode.clone());
    let (followed, named) = last.map_or_else(logged, |seat| (seat.followed_mode, seat.mode.now));
    let keys = if followed.is_some() { Keys::None } else { restart.keys };
    let seen = followed.or(named).or(by_options)?;
    Some((seen.clone(), seen.after(keys)))
}

/// It is no longer listed, or started, and its questions need no answer.
pub fn dismiss(store: &impl Storage, id: &ChainId) -> Result<()> {
    let chain = store.chain(id)?;
    chain.awaits_answer().then(|| store.log(id, Event::QuestionsDismissed)).transpose()?;
    cut_short(store, &chain).map_or(Ok(()), |_| store.log(id, Event::LetRest))
}

/// Starts a chain again if it was cut short, and nothing else has it open or will open it.
pub fn resume(world: &impl World, id: &ChainId, asked: Asked, start: Starter<'_>) -> Result<Action> {
    let (store, left) = (world.store(), |why: String| Ok(Action::Left(why)));
    let Some(_lock) = store.take_start(id)? else { return left("it is being started already".into()) };
    let chain = store.chain(id)?;
    let (seat, is_running) = (chain.launched.seat, is_running(store, &chain));
    let Some(cut) = cut_short(store, &chain) else {
        return left(if is_running { "it is running" } else { "it was not cut short" }.into());
    };
    (!asked.dry_run).then(|| store.log(id, Event::CutShort(CutShort { is_wanted: true, ..cut }))).transpose()?;
    let starting = chain.starting.filter(|seat| store.is_alive(*seat));
    if is_running && !cut.is_wanted {
        if !asked.dry_run {
            let mut driver = Driver::open(world, seat, Role::Command)?;
            let done = driver.obey(Command::Feed(Input::Delegated(Errand::Resume)));
            driver.close(done)?;
        }
        Ok(Action::Prompted)
    } else if let Some(pid) =
        is_running.then_some(seat).or(starting).map(|seat| seat.pid).or_else(|| world.open_in(&chain))
    {
        left(format!("it is open in process {pid}"))
    } else if chain.restart.as_ref().is_some_and(|restart| restart.is_background) {
        left("Claude Code's background service starts it again; `claude agents` shows it".into())
    } else if let Some(name) = world.restorer_of(&chain).filter(|_| cut.how != Ending::Crash && !asked.is_named) {
        left(format!("{name} opens it again, and it then goes on. If not, name this chain"))
    } else {
        start_as_before(&chain, start)
    }
}

/// Starts a chain's process again however that has ended, unless something has the chain open.
pub fn reopen(world: &impl World, id: &ChainId, start: Starter<'_>) -> Result<Action> {
    let store = world.store();
    let Some(_lock) = store.take_start(id)? else { return Ok(Action::Left("it is being started already".into())) };
    let chain = store.chain(id)?;
    let own =
        is_running(store, &chain).then_some(chain.launched.seat).or(chain.starting.filter(|it| store.is_alive(*it)));
    match own.map(|seat| seat.pid).or_else(|| world.open_in(&chain)) {
        Some(pid) => Ok(Action::Left(format!("it is open in process {pid}"))),
        None => start_as_before(&chain, start),
    }
}

fn start_as_before(chain: &Chain, start: Starter<'_>) -> Result<Action> {
    let unknown =
        || format!("it ended before its options were on record. Run `claude --resume {}` with them", chain.current);
    chain.restart.as_ref().map_or_else(|| Ok(Action::Refused(unknown())), |restart| start(chain, restart))
}

/// Whether the seat's work has been ended on purpose by this request of its own.
fn has_handed_over(seat: &Seat, request: &Request) -> bool {
    let was_stopped = request.is_stop() && request.progress.stage() >= Stage::ClearIntent;
    request.seat == seat.id
        && request.replaces_session()
        && (request.progress.reached(Stage::Working).is_some() || was_stopped)
}

/// The supervisor's last job: say how its process has ended, and start it again if it crashed and that is wanted.
pub(super) fn after_exit(world: &impl World, seat: &Seat, start: Starter<'_>) {
    let (store, id) = (world.store(), &seat.session.chain);
    let Some(chain) = store.chain(id).ok().filter(|chain| !chain.sessions.is_empty() && seat.place.interactive) else {
        return;
    };
    // It was launched to take over, and never did. The old session then goes on, and must stay the only one.
    let is_surplus = seat.session.counts.user_inputs == 0
        && creator(store, &chain, seat).is_some_and(|creator| {
            let request = &creator.request;
            let is_hand_over = request.launch.is_some() && request.replaces_session();
            is_hand_over && request.progress.reached(Stage::Working).is_none() && store.is_alive(request.seat)
        });
    let has_handed_over =
        chain.claimant_of(&seat.session.id).is_some_and(|record| has_handed_over(seat, &record.request));
    // The caller of a headless run has its exit code.
    let how = match is_surplus || has_handed_over || seat.is_released || seat.place.is_headless_run() {
        true => Ending::Quit,
        false => world.ending_of(seat).or(seat.ending).unwrap_or(Ending::Crash),
    };
    let is_held = seat.paused || seat.is_stopped;
    let (cut, is_revived) =
        (CutShort { at: world.now(), how, is_wanted: false }, world.settings().revive && how == Ending::Crash);
    // The time of the last key cannot be compared with that of the last hook once the clock has been set.
    let terminal = chain.labels.terminal.as_deref().filter(|_| !seat.has_clock_been_set(world.now(), world.uptime()));
    let last_input = terminal.and_then(|terminal| world.last_input_at(terminal));
    let is_cut_short = |chain: &Chain| how != Ending::Quit && (chain.should_run || chain.cut_short.is_some());

    let logged = store.append(id, |chain| {
        let mut events =
            Vec::from_iter(is_surplus.then(|| Event::Session(seat.session.id.clone(), SessionEvent::Dropped)));
        if chain.launched.seat != seat.id {
            return Ok(events);
        }
        let keyed = |restart: &Restart| {
            let (keys, followed_mode) =
                (restart.keys.at_end(last_input, seat.mode_named_at), seat.followed_mode.clone());
            Restart { keys, followed_mode, ..restart.clone() }
        };
        // One that has only replied can be started again too, for the user's answer.
        events.extend(chain.restart.as_ref().map(|restart| Event::StartedAs(keyed(restart).into())));
        if !is_cut_short(chain) {
            events.extend([Event::Happened(Happening::Phase { phase: Phase::Closed }), Event::LetRest]);
            // Commands pass over a log that ends in its rest.
            events.extend(chain.awaits_answer().then_some(Event::WorkUnderWay(false)));
            return Ok(events);
        }
        events.extend([Event::CutShort(cut), Event::Happened(Happening::Phase { phase: Phase::Died })]);
        events.extend(is_revived.then_some(Event::Revival(if is_held { Revival::Paused } else { Revival::UnderWay })));
        Ok(events)
    });
    let Some(chain) = store.chain(id).ok().filter(|chain| chain.launched.seat == seat.id && is_cut_short(chain)) else {
        return;
    };

    let revival = match is_revived && !is_held {
        _ if chain.restart.as_ref().is_some_and(|restart| restart.is_background) => Some(Revival::ByService),
        true => Some(logged.map_or_else(|error| Revival::Refused(error.to_string()), |()| revive(world, id, start))),
        false => None,
    };
    revival
        .iter()
        .filter(|_| is_revived && !is_held)
        .for_each(|revival| drop(store.log(id, Event::Revival(revival.clone()))));
    let command = chain.resume_command();
    let starter = if world.settings().is_worker() { "Its shift".into() } else { format!("`{command}`") };
    let next = revival.map_or_else(|| format!("{starter} starts it again"), |revival| revival.with_remedy(&command));
    let detail = format!("session {} {}. {next}", chain.current, cut.what());
    world.announce(&Notice { seat: None, ..Notice::about(Topic::Crash, seat, detail) });
}

fn revive(world: &impl World, id: &ChainId, start: Starter<'_>) -> Revival {
    let (store, mut last) = (world.store(), String::from("it has crashed each time"));
    loop {
        let tries =
            store.log(id, Event::RevivalTried).and_then(|()| store.chain(id)).map(|chain| chain.revivals.len() as u32);
        let Some(tries) = tries.ok().filter(|tries| *tries <= MAX_REVIVALS) else {
            return Revival::GaveUp(MAX_REVIVALS, last);
        };
        world.sleep(FIRST_PAUSE * (1 << tries));
        // The config that cannot be read may name a wrapper.
        match world.check_config().and_then(|()| resume(world, id, Asked::default(), start)) {
            Ok(Action::Started { attach }) => return Revival::Started(attach),
            Ok(Action::Prompted) => return Revival::Started(None),
            Ok(Action::Left(why)) => return Revival::Needless(why),
            Ok(Action::Refused(why)) => return Revival::Refused(why),
            Ok(Action::Failed(why)) => last = why,
            Err(error) => last = error.to_string(),
        }
    }
}
