//! The files of one request.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ctxswitch_rules::error::{Result, optional};
use ctxswitch_rules::format::Format;
use ctxswitch_rules::handoff::{TYPED_WORDS, UserMessages};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::reset::{Cause, Outcome, Reason, Request, Stage};
use ctxswitch_rules::{SessionId, Time};
use ctxswitch_rules::{text, texts};
use ctxswitch_sys::file;
use fs_err::File;

use crate::post::Origin;
use crate::record;
use crate::recovery::{Finding, Recovery};

/// A request's folder: the only place that the new session may read unasked.
#[derive(Debug, Clone)]
pub struct Folder(pub(crate) PathBuf);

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

    /// What a launch puts in `SESSION_STATE.md`: the handoff, with the digest of the conversation after it.
    pub fn session_state(&self) -> io::Result<String> {
        let digest = optional(fs_err::read_to_string(self.digest()))?.unwrap_or_default();
        Ok(fs_err::read_to_string(self.handoff())? + texts::HANDOFF_DIGEST + &text::prefixed("| ", &digest))
    }

    pub fn started(&self) -> PathBuf {
        self.0.join("started.json")
    }

    /// How the work stood at this request, to tell whether resets change anything.
    pub fn standing(&self) -> PathBuf {
        self.0.join("standing.json")
    }

    pub fn learnt(&self) -> PathBuf {
        self.0.join("learnt.json")
    }

    /// It exists if the handoff had no room for all that the user has typed.
    pub fn typed_words(&self) -> PathBuf {
        self.0.join(TYPED_WORDS)
    }

    pub fn words(&self) -> PathBuf {
        self.0.join("words.json")
    }

    /// The `/goal` that the user had set when the checkpoint was written.
    pub fn goal(&self) -> Option<String> {
        record::read_record::<UserMessages>(&self.words()).ok()??.goal
    }

    pub fn recoveries(&self) -> Result<Vec<Recovery>> {
        Ok(record::read_record(&self.recovery())?.unwrap_or_default())
    }

    /// Adds to the record of what was done after the request had failed, unless its last entry says the same.
    pub fn note_recovery(&self, new_session: SessionId, finding: Finding) -> Result<Recovery> {
        let _lock = file::lock(&self.0.join("recovery.lock"))?;
        let (mut all, entry) = (self.recoveries()?, Recovery { format: Format, at: Time::now(), new_session, finding });
        if all.last().is_none_or(|last| last.finding != finding) {
            all.push(entry.clone());
            record::write_record(&self.recovery(), &all)?;
        }
        Ok(entry)
    }

    fn recovery(&self) -> PathBuf {
        self.0.join("recovery.json")
    }

    /// It exists once the user has spoken in a session that this request failed.
    pub(crate) fn taken_over(&self) -> PathBuf {
        self.0.join("taken-over.json")
    }

    pub fn mark_taken_over(&self) -> io::Result<()> {
        record::write_mark(&self.taken_over())
    }

    pub fn open_log(&self) -> io::Result<File> {
        file::open_log(&self.0.join("helper.log"))
    }

    /// It exists once the session has shown that this request's clear never came.
    fn never_cleared(&self) -> PathBuf {
        self.0.join("never-cleared.json")
    }

    pub fn mark_never_cleared(&self) -> io::Result<()> {
        if self.never_cleared().exists() || !self.0.exists() {
            Ok(())
        } else {
            record::write_mark(&self.never_cleared())
        }
    }

    /// Whether the request has cleared or ended its session, or still might.
    pub fn may_have_cleared(&self, request: &Request) -> bool {
        let is_refused = request.progress.end.as_ref().is_some_and(|end| end.outcome == Outcome::NotCleared);
        // A session that was only stopped can be resumed, and then reset like any other.
        request.progress.stage() >= Stage::ClearIntent
            && !is_refused
            && !request.is_stop()
            && !self.never_cleared().exists()
    }

    /// Held by whoever makes the request, from before it is published until the supervisor has taken [`Self::lock`].
    pub fn offer(&self, to: &Origin) -> io::Result<File> {
        let mut offer = file::lock(&self.0.join("offer"))?;
        offer.write_all(to.0.as_bytes()).map(|()| offer)
    }

    pub fn is_offered_to(&self, origin: &Origin) -> bool {
        let offer = self.0.join("offer");
        file::is_locked(&offer).unwrap_or(false) && std::fs::read_to_string(offer).is_ok_and(|to| to == origin.0)
    }

    /// Held while the request is being taken to its end.
    pub fn lock(&self) -> io::Result<File> {
        file::lock(&self.0.join("lock"))
    }

    /// The same lock, unless it is held for more than a look.
    pub fn lock_unless_running(&self) -> io::Result<Option<File>> {
        file::lock_unless(&self.0.join("lock"), || self.is_running().unwrap_or(true))
    }

    /// That lock, if it is this process's standard input.
    pub fn inherited_lock(&self) -> Option<std::fs::File> {
        file::inherited(&self.0.join("lock"))
    }

    /// Blocks for as long as the request runs, and that has deadlines of its own.
    pub fn await_release(&self) -> io::Result<()> {
        file::await_lock(File::open(self.0.join("lock"))?.file(), file::Hold::Shared)
    }

    pub fn is_running(&self) -> io::Result<bool> {
        file::is_locked(&self.0.join("lock"))
    }

    /// Whether any process looks after it. The offer is dropped last, so it is looked at first.
    pub fn is_held(&self) -> io::Result<bool> {
        Ok(file::is_locked(&self.0.join("offer"))? || self.is_running()?)
    }

    pub fn save(&self, request: &Request) -> io::Result<()> {
        record::write_record(&self.request(), request)
    }

    /// The hash of a handoff that was written again after the clear. The request's own record is the supervisor's to write.
    pub fn rewritten(&self) -> PathBuf {
        self.0.join("rewritten.sha256")
    }

    /// Checks that the checkpoint and the handoff are still what was recorded.
    pub fn verify(&self, request: &Request) -> Result<(), Reason> {
        let is_rewritten = |path: &Path, found: &Sha256| {
            path == self.handoff()
                && std::fs::read_to_string(self.rewritten()).is_ok_and(|hash| hash == found.to_string())
        };
        let files = [
            (self.checkpoint(), Some(&request.checkpoint_sha256)),
            (self.handoff(), request.progress.handoff_sha256.as_ref()),
        ];
        files.into_iter().try_for_each(|(path, recorded)| match fs_err::read(&path).map(Sha256::of) {
            Ok(found) if Some(&found) == recorded || is_rewritten(&path, &found) => Ok(()),
            Ok(_) => Err(Reason::new(Cause::Altered, format!("{} has changed since it was recorded", path.display()))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(Reason::new(Cause::Altered, error.to_string()))
            }
            Err(error) => Err(Reason::new(Cause::Storage, error.to_string())),
        })
    }
}
