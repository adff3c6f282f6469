use clap::Args;
use ctxswitch_core::RequestId;
use ctxswitch_core::error::Result;
use ctxswitch_core::notice::Notice;

use super::globals::Globals;
use crate::output::Exit;
use crate::wiring::Wiring;

/// Waits for a helper to end, and tells the user if it died. An idle session fires no hook that could notice.
#[derive(Args)]
pub struct Watchdog {
    id: RequestId,
}

impl Watchdog {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let store = &globals.store;
        store.folder(&self.id).await_release()?;
        let receipt = store.receipt(&self.id)?;
        if let Some(notice) = Notice::outcome(&receipt).filter(|_| receipt.request.progress.end.is_none()) {
            Wiring::for_place(store, &receipt.request.place).deliver(&notice);
        }
        Ok(Exit::Success)
    }
}
