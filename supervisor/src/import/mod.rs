//! Opening what releases 0.1.0 and 0.2.0 stored, which is format 1. No other code knows that format.
//!
//! Each chain's log is written whole before its old files go, and what a log has already is never added again. So this
//! can be killed at any point and run again.

mod entries;
mod old;
mod seats;

use std::collections::HashSet;

use ctxswitch_rules::error::Result;
use ctxswitch_rules::format::Format;
use ctxswitch_rules::place::SeatId;
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::file;

use old::OldFolder;
use seats::OldSeat;

/// It exists once nothing is left to import.
const DONE: &str = "format.json";

pub fn if_due(store: &Store) -> Result<()> {
    if store.root().join(DONE).exists() { Ok(()) } else { run(store, None) }
}

/// A chain is left as it is while an earlier release still answers its hooks. Those of `caller` are known to be ours.
pub fn run(store: &Store, caller: Option<SeatId>) -> Result<()> {
    if !["seats", "requests"].iter().any(|dir| store.root().join(dir).is_dir()) {
        return Ok(());
    }
    let _lock = file::lock_dir(store.root())?;
    let (left, taken): (Vec<_>, Vec<_>) = OldSeat::all(store)?.into_iter().partition(|seat| seat.is_anothers(caller));
    taken.iter().for_each(|seat| seat.end_its_processes(store));

    let folder = OldFolder::read(store, taken.iter().filter(|it| it.place.interactive).map(|it| it.session.clone()))?;
    let in_use = HashSet::<_>::from_iter(left.iter().map(|old| folder.chain_of(&old.session)));
    let chains = Vec::from_iter(folder.chains().into_iter().filter(|(id, _)| !in_use.contains(id)));
    for (id, sessions) in &chains {
        let entries = entries::of_chain(store, &folder, id, sessions, &taken)?;
        (!entries.is_empty()).then(|| store.import(id, &entries)).transpose()?;
    }
    taken.iter().try_for_each(|old| old.replace(store, folder.chain_of(&old.session)))?;
    // A session that is left may have been forked or launched from a chain that is not.
    let needed = HashSet::from_iter(left.iter().filter_map(|old| folder.creators.get(&old.session)));
    chains.iter().try_for_each(|(id, sessions)| folder.remove(id, sessions, &needed))?;
    if left.is_empty() {
        folder.remove_the_rest()?;
        store.keep_out_of_git();
        store::write_unsynced(&store.root().join(DONE), &serde_json::json!({"format": Format::<2>}))?;
    }
    Ok(())
}
