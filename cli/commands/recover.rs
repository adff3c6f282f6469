use clap::Args;
use ctxswitch_rules::chain::{Finding, Recovery};
use ctxswitch_rules::error::Result;
use ctxswitch_store::Storage;
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::recover;
use serde::Serialize;

use super::globals::Globals;
use crate::output::Exit;

/// Resume a session that was cleared and has not got, or not read, its handoff. Never clears
#[derive(Args)]
pub struct Recover {
    /// The request, or a unique prefix of its id
    id: String,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    recovery: &'a Recovery,
    nudged: bool,
    handoff_unread: bool,
}

impl Recover {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let store = &globals.store;
        let receipt = store.receipt(&super::chains::request(store, &self.id)?)?;
        let recovered = recover::recover(&Context::for_place(store, &receipt.request.place), &receipt)?;
        let recovery = &recovered.recovery;
        let report = Report { recovery, nudged: recovered.nudged, handoff_unread: recovered.is_unread };
        globals.output.print(&report, |report| {
            let what = match recovery.finding {
                _ if report.handoff_unread => "It was told to read its handoff, and has not yet. Look at the session.",
                _ if report.nudged => "It was told to read its handoff, and has.",
                Finding::AlreadySubmitted => "It had its bootstrap, so nothing was sent.",
                Finding::Submitted => "It now has its bootstrap.",
                Finding::Attempted | Finding::Refused => {
                    "The bootstrap was sent and not seen to arrive. Look at the pane."
                }
            };
            format!("The clear created session {}. {what}\nThe recorded outcome stays as it was.", recovery.new_session)
        });
        Ok(if recovery.finding == Finding::Attempted || report.handoff_unread {
            Exit::Unsuccessful
        } else {
            Exit::Success
        })
    }
}
