//! Which request each session was given to.

use std::io;
use std::path::PathBuf;

use ctxswitch_rules::error::Result;
use ctxswitch_rules::format::Format;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::reset::Request;
use ctxswitch_rules::{RequestId, SessionId};
use ctxswitch_sys::file;
use fs_err::File;
use serde::{Deserialize, Serialize};

use crate::record;
use crate::root::Store;

#[derive(Serialize, Deserialize)]
struct Claim {
    format: Format,
    request_id: RequestId,
}

impl Claim {
    fn of(request: &Request) -> Self {
        Self { format: Format, request_id: request.id.clone() }
    }
}

impl Store {
    fn claim_path(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("claims/{session}.json"))
    }

    /// The latest request for a session, until that expires.
    pub fn claimant(&self, session: &SessionId) -> Result<Option<RequestId>> {
        let by_requests = || self.latest_request(|request| request.session == *session).as_ref().map(Claim::of);
        let claim = record::read_or_rebuild(&self.claim_path(session), by_requests)?;
        Ok(claim.map(|claim| claim.request_id).filter(|id| self.folder(id).path().exists()))
    }

    /// Held while a claim is checked and made. A session can be open in two seats, so their locks are not enough.
    /// There are 256 of these: one for all would queue every seat behind the others' syncs, and one each would pile up.
    pub fn lock_claim(&self, session: &SessionId) -> io::Result<File> {
        file::lock(&self.root.join(format!("locks/{:.2}", Sha256::of(session.as_str()).short())))
    }

    /// Makes a published request durable, and gives it its session.
    pub fn claim(&self, request: &Request) -> io::Result<()> {
        file::sync_dir(&self.requests_dir())?;
        record::write_record(&self.claim_path(&request.session), &Claim::of(request))
    }
}
