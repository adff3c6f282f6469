//! Finding and reading requests.

use std::io;
use std::path::PathBuf;

use ctxswitch_rules::RequestId;
use ctxswitch_rules::error::{Error, Result, unique};
use ctxswitch_rules::reset::{Cause, End, Outcome, Reason, Receipt, Request};
use ctxswitch_sys::file;

use crate::folder::Folder;
use crate::record;
use crate::root::Store;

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

    /// This reads every request, so it is only for making a torn record again.
    pub(crate) fn latest_request(&self, is_it: impl Fn(&Request) -> bool) -> Option<Request> {
        self.request_ids().ok()?.iter().rev().filter_map(|id| self.request(id).ok()).find(is_it)
    }

    /// The one request whose id starts with `prefix`.
    pub fn find_request(&self, prefix: &str) -> Result<RequestId> {
        if let Some(id) = prefix.parse().ok().filter(|id| self.folder(id).request().exists()) {
            return Ok(id);
        }
        let matches =
            self.request_ids()?.into_iter().filter(|id| !prefix.is_empty() && id.as_str().starts_with(prefix));
        unique(matches.collect(), &format!("request in {}", self.root.display()), prefix)
    }

    pub fn request(&self, id: &RequestId) -> Result<Request> {
        record::read_record(&self.folder(id).request())?.ok_or_else(|| {
            let why = format!("there is no request {id} in {}", self.root.display());
            Error::refused(why, "`ctxswitch status` lists requests. Check --state-dir too.")
        })
    }

    pub fn receipt(&self, id: &RequestId) -> Result<Receipt> {
        let request = self.request(id)?;
        if request.progress.end.is_some() || self.folder(id).is_held()? {
            return Ok(Receipt::of(request));
        }
        // The supervisor may have finished between the read and the look at its lock.
        let request = self.request(id)?;
        let end = request.progress.end.clone().unwrap_or_else(|| End {
            outcome: Outcome::InterruptedUncertain,
            reason: Reason::new(Cause::HelperDied, "the supervisor ended before it recorded an outcome"),
            at: request.progress.stages.last().map_or(request.created_at, |reached| reached.at),
        });
        Ok(Receipt { request, end: Some(end) })
    }

    /// False while it runs, and after a failure that nobody has dealt with.
    pub fn is_resolved(&self, request: &Request) -> Result<bool> {
        let folder = self.folder(&request.id);
        Ok(request.progress.end.as_ref().is_some_and(|end| !end.outcome.is_failure())
            || folder.ack().exists()
            || folder.taken_over().exists()
            || (request.progress.end.is_some() && !folder.may_have_cleared(request)))
    }

    /// The later request for the same session, if there is one.
    pub fn superseder(&self, request: &Request) -> Option<RequestId> {
        self.claimant(&request.session).ok()?.filter(|id| *id != request.id)
    }
}
