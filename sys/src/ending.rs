//! Ending processes with all that they have started.

use std::time::Duration;

use ctxswitch_rules::Pid;

use crate::platform::child::{kill, terminate};
use crate::platform::system::pids;
use crate::processes::{is_alive, lineage, own_pid, seat_of};

/// Ends these processes and all that descend from them. One that does not heed that within `patience` is killed.
pub fn end_trees(roots: &[Pid], patience: Duration) {
    let is_below = |pid: &Pid| *pid != own_pid() && lineage(*pid).any(|ancestor| roots.contains(&ancestor));
    let mut all = Vec::from_iter(pids().into_iter().filter(is_below).filter_map(seat_of));
    // A shell that saw its command end would start the next.
    all.sort_by_cached_key(|one| lineage(one.pid).count());
    all.iter().for_each(|one| drop(terminate(one.pid)));
    crate::clock::poll(patience, || all.iter().all(|one| !is_alive(*one)).then_some(()));
    all.iter().filter(|one| is_alive(**one)).for_each(|one| drop(kill(one.pid)));
}
