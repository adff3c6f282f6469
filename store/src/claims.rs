//! Which request each session was given to.

use std::io;
use std::path::PathBuf;

use ctxswitch_core::error::Result;
use ctxswitch_core::format::Format;
use ctxswitch_core::hash::Sha256;
use ctxswitch_core::reset::Request;
use ctxswitch_core::{RequestId, SessionId};
use ctxswitch_sys::file;
use fs_err::File;
use serde::{Deserialize, Serialize};

use crate::folder::Folder;
use crate::record;
use crate::root::Store;

#[derive(Serialize, Deserialize)]
struct Claim {
    format: Format,
    request_id: RequestId,
    /// While this exists, the session can be resumed.
    transcript: Option<PathBuf>,
    /// Set when the request's folder expires: whether the session may be claimed again.
    released: Option<bool>,
}

impl Store {
    fn claim_path(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("claims/{session}.json"))
    }

    /// The latest request for a session.
    pub fn claimant(&self, session: &SessionId) -> Result<Option<RequestId>> {
        let claim = record::read_record::<Claim>(&self.claim_path(session))?;
        Ok(claim.filter(|claim| claim.released != Some(true)).map(|claim| claim.request_id))
    }

    pub(crate) fn claim_is_resumable(&self, session: &SessionId) -> bool {
        let claim = record::read_record::<Claim>(&self.claim_path(session));
        claim.map_or(true, |claim| claim.and_then(|claim| claim.transcript).is_some_and(|path| path.exists()))
    }

    /// A claim outlives its request's folder, so it must then say by itself whether the session was used up.
    pub(crate) fn close_claim(&self, folder: &Folder) -> Result<()> {
        let Some(request) = record::read_record::<Request>(&folder.request())? else { return Ok(()) };
        let (_lock, path) = (self.lock_claim(&request.session)?, self.claim_path(&request.session));
        let Some(claim) = record::read_record::<Claim>(&path)?.filter(|claim| claim.request_id == request.id) else {
            return Ok(());
        };
        let released = !folder.may_have_cleared(&request);
        Ok(record::write_record(&path, &Claim { released: Some(released), ..claim })?)
    }

    /// Held while a claim is checked and made. A session can be open in two seats, so their locks are not enough.
    /// There are 256 of these: one for all would queue every seat behind the others' syncs, and one each would pile up.
    pub fn lock_claim(&self, session: &SessionId) -> io::Result<File> {
        file::lock(&self.root.join(format!("locks/{:.2}", Sha256::of(session.as_str()).short())))
    }

    /// Makes a published request durable, and gives it its session.
    pub fn claim(&self, request: &Request) -> io::Result<()> {
        file::sync_dir(&self.requests_dir())?;
        let claim = Claim {
            format: Format,
            request_id: request.id.clone(),
            transcript: request.transcript.clone(),
            released: None,
        };
        record::write_record(&self.claim_path(&request.session), &claim)
    }
}
