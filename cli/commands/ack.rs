use clap::Args;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::reset::{AckBy, Outcome};
use ctxswitch_rules::{RequestId, SessionId};
use ctxswitch_supervisor::ack::{self, AckClaim};
use ctxswitch_supervisor::manual;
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
        let request = &receipt.request;
        store.update_seat(seat.id, |seat| {
            ack::acknowledge(store, request, seat, claim).map_err(|fault| fault.refusal(&request.id))
        })?;
        let late_after = receipt.outcome().filter(|outcome| *outcome != Outcome::Resumed);
        globals.done(&Report { request_id: receipt.request.id, late_after }, |report| match report.late_after {
            None => "acknowledged. Carry on with the task.".into(),
            Some(outcome) => format!("acknowledged late: the outcome stays {outcome}. Carry on with the task."),
        })
    }
}
