//! How the mod answers one request. The rules and the wording are those of `register.js`.

use std::io;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use ctxswitch_core::{Activity, Time, Token};
use ctxswitch_sys::clock;

use super::obey;
use super::wire::{Ask, Order, Reply, State, Terms};
use crate::activity::ModMemory;
use crate::events;
use crate::host::Host;
use crate::pane::PaneState;
use crate::scenario::{Call, Effect, Faults};
use crate::sent::Sent;

/// The zero of the mod's own clock.
static CLOCK_START: LazyLock<Instant> = LazyLock::new(Instant::now);

enum Decision {
    Silence,
    Reply(Reply),
    /// The session has been marked as obeying, and must now do as it was asked.
    Obey,
}

/// Plays one request to the mod of this `load`. `reply` is called at most once, and before any turn that follows.
pub fn answer(host: &Host, load: &str, ask: &Ask, reply: &dyn Fn(Reply)) -> io::Result<()> {
    let call = match &ask.request {
        Order::Probe => Call::Probe,
        Order::Clear { .. } => Call::Clear,
        Order::Submit { .. } => Call::Submit,
        Order::Goal { .. } => Call::Goal,
        Order::Notify { text } => {
            return host.update(|state| state.sent.push(Sent::Notice(text.clone()))).map(|()| reply(Reply::Done {}));
        }
        Order::Unknown => {
            reply(Reply::Refused("this mod is older than ctxswitch; restart Claude Code"));
            return Ok(());
        }
    };
    let faults = host.update(|state| host.scenario.faults(call, &mut state.calls))?;
    let reply: &dyn Fn(Reply) = if faults.has(Effect::LoseReply) { &drop } else { reply };
    pause(host, faults.time(Effect::Delay));
    match host.update(|state| decide(host, state, load, ask, &faults))?? {
        Decision::Silence => {}
        Decision::Reply(answer) => reply(answer),
        Decision::Obey => {
            if call == Call::Goal {
                await_end_of_turn(host)?;
            }
            pause(host, faults.time(Effect::Late));
            let obeyed = obey(host, &ask.request, reply);
            host.update(|state| state.obeying_mod = false)?;
            // A clear is over only once its hooks have returned, so the session is idle when the reply comes.
            obeyed?.into_iter().for_each(reply);
        }
    }
    Ok(())
}

fn pause(host: &Host, length: Duration) {
    clock::poll(length, || (!host.is_alive()).then_some(()));
}

/// A goal is a command, and Claude Code queues a command behind a running turn or a dialog.
fn await_end_of_turn(host: &Host) -> io::Result<()> {
    let take_over = |state: &mut PaneState| {
        let free = !host.files.is_working(state) && host.files.activity(state) != Activity::Waiting;
        state.obeying_mod |= free;
        free
    };
    let taken = clock::poll(Duration::MAX, || match host.is_alive() {
        true => host.update(take_over).map(|free| free.then_some(())).transpose(),
        false => Some(Err(io::Error::other("the session has ended"))),
    });
    taken.unwrap_or(Ok(()))
}

fn decide(host: &Host, state: &mut PaneState, load: &str, ask: &Ask, faults: &Faults) -> io::Result<Decision> {
    state.disturb(faults);
    if faults.has(Effect::ChangeIdentity) {
        state.session = Some(events::new_session()?);
    }
    if faults.has(Effect::Reload) {
        state.doing.mod_memory = ModMemory::loaded_after(faults.time(Effect::Reload));
    }
    let is_probe = matches!(ask.request, Order::Probe);
    Ok(if state.doing.mod_memory.load != load || (is_probe && faults.has(Effect::Drop)) {
        Decision::Silence
    } else if faults.has(Effect::Refuse) {
        Decision::Reply(Reply::Refused("the mock refused"))
    } else if is_probe {
        Decision::Reply(Reply::State(probe(host, state)))
    } else if let Some(why) = objection(host, state, ask) {
        Decision::Reply(Reply::Refused(why))
    } else if faults.has(Effect::Drop) {
        Decision::Reply(Reply::Done {})
    } else {
        state.obeying_mod |= !matches!(ask.request, Order::Goal { .. });
        Decision::Obey
    })
}

fn probe(host: &Host, state: &PaneState) -> State {
    let ModMemory { load, loaded_at, moves, interrupted } = &state.doing.mod_memory;
    let draft = !state.input.is_empty();
    State {
        session: state.session.clone(),
        // Only the registry tells a background shell from nothing at all.
        status: match host.files.activity(state) {
            Activity::Shell => Activity::Idle,
            other => other,
        },
        in_turn: host.files.is_working(state),
        clock_ms: CLOCK_START.elapsed().as_millis(),
        draft,
        draft_mark: draft.then(|| format!("{load}:{}", state.edits)),
        // A mod knows nothing of the time before it was loaded.
        draft_age_ms: draft.then(|| Time::now().since(state.edited_at.max(*loaded_at)).as_millis()),
        interrupted: *interrupted,
        token: Token(format!("{load}:{moves}")),
    }
}

/// Why the request must not be acted on, if anything.
fn objection(host: &Host, state: &PaneState, ask: &Ask) -> Option<&'static str> {
    const TOO_LATE: &str = "the request came too late";
    const CHANGED: &str = "the session has changed";
    let now = probe(host, state);
    let expired = Time::now() > ask.expires;
    let unmet = |terms: &Terms| {
        let only_agents = terms.past_agents && !now.in_turn;
        let objections = [
            (terms.expires_clock_ms.map_or(expired, |limit| now.clock_ms > limit.into()), TOO_LATE),
            (now.session.as_ref() != Some(&terms.session), CHANGED),
            (now.token != terms.token, "there was new input"),
            (now.interrupted, "the user pressed Esc"),
            (now.status == Activity::Waiting, "a dialog is open"),
            (now.status != Activity::Idle && !only_agents, "a turn is running"),
        ];
        objections.into_iter().find_map(|(holds, why)| holds.then_some(why))
    };
    match &ask.request {
        Order::Goal { .. } if expired => Some(TOO_LATE),
        Order::Goal { session, .. } => (now.session.as_ref() != Some(session)).then_some(CHANGED),
        Order::Clear { terms, past_draft } => {
            unmet(terms).or((now.draft && now.draft_mark != *past_draft).then_some("the input box holds a draft"))
        }
        Order::Submit { terms, .. } => {
            unmet(terms).or(state.doing.drops_submits.then_some("Claude Code dropped the prompt after Esc"))
        }
        Order::Probe | Order::Notify { .. } | Order::Unknown => None,
    }
}

/// Returns the reply, unless it was given early because a turn followed.
fn obey(host: &Host, request: &Order, reply: &dyn Fn(Reply)) -> io::Result<Option<Reply>> {
    let prompt = match request {
        Order::Submit { text, .. } if obey::submit(host, text)? => text.as_str(),
        Order::Submit { .. } => return Ok(Some(Reply::Refused("a hook blocked the prompt"))),
        Order::Goal { text, .. } => obey::set_goal(host, text).map(|()| "")?,
        Order::Clear { .. } => return obey::clear(host).map(|()| Some(Reply::Done {})),
        Order::Probe | Order::Notify { .. } | Order::Unknown => return Ok(None),
    };
    reply(Reply::Done {});
    obey::take_turn(host, prompt).map(|()| None)
}
