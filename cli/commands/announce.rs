use clap::Args;
use ctxswitch_core::Line;
use ctxswitch_core::error::Result;
use ctxswitch_core::notice::Notice;
use ctxswitch_core::reset::CALL_BUDGET;
use ctxswitch_core::store::Store;

use super::Globals;
use crate::output::Exit;
use crate::wiring::Wiring;

/// Delivers a notice in the background, so that no hook waits for it.
#[derive(Args)]
pub struct Announce {
    notice: String,
}

impl Announce {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        deliver(&globals.store, &serde_json::from_str(&self.notice).map_err(std::io::Error::from)?);
        Ok(Exit::Success)
    }
}

pub fn deliver(store: &Store, notice: &Notice) {
    let Some(seat) = notice.seat.filter(|_| notice.needs_user).and_then(|id| store.seat(id).ok()) else { return };
    if let Ok((_, _, mut backend)) = Wiring::for_place(store, &seat.place).backends().reach(&seat) {
        backend.notify(&Line::lossy(&format!("ctxswitch: {}", notice.detail)), CALL_BUDGET);
    }
}
