//! What a process of release 0.1.0 still calls after an upgrade. Each hands its job to the supervisor.

use ctxswitch_rules::RequestId;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_store::Store;

use crate::schedule;
use crate::wake::{self, wake_supervisor};

/// `helper`, whose standard input is the request's lock.
pub fn adopt_request(store: &Store, id: &RequestId) -> Result<()> {
    let (folder, request) = (store.folder(id), store.request(id)?);
    let is_new = request.progress.helper_pid.is_none() && request.progress.end.is_none();
    let Some(lock) = folder.inherited_lock().filter(|_| is_new) else {
        let why = "a request is taken up only once, from the command or hook that made it";
        return Err(Error::refused(why, "A request is never replayed."));
    };
    let origin = wake::origin_of_command();
    let offer = folder.offer(&origin)?;
    lock.unlock()?;
    schedule::hand_to_supervisor(store, request, offer, &origin, |now| now.progress.helper_pid.is_some()).map(drop)
}

/// `watchdog` for a request that an old helper runs.
pub fn await_request(store: &Store, id: &RequestId) -> Result<()> {
    store.folder(id).await_release()?;
    Ok(wake_supervisor(store, store.request(id)?.seat)?)
}
