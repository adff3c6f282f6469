//! Seeing what a worker is doing.

use std::path::Path;
use std::sync::Arc;

use ctxswitch_claude::transcript;
use ctxswitch_rules::Time;
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::drive;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::shift::{Attempt, Doing, Worker};
use ctxswitch_store::{Letters, Logs, Seats, Store};

use crate::context::Context;
use crate::session::sessions;

/// The live sessions in a worktree.
pub fn seats_in(store: &Store, worktree: &Path) -> Vec<Seat> {
    let all = sessions::watched(store).into_iter().flatten().flatten();
    all.filter(|seat| seat.place.interactive && seat.place.project.starts_with(worktree)).collect()
}

/// The chain that has been given the task there, whether or not the shift's log has heard of it.
pub fn chain_in(store: &Store, worktree: &Path) -> Option<Arc<Chain>> {
    let is_its = |chain: &Arc<Chain>| chain.launched.place.project.starts_with(worktree) && chain.began_at.is_some();
    worktree.exists().then(|| store.chains().ok()?.into_iter().find(is_its))?
}

pub fn worker(store: &Store, attempt: &Attempt) -> Option<Worker> {
    let known = store.chain(attempt.chains.last()?).ok().filter(|chain| !chain.sessions.is_empty())?;
    let last = known.launched.seat;
    let is_up = |id| known.launched.boot_id == store.boot_id() && store.is_alive(id);
    let seat = is_up(last).then(|| drive::recall_seat(store, last, Time::now()).ok()).flatten();
    let mut chain = seat.as_ref().and_then(|seat| store.chain(&seat.session.chain).ok()).unwrap_or(known.clone());
    seat.iter().for_each(|seat| store.add_news(&mut chain, seat));

    let live = seat.as_ref().map(|seat| drive::live(&Context::for_place(store, &seat.place), seat));
    let written = || transcript::last_words(chain.sessions.get(&chain.current)?.transcript.as_ref()?);
    let standing = chain.standing(live.as_ref(), drive::cut_short(store, &chain), written);
    // How its process has ended is about to be logged, or another is about to take its place.
    let is_changing = live.is_none() && (is_up(last) || store.is_supervised(last) || chain.starting.is_some_and(is_up));
    let ending = store.seat(last).ok().and_then(|seat| seat.ending);
    let doing = if is_changing {
        Doing::Working
    } else if !store.letters(&chain.id).is_empty() && (live.is_none() || standing.phase.is_at_rest()) {
        // The user's reply must reach it before anything lands.
        if live.is_none() { Doing::Died } else { Doing::Working }
    } else {
        Doing::of(&standing, live.as_ref(), ending, Time::now())
    };
    let earlier = attempt.chains.iter().filter(|id| **id != chain.id).filter_map(|id| store.chain(id).ok()?.cost_usd());
    let chain_usd = chain.cost_usd().unwrap_or(0.0);
    Some(Worker {
        chain: chain.id.clone(),
        doing,
        has_process: live.is_some(),
        chain_usd,
        usd: chain_usd + earlier.sum::<f64>(),
    })
}
