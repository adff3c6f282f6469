use clap::Args;
use ctxswitch_core::error::Result;
use ctxswitch_core::notice::Notice;
use ctxswitch_core::seat::SeatId;
use ctxswitch_core::texts;
use ctxswitch_hooks::now;

use super::{Globals, announce};
use crate::output::Exit;
use crate::wiring::Wiring;

/// Starts a new turn for the task list, in a session whose Stop cannot be blocked any more.
#[derive(Args)]
pub struct StartTurn {
    seat: String,
}

impl StartTurn {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let store = &globals.store;
        let seat =
            store.seat(SeatId::parse(&self.seat).ok_or(std::io::Error::from(std::io::ErrorKind::InvalidInput))?)?;
        let (_, _, mut backend) = Wiring::for_place(store, &seat.place).backends().reach(&seat)?;
        let still_stopped = |now: &ctxswitch_core::seat::Seat| now.session.counts == seat.session.counts;
        if let Err(reason) = now::prompt_idle(store, &seat, &mut *backend, texts::KEEP_GOING_LINE, still_stopped) {
            announce::deliver(
                store,
                &Notice::stall(&seat, format!("the agent could not be sent on to its next task: {reason}")),
            );
        }
        Ok(Exit::Success)
    }
}
