use clap::Args;
use ctxswitch_core::error::Result;
use ctxswitch_core::notice::Notice;
use ctxswitch_core::place::SeatId;
use ctxswitch_supervisor::now;

use super::globals::Globals;
use crate::output::Exit;
use crate::wiring::Wiring;

/// Starts a new turn for the task list, in a session whose Stop cannot be blocked any more.
#[derive(Args)]
pub struct StartTurn {
    seat: SeatId,
}

impl StartTurn {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let seat = globals.store.seat(self.seat)?;
        let wiring = Wiring::for_place(&globals.store, &seat.place);
        let (_, _, mut backend) = wiring.backends().reach(&seat)?;
        if let Err(reason) = now::send_on(&wiring.store, &seat, &mut *backend) {
            wiring.deliver(&Notice::stall(&seat, format!("the agent could not be sent on to its next task: {reason}")));
        }
        Ok(Exit::Success)
    }
}
