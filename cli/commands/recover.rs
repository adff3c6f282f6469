use clap::Args;
use ctxswitch_core::error::Result;
use ctxswitch_store::Finding;
use ctxswitch_supervisor::recover;
use ctxswitch_supervisor::telemetry::HookTelemetry;

use super::globals::Globals;
use crate::output::Exit;
use crate::wiring::Wiring;

/// Resume a session that was cleared and never got its bootstrap. Never clears
#[derive(Args)]
pub struct Recover {
    /// The request, or a unique prefix of its id
    id: String,
}

impl Recover {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let store = &globals.store;
        let receipt = store.receipt(&store.find_request(&self.id)?)?;
        let request = &receipt.request;
        let mut backend = Wiring::for_place(store, &request.place).backends().of_request(request);
        let records = || HookTelemetry::new(store, request.seat);
        let recovery = recover::recover(store, &receipt, &mut *backend, &mut records(), &mut records())?;
        globals.output.print(&recovery, |recovery| {
            let what = match recovery.finding {
                Finding::AlreadySubmitted => "It had its bootstrap, so nothing was sent.",
                Finding::Submitted => "It now has its bootstrap.",
                Finding::Attempted | Finding::Refused => {
                    "The bootstrap was sent and not seen to arrive. Look at the pane."
                }
            };
            format!("The clear created session {}. {what}\nThe recorded outcome stays as it was.", recovery.new_session)
        });
        Ok(if recovery.finding == Finding::Attempted { Exit::Unsuccessful } else { Exit::Success })
    }
}
