//! When the state folder is deleted, only the supervisor still knows that the agent is stopping for our sake.

use ctxswitch_claude::settings;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Errand, Input, Surroundings};
use ctxswitch_store::Store;
use ctxswitch_sys::{alarm, os};

use crate::context::Context;

fn is_stopping_for_us(seat: &Seat) -> bool {
    let watcher = seat.watcher();
    let is_owed = watcher.owed().is_some_and(|owed| owed.errand == Errand::CarryOn);
    !seat.paused && (is_owed || watcher.open_ask().is_some() || watcher.follows(&seat.session).is_some())
}

/// Puts back the record as it was `last` read, or has the agent sent on if a hook has begun it afresh. After
/// `uninstall`, the folder is meant to stay away.
pub(super) fn make_up_for(store: &Store, last: &mut Seat) -> Result<()> {
    let is_installed = || settings::effective_installation(&last.place.project, &last.place.claude_dir).is_some();
    if !(is_stopping_for_us(last) && os::is_alive(last.id) && is_installed()) {
        return Ok(());
    }
    let (mut lock, stored) = store.lock_seat(last.id)?;
    let mut seat = stored?.unwrap_or_else(|| last.clone());
    let (now, then) = (seat.session.counts, last.session.counts);
    let is_begun_afresh = now.work < then.work || now.user_inputs < then.user_inputs;
    if is_begun_afresh && seat.session.id == last.session.id {
        let context = Context::for_place(store, &seat.place);
        context.watch(&mut seat, Input::Delegated(Errand::CarryOn), Surroundings::default());
    }
    lock.save(&seat)?;
    drop(lock);
    *last = seat;
    store.keep_out_of_git();
    store.supervisor_of(last.id).map(|other| alarm::ring(other.process));
    Ok(())
}
