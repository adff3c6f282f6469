//! Requests, and the claims that give each session to one of them.

use std::io;
use std::path::{Path, PathBuf};

use fs_err::File;
use serde::{Deserialize, Serialize};

use super::{Format, Store, file};
use crate::error::{Error, Result, optional};
use crate::hash::Sha256;
use crate::reset::{Cause, End, Outcome, Reason, Request, Stage};
use crate::{RequestId, SessionId};

/// A request's folder: the only place that the new session may read unasked.
#[derive(Debug, Clone)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn request(&self) -> PathBuf {
        self.0.join("request.json")
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.0.join("checkpoint.json")
    }

    pub fn handoff(&self) -> PathBuf {
        self.0.join("handoff.md")
    }

    pub fn bootstrap(&self) -> PathBuf {
        self.0.join("bootstrap.txt")
    }

    pub fn ack(&self) -> PathBuf {
        self.0.join("ack.json")
    }

    pub fn stop(&self) -> PathBuf {
        self.0.join("stop.json")
    }

    pub fn digest(&self) -> PathBuf {
        self.0.join("digest.md")
    }

    pub fn started(&self) -> PathBuf {
        self.0.join("started.json")
    }

    pub fn words(&self) -> PathBuf {
        self.0.join("words.json")
    }

    /// The `/goal` that the user had set when the checkpoint was written.
    pub fn goal(&self) -> Option<String> {
        file::read_record::<crate::handoff::Words>(&self.words()).ok()??.goal
    }

    pub fn recovery(&self) -> PathBuf {
        self.0.join("recovery.json")
    }

    pub fn open_log(&self) -> io::Result<File> {
        file::open_log(&self.0.join("helper.log"))
    }

    /// Held by the helper from before the request is published until it ends.
    pub fn lock(&self) -> io::Result<File> {
        file::lock(&self.0.join("lock"))
    }

    /// Whether `descriptor` is this request's lock file.
    pub fn is_lock(&self, descriptor: impl std::os::fd::AsFd) -> bool {
        let files = rustix::fs::fstat(descriptor).ok().zip(rustix::fs::stat(self.0.join("lock")).ok());
        files.is_some_and(|(given, lock)| (given.st_dev, given.st_ino) == (lock.st_dev, lock.st_ino))
    }

    /// Blocks for as long as the helper lives, and that has deadlines of its own.
    pub fn await_release(&self) -> io::Result<()> {
        File::open(self.0.join("lock"))?.file().lock_shared()
    }

    fn is_held(&self) -> io::Result<bool> {
        Ok(optional(File::open(self.0.join("lock")))?.is_some_and(|lock| lock.file().try_lock_shared().is_err()))
    }

    pub fn save(&self, request: &Request) -> io::Result<()> {
        file::write_record(&self.request(), request)
    }

    /// Checks that the checkpoint and the handoff are still what was recorded.
    pub fn verify(&self, request: &Request) -> Result<(), Reason> {
        let files = [
            (self.checkpoint(), Some(&request.checkpoint_sha256)),
            (self.handoff(), request.progress.handoff_sha256.as_ref()),
        ];
        files.into_iter().try_for_each(|(path, recorded)| match fs_err::read(&path) {
            Ok(bytes) if Some(&Sha256::of(&bytes)) == recorded => Ok(()),
            Ok(_) => Err(Reason::new(Cause::Altered, format!("{} has changed since it was recorded", path.display()))),
            Err(error) => Err(Reason::new(Cause::Altered, error.to_string())),
        })
    }
}

/// A request as it stands now.
#[derive(Debug, Clone)]
pub struct Receipt {
    pub request: Request,
    /// The recorded end, or the one that a dead helper implies. `None` while the helper is at work.
    pub end: Option<End>,
}

impl Receipt {
    pub fn outcome(&self) -> Option<Outcome> {
        self.end.as_ref().map(|end| end.outcome)
    }

    /// Why it ended, and what it may have left behind.
    pub fn summary(&self) -> String {
        let parts =
            self.end.iter().map(|end| end.reason.detail.as_str()).chain(self.request.progress.warning.as_deref());
        parts.collect::<Vec<_>>().join("; ")
    }

    /// What the operator can do about it.
    pub fn advice(&self) -> String {
        let (id, stage) = (&self.request.id, self.request.progress.stage());
        let cause = self.end.as_ref().map(|end| end.reason.cause);
        match self.outcome() {
            _ if cause == Some(Cause::TrustDialog) => {
                "The old session is intact. Close the new tab, and launch again with --trust or after trusting the folder.".into()
            }
            Some(Outcome::Resumed) if self.request.progress.warning.is_some() => "Close the old one when you are done with it.".into(),
            Some(outcome) if self.request.launch.is_some() && outcome != Outcome::Resumed => {
                "The old session was not ended. Look at the new tab, if there is one, and close it before you launch again.".into()
            }
            None if stage == Stage::Scheduled => "The agent must end its turn.".into(),
            None if stage == Stage::Waiting => "Leave the session idle and its input box empty. A prompt cancels.".into(),
            None => "Wait, and do not type in that session.".into(),
            Some(Outcome::Resumed) => "Nothing to do.".into(),
            Some(Outcome::NotCleared) => format!(
                "The session is intact. To ask again, type /handoff there, or have the agent run `ctxswitch request \
                 --retry-of {id}` with a fresh checkpoint."
            ),
            Some(_) if stage < Stage::ClearIntent => {
                "No clear was sent, and none will be: tell the agent to carry on. To reset it, type /clear yourself and \
                 have the agent read the checkpoint in the request's folder."
                    .into()
            }
            Some(_) if stage < Stage::Cleared => format!(
                "Look at the session. If it was cleared, run `ctxswitch recover {id}`. If not, delete any /clear left \
                 in its input box and tell the agent to carry on."
            ),
            Some(_) if stage < Stage::Submitted => format!("Empty the input box, then run `ctxswitch recover {id}`."),
            Some(_) => "The new session got the bootstrap. Check that it has read handoff.md; if not, tell it to.".into(),
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Claim {
    format: Format,
    request_id: RequestId,
    /// While this exists, the session can be resumed.
    transcript: Option<PathBuf>,
    /// Set when the request's folder expires: whether the session may be claimed again.
    released: Option<bool>,
}

#[derive(Serialize, Deserialize)]
struct Link {
    format: Format,
    request_id: RequestId,
}

impl Store {
    pub fn requests_dir(&self) -> PathBuf {
        self.root.join("requests")
    }

    pub fn folder(&self, id: &RequestId) -> Folder {
        Folder(self.requests_dir().join(id.as_str()))
    }

    /// Oldest first.
    pub fn request_ids(&self) -> io::Result<Vec<RequestId>> {
        Ok(file::names_in(&self.requests_dir())?.into_iter().filter_map(|name| name.try_into().ok()).collect())
    }

    /// The one request whose id starts with `prefix`.
    pub fn find_request(&self, prefix: &str) -> Result<RequestId> {
        if let Some(id) = prefix.parse().ok().filter(|id| self.folder(id).request().exists()) {
            return Ok(id);
        }
        let matches =
            self.request_ids()?.into_iter().filter(|id| !prefix.is_empty() && id.as_str().starts_with(prefix));
        crate::error::unique(matches.collect(), &format!("request in {}", self.root.display()), prefix)
    }

    pub fn request(&self, id: &RequestId) -> Result<Request> {
        file::read_record(&self.folder(id).request())?.ok_or_else(|| {
            let why = format!("there is no request {id} in {}", self.root.display());
            Error::refused(why, "`ctxswitch status` lists requests. Check --state-dir too.")
        })
    }

    pub fn receipt(&self, id: &RequestId) -> Result<Receipt> {
        let request = self.request(id)?;
        if request.progress.end.is_some() || self.folder(id).is_held()? {
            return Ok(Receipt { end: request.progress.end.clone(), request });
        }
        // The helper may have finished between the read and the look at its lock.
        let request = self.request(id)?;
        let end = request.progress.end.clone().unwrap_or_else(|| End {
            outcome: Outcome::InterruptedUncertain,
            reason: Reason::new(Cause::HelperDied, "the helper ended before it recorded an outcome"),
            at: request.progress.stages.last().map_or(request.created_at, |reached| reached.at),
        });
        Ok(Receipt { request, end: Some(end) })
    }

    fn claim_path(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("claims/{session}.json"))
    }

    /// The latest request for a session.
    pub fn claimant(&self, session: &SessionId) -> Result<Option<RequestId>> {
        let claim = file::read_record::<Claim>(&self.claim_path(session))?;
        Ok(claim.filter(|claim| claim.released != Some(true)).map(|claim| claim.request_id))
    }

    pub(super) fn claim_is_resumable(&self, session: &SessionId) -> bool {
        let claim = file::read_record::<Claim>(&self.claim_path(session));
        claim.map_or(true, |claim| claim.and_then(|claim| claim.transcript).is_some_and(|path| path.exists()))
    }

    /// Notes in the claim what the request in `folder` did, before that folder goes.
    pub(super) fn close_claim(&self, folder: &Path) -> Result<()> {
        let Some(request) = file::read_record::<Request>(&Folder(folder.into()).request())? else { return Ok(()) };
        let (_lock, path) = (self.lock_claim(&request.session)?, self.claim_path(&request.session));
        let Some(claim) = file::read_record::<Claim>(&path)?.filter(|claim| claim.request_id == request.id) else {
            return Ok(());
        };
        Ok(file::write_record(
            &path,
            &Claim { released: Some(request.progress.stage() < Stage::ClearIntent), ..claim },
        )?)
    }

    fn link_path(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("links/{session}.json"))
    }

    /// Records that a request created `session`, so that its chain survives a `--resume` in another process.
    pub fn link(&self, session: &SessionId, request: &RequestId) -> io::Result<()> {
        file::write_unsynced(&self.link_path(session), &Link { format: Format, request_id: request.clone() })
    }

    pub fn creator(&self, session: &SessionId) -> Result<Option<RequestId>> {
        Ok(file::read_record::<Link>(&self.link_path(session))?.map(|link| link.request_id))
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
        file::write_record(&self.claim_path(&request.session), &claim)
    }
}
