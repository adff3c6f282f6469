use clap::Args;
use ctxswitch_core::RequestId;
use ctxswitch_core::error::Result;
use ctxswitch_core::reset::CALL_BUDGET;

use super::Globals;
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
        let Some(goal) = globals.store.folder(&self.id).goal() else { return Ok(Exit::Success) };
        if backend
            .probe(CALL_BUDGET)
            .is_ok_and(|probe| probe.in_process && probe.session == request.progress.new_session)
        {
            let _ = backend.set_goal(&goal, CALL_BUDGET);
        }
        Ok(Exit::Success)
    }
}
