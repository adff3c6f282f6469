//! The files and the locks of requests.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::drive::RequestFiles;
use ctxswitch_rules::error::optional;
use ctxswitch_rules::handoff::TYPED_WORDS;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::reset::{Cause, Reason, Request};
use ctxswitch_rules::seat::FileStamp;
use ctxswitch_rules::{RequestId, SessionId, text, texts};
use ctxswitch_sys::file;
use fs_err::File;

use crate::post::Origin;
use crate::root::Store;

/// The kinds of lock. Whoever makes a request holds an offer until the supervisor runs it.
pub(crate) const HOLDS: [&str; 3] = [OFFER, RUNNING, START];
const OFFER: &str = "offer";
const RUNNING: &str = "running";
const START: &str = "start";

/// A request's folder: the only place that the new session may read unasked.
#[derive(Debug, Clone)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn checkpoint(&self) -> PathBuf {
        self.0.join("checkpoint.json")
    }

    pub fn handoff(&self) -> PathBuf {
        self.0.join("handoff.md")
    }

    pub fn digest(&self) -> PathBuf {
        self.0.join("digest.md")
    }

    /// It exists if the handoff had no room for all that the user has typed.
    pub fn typed_words(&self) -> PathBuf {
        self.0.join(TYPED_WORDS)
    }

    /// What a launch puts in `SESSION_STATE.md`: the handoff, with the digest of the conversation after it.
    pub fn session_state(&self) -> io::Result<String> {
        let digest = optional(fs_err::read_to_string(self.digest()))?.unwrap_or_default();
        Ok(fs_err::read_to_string(self.handoff())? + texts::HANDOFF_DIGEST + &text::prefixed("| ", &digest))
    }
}

/// A lock that leaves no file behind, unless its holder is killed.
pub struct Hold(File);

impl Drop for Hold {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(self.0.path());
    }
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

    /// For text that a hook has no room for. The agent may read it unasked.
    pub fn readable(&self, session: &SessionId, what: &str) -> PathBuf {
        self.requests_dir().join(format!("{session}.{what}.md"))
    }

    /// For settings that a launched session was given in a file.
    pub fn settings_copy(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("launches/{session}.settings.json"))
    }

    /// Stands in for a file that an option names, and that has gone.
    pub fn option_copy(&self, session: &SessionId, number: usize) -> PathBuf {
        self.root.join(format!("launches/{session}.option-{number}.json"))
    }

    /// Stores the checkpoint of a request that is about to be made, and offers that request to a supervisor of this origin.
    pub fn offer(&self, id: &RequestId, checkpoint: &str, to: &Origin) -> io::Result<Hold> {
        let mut offer = Hold(file::lock(&self.run_path(id, OFFER))?);
        offer.0.write_all(to.0.as_bytes())?;
        file::write_atomic(&self.folder(id).checkpoint(), checkpoint.as_bytes())?;
        file::sync_dir(&self.requests_dir()).map(|()| offer)
    }

    pub fn is_offered_to(&self, id: &RequestId, origin: &Origin) -> bool {
        let offer = self.run_path(id, OFFER);
        file::is_locked(&offer).unwrap_or(false) && std::fs::read_to_string(offer).is_ok_and(|to| to == origin.0)
    }

    pub fn is_running(&self, id: &RequestId) -> io::Result<bool> {
        file::is_locked(&self.run_path(id, RUNNING))
    }

    /// Its last holder removes the file, and whoever had opened it by then must not take that for the lock.
    fn hold(&self, path: &Path) -> io::Result<Option<Hold>> {
        let taken = file::lock_unless(path, || file::is_locked(path).unwrap_or(true))?;
        Ok(taken.filter(|taken| file::is_open_on(taken.file(), path)).map(Hold))
    }
}

impl RequestFiles for Store {
    type Hold = Hold;

    fn inbox_stamp(&self, session: &SessionId) -> Option<FileStamp> {
        file::stamp(&self.inbox(session)).ok()
    }

    fn empty_inbox(&self, session: &SessionId) -> io::Result<()> {
        file::create_dir(&self.inbox_dir())?;
        optional(fs_err::remove_file(self.inbox(session))).map(drop)
    }

    fn read_handoff(&self, id: &RequestId) -> Option<String> {
        std::fs::read_to_string(self.handoff_path(id)).ok()
    }

    fn handoff_path(&self, id: &RequestId) -> PathBuf {
        self.folder(id).handoff()
    }

    fn write_files(&self, files: &[(PathBuf, String)]) -> io::Result<()> {
        file::write_together(&Vec::from_iter(files.iter().map(|(path, text)| (path.as_path(), text.as_bytes()))))
    }

    fn verify(&self, request: &Request, rewritten: Option<&Sha256>) -> Result<(), Reason> {
        let folder = self.folder(&request.id);
        let files = [
            (folder.checkpoint(), [Some(&request.checkpoint_sha256), None]),
            (folder.handoff(), [request.progress.handoff_sha256.as_ref(), rewritten]),
        ];
        files.into_iter().try_for_each(|(path, recorded)| match fs_err::read(&path).map(Sha256::of) {
            Ok(found) if recorded.contains(&Some(&found)) => Ok(()),
            Ok(_) => Err(Reason::new(Cause::Altered, format!("{} has changed since it was recorded", path.display()))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Reason::new(Cause::Altered, error.to_string()))
            }
            Err(error) => Err(Reason::new(Cause::Storage, error.to_string())),
        })
    }

    /// The offer is dropped last, so it is looked at first.
    fn is_held(&self, id: &RequestId) -> io::Result<bool> {
        Ok(file::is_locked(&self.run_path(id, OFFER))? || self.is_running(id)?)
    }

    fn take_request(&self, id: &RequestId) -> io::Result<Option<Hold>> {
        self.hold(&self.run_path(id, RUNNING))
    }

    fn take_start(&self, id: &ChainId) -> io::Result<Option<Hold>> {
        self.hold(&self.run_path(id, START))
    }
}
