use clap::Args;
use ctxswitch_core::Line;
use ctxswitch_core::error::Result;
use ctxswitch_core::notice::Notice;
use ctxswitch_core::reset::CALL_BUDGET;
use ctxswitch_core::seat::Place;
use ctxswitch_core::store::Store;
use ctxswitch_hooks::sinks;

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

/// To the audit log, the session's terminal and the sinks. Returns what went wrong.
pub fn deliver(store: &Store, notice: &Notice) -> Vec<String> {
    let unlogged = store.audit(notice).err().map(|error| error.to_string());
    let seat = notice.seat.and_then(|id| store.seat(id).ok());
    let place = seat
        .as_ref()
        .map_or_else(|| Place { project: notice.project.clone(), ..Place::default() }, |seat| seat.place.clone());
    let wiring = Wiring::for_place(store, &place);
    if let Some((_, _, mut backend)) =
        seat.filter(|_| notice.needs_user).and_then(|seat| wiring.backends().reach(&seat).ok())
    {
        backend.notify(&Line::lossy(&format!("ctxswitch: {}", notice.detail)), CALL_BUDGET);
    }
    unlogged.into_iter().chain(sinks::send(&wiring.config.notify, notice)).collect()
}
