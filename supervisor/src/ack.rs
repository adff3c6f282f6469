//! The acknowledgment. A whole Read of the handoff and the `ack` command meet the same checks.

use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::format::Format;
use ctxswitch_core::hash::Sha256;
use ctxswitch_core::limit::Tokens;
use ctxswitch_core::reset::{AckBy, Request};
use ctxswitch_core::seat::Seat;
use ctxswitch_core::{SessionId, Time};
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

/// Writes `ack.json`, once. It is the helper that makes an outcome of it, if it still runs.
pub fn acknowledge(store: &Store, request: &Request, seat: &Seat, claim: AckClaim) -> Result<Ack> {
    let id = &request.id;
    let require = |holds: bool, why: &str| {
        let next =
            format!("Do not act on this handoff. Tell the user, who can run `ctxswitch status --request-id {id}`.");
        if holds { Ok(()) } else { Err(Error::refused(why, next)) }
    };
    let session = &seat.session;
    let successor = session.successor_of(id);
    require(seat.id == request.seat, "the request belongs to another Claude Code process")?;
    require(claim.session == session.id, "that session is not the live one in this process")?;
    require(successor.is_some(), "this session is not the one that the request created")?;
    if successor.is_some_and(|successor| !successor.submitted) && session.counts.user_inputs > 0 {
        let next = "There is nothing to acknowledge. Do as the user says.";
        return Err(Error::refused("the user's own prompt took the bootstrap's place", next));
    }
    require(successor.is_some_and(|successor| successor.submitted), "this session has not received the bootstrap")?;
    require(session.mode == request.mode, "the permission mode is not what it was at the checkpoint")?;
    let same_hash = claim.checkpoint_sha256.is_none_or(|claimed| claimed == request.checkpoint_sha256);
    require(same_hash, "that is not the checkpoint's hash")?;
    let folder = store.folder(id);
    folder.verify(request).or_else(|reason| require(false, &reason.detail))?;
    if let Some(earlier) = store::read_record(&folder.ack())? {
        return Ok(earlier);
    }
    let ack = Ack {
        format: Format,
        session: claim.session,
        by: claim.by,
        at: Time::now(),
        checkpoint_sha256: request.checkpoint_sha256.clone(),
        tokens: session.reading.map(|reading| reading.tokens),
    };
    store::write_record(&folder.ack(), &ack)?;
    Ok(ack)
}
