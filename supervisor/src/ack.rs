//! The acknowledgment. A whole Read of the handoff and the `ack` command meet the same checks.

use ctxswitch_rules::error::Error;
use ctxswitch_rules::format::Format;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::reset::{AckBy, Cause, Request};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{RequestId, SessionId, Time};
use ctxswitch_store::{self as store, Store};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Ack {
    format: Format,
    pub session: SessionId,
    pub by: AckBy,
    pub at: Time,
    pub checkpoint_sha256: Sha256,
    /// The size of the new session's context, if it was known by then.
    pub tokens: Option<Tokens>,
}

/// What the acknowledging session says of itself.
pub struct AckClaim {
    pub by: AckBy,
    pub session: SessionId,
    pub checkpoint_sha256: Option<Sha256>,
}

#[derive(Debug, thiserror::Error)]
pub enum AckFault {
    /// The handoff or the checkpoint is not what was written.
    #[error("{0}")]
    Altered(String),
    /// The caller is not what the request expects.
    #[error("{0}")]
    Mismatch(&'static str),
    #[error("the user's own prompt took the bootstrap's place")]
    TakenOver,
}

impl AckFault {
    pub fn refusal(&self, id: &RequestId) -> Error {
        let next = match self {
            Self::TakenOver => "There is nothing to acknowledge. Do as the user says.".into(),
            _ => {
                format!("Do not act on this handoff. Tell the user, who can run `ctxswitch status --request-id {id}`.")
            }
        };
        Error::refused(self.to_string(), next)
    }
}

/// Notes the acknowledgment in `seat`, and in `ack.json`. The supervisor makes an outcome of it, if the request still
/// runs. A fault of our own storage is no fault of the handoff, and refuses nothing.
pub fn acknowledge(store: &Store, request: &Request, seat: &mut Seat, claim: AckClaim) -> Result<(), AckFault> {
    let require = |holds: bool, why| if holds { Ok(()) } else { Err(AckFault::Mismatch(why)) };
    let session = &mut seat.session;
    require(seat.id == request.seat, "the request belongs to another Claude Code process")?;
    require(claim.session == session.id, "that session is not the live one in this process")?;
    let successor = session.successor.as_mut().filter(|successor| successor.request == request.id);
    let successor = successor.ok_or(AckFault::Mismatch("this session is not the one that the request created"))?;
    if !successor.submitted && session.counts.user_inputs > 0 {
        return Err(AckFault::TakenOver);
    }
    require(successor.submitted, "this session has not received the bootstrap")?;
    let same_hash = claim.checkpoint_sha256.is_none_or(|claimed| claimed == request.checkpoint_sha256);
    require(same_hash, "that is not the checkpoint's hash")?;
    let folder = store.folder(&request.id);
    if let Some(reason) = folder.verify(request).err().filter(|reason| reason.cause == Cause::Altered) {
        return Err(AckFault::Altered(reason.detail));
    }
    require(session.mode == request.mode, "the permission mode is not what it was at the checkpoint")?;
    (successor.has_been_read, successor.is_acknowledged) = (true, true);
    if !folder.ack().exists() {
        let (checkpoint_sha256, tokens) =
            (request.checkpoint_sha256.clone(), session.reading.map(|reading| reading.tokens));
        let ack =
            Ack { format: Format, session: claim.session, by: claim.by, at: Time::now(), checkpoint_sha256, tokens };
        let _ = store::write_record(&folder.ack(), &ack);
    }
    Ok(())
}
