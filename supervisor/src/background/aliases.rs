//! What a process of release 0.1.0 still calls after an upgrade. Each hands its job to the supervisor.

use std::fs::File;
use std::os::fd::AsFd;

use ctxswitch_core::RequestId;
use ctxswitch_core::error::{Error, Result};
use ctxswitch_store::Store;

use crate::schedule;
use crate::wake::{self, wake_supervisor};

/// `helper`, whose standard input is the request's lock.
pub fn adopt_request(store: &Store, id: &RequestId) -> Result<()> {
    let (folder, request) = (store.folder(id), store.request(id)?);
    if !folder.is_lock(std::io::stdin()) || request.progress.helper_pid.is_some() || request.progress.end.is_some() {
        let why = "a request is taken up only once, from the command or hook that made it";
        return Err(Error::refused(why, "A request is never replayed."));
    }
    let origin = wake::origin_of_command();
    let offer = folder.offer(&origin)?;
    File::from(std::io::stdin().as_fd().try_clone_to_owned()?).unlock()?;
    schedule::hand_to_supervisor(store, request, offer, &origin, |now| now.progress.helper_pid.is_some()).map(drop)
}

/// `watchdog` for a request that an old helper runs.
pub fn await_request(store: &Store, id: &RequestId) -> Result<()> {
    store.folder(id).await_release()?;
    Ok(wake_supervisor(store, store.request(id)?.seat)?)
}
