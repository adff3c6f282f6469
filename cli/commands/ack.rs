use clap::Args;
use ctxswitch_rules::drive::{AckClaim, Command};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::reset::{AckBy, Outcome};
use ctxswitch_rules::{RequestId, SessionId};
use ctxswitch_store::Storage;
use ctxswitch_supervisor::{Context, manual};
use serde::Serialize;

use super::globals::Globals;
use crate::output::Exit;

/// Acknowledge a handoff, from the session that a reset created
#[derive(Args)]
pub struct Ack {
    /// The request, or a unique prefix of its id
    #[arg(long, value_name = "ID")]
    request_id: String,
    /// Refuse unless this is the caller's live session
    #[arg(long, value_name = "ID")]
    session: Option<SessionId>,
    /// Refuse unless this is the checkpoint's hash
    #[arg(long, value_name = "HASH")]
    checkpoint_sha256: Option<Sha256>,
}

#[derive(Serialize)]
struct Report {
    request_id: RequestId,
    /// The outcome that was recorded before this came, and that stands.
    late_after: Option<Outcome>,
}

impl Ack {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let store = &globals.store;
        let receipt = store.receipt(&store.find_request(&self.request_id)?)?;
        let seat = manual::own_seat(store, self.session)?;
        let claim = AckClaim {
            by: AckBy::Command,
            session: seat.session.id.clone(),
            checkpoint_sha256: self.checkpoint_sha256,
        };
        Context::for_place(store, &seat.place)
            .command(seat.id, Command::Acknowledge(receipt.request.id.clone(), claim))?;
        let late_after = receipt.outcome().filter(|outcome| *outcome != Outcome::Resumed);
        globals.done(&Report { request_id: receipt.request.id, late_after }, |report| match report.late_after {
            None => "acknowledged. Carry on with the task.".into(),
            Some(outcome) => format!("acknowledged late: the outcome stays {outcome}. Carry on with the task."),
        })
    }
}
