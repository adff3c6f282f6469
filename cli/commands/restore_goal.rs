use clap::Args;
use ctxswitch_core::RequestId;
use ctxswitch_core::error::Result;
use ctxswitch_supervisor::now;

use super::globals::Globals;
use crate::output::Exit;
use crate::wiring::Wiring;

/// Sets a request's `/goal` again in the session that it created. The Stop hook that starts this must return first.
#[derive(Args)]
pub struct RestoreGoal {
    id: RequestId,
}

impl RestoreGoal {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let request = globals.store.request(&self.id)?;
        let mut backend = Wiring::for_place(&globals.store, &request.place).backends().of_request(&request);
        now::restore_goal(&globals.store, &request, &mut *backend);
        Ok(Exit::Success)
    }
}
