//! The links from each session to its request and its chain. A chain record can be made again from them.

use std::io;
use std::path::PathBuf;

use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::error::{Result, optional};
use ctxswitch_rules::format::Format;
use ctxswitch_rules::reset::Request;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{RequestId, SessionId};
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};

use crate::record;
use crate::root::Store;

/// Links that lead in a circle are followed no further than this.
const MAX_SESSIONS: usize = 100_000;

#[derive(Serialize, Deserialize)]
pub(crate) struct Link {
    format: Format,
    request_id: RequestId,
    /// Release 0.1.0 leaves it out. It is then found by going back through the requests.
    pub chain: Option<ChainId>,
}

/// Ties a fork to its chain. It is no [`Link`], because the session that it copies may have had no request.
#[derive(Serialize, Deserialize)]
struct Fork {
    format: Format,
    chain: ChainId,
    /// For a session that began empty when a plan was approved: the one in which that plan was made.
    planned_in: Option<SessionId>,
}

#[derive(Serialize, Deserialize)]
struct FirstCommit {
    format: Format,
    commit: Option<String>,
}

impl Store {
    fn fork_path(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("links/{session}.fork.json"))
    }

    /// Gives `fork` the past of the session that it copies: its request, and its prompts. If it `takes_over`, it also
    /// goes on in that session's chain.
    pub fn link_fork(&self, fork: &SessionId, of: &SessionId, takes_over: bool) -> Result<()> {
        let chain = if takes_over { self.chain_of(of) } else { ChainId(fork.clone()) };
        self.link_beside(fork, of, Fork { format: Format, chain, planned_in: None })?;
        let prompts = optional(fs_err::read(self.archive(of).path()))?;
        Ok(prompts.map_or(Ok(()), |prompts| file::write_atomic(self.archive(fork).path(), &prompts))?)
    }

    fn link_beside(&self, session: &SessionId, of: &SessionId, fork: Fork) -> Result<()> {
        if let Some(link) = self.link_of(of)? {
            record::write_unsynced(&self.link_path(session), &Link { chain: Some(fork.chain.clone()), ..link })?;
        }
        Ok(record::write_unsynced(&self.fork_path(session), &fork)?)
    }

    /// Has `session` go on in the chain of the one whose plan it carries out. Until now it had a chain of its own.
    pub fn link_plan(&self, session: &SessionId, planned_in: &SessionId) -> Result<()> {
        let (_lock, chain) = (self.lock_claim(session)?, self.chain_of(planned_in));
        self.link_beside(session, planned_in, Fork { format: Format, chain, planned_in: Some(planned_in.clone()) })?;
        let own = ChainId(session.clone());
        Ok([self.chain_path(&own), self.journal_path(&own)]
            .iter()
            .try_for_each(|path| optional(fs_err::remove_file(path)).map(drop))?)
    }

    pub fn planned_in(&self, session: &SessionId) -> Option<SessionId> {
        self.fork_of(session)?.planned_in
    }

    fn fork_of(&self, session: &SessionId) -> Option<Fork> {
        let by_chain = || Some(Fork { format: Format, chain: self.chain_with(session)?.id, planned_in: None });
        record::read_or_rebuild(&self.fork_path(session), by_chain).ok()?
    }

    fn first_commit_path(&self, chain: &ChainId) -> PathBuf {
        self.root.join(format!("links/{chain}.commit.json"))
    }

    /// The commit that was checked out at the chain's first prompt. The inner `None` means that there was none.
    pub fn first_commit(&self, chain: &ChainId) -> Option<Option<String>> {
        Some(record::read_record::<FirstCommit>(&self.first_commit_path(chain)).ok()??.commit)
    }

    pub fn note_first_commit(&self, chain: &ChainId, commit: Option<String>) -> io::Result<()> {
        record::write_unsynced(&self.first_commit_path(chain), &FirstCommit { format: Format, commit })
    }

    pub(crate) fn link_path(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("links/{session}.json"))
    }

    pub(crate) fn link_of(&self, session: &SessionId) -> Result<Option<Link>> {
        let by_chain = || {
            let chain = self.chain_with(session)?;
            let request_id = chain.sessions.into_iter().find(|known| known.id == *session)?.created_by?;
            Some(Link { format: Format, request_id, chain: Some(chain.id) })
        };
        let by_requests = || {
            let request = self.latest_request(|request| request.progress.new_session.as_ref() == Some(session))?;
            Some(Link { format: Format, request_id: request.id, chain: None })
        };
        record::read_or_rebuild(&self.link_path(session), || by_chain().or_else(by_requests))
    }

    /// Records that a request created `session`, so that its chain survives a `--resume` in another process.
    pub fn link(&self, session: &SessionId, request: &Request) -> io::Result<()> {
        // A launch that leaves its caller running begins a chain of its own.
        let chain = if request.continues_chain() { self.chain_of(&request.session) } else { ChainId(session.clone()) };
        record::write_unsynced(
            &self.link_path(session),
            &Link { format: Format, request_id: request.id.clone(), chain: Some(chain) },
        )
    }

    pub fn creator(&self, session: &SessionId) -> Result<Option<RequestId>> {
        Ok(self.link_of(session)?.map(|link| link.request_id))
    }

    /// The requests that led to `session`, each with the session that it created. The latest comes first.
    pub(crate) fn ancestry(&self, session: &SessionId) -> impl Iterator<Item = (Request, SessionId)> {
        let created = |session: &SessionId| {
            let request = self.request(&self.creator(session).ok()??).ok().filter(Request::continues_chain)?;
            Some((request, session.clone()))
        };
        std::iter::successors(created(session), move |(request, _)| created(&request.session)).take(MAX_SESSIONS)
    }

    pub fn chain_of(&self, session: &SessionId) -> ChainId {
        let mut earliest = session.clone();
        for earlier in
            std::iter::once(session.clone()).chain(self.ancestry(session).map(|(request, _)| request.session))
        {
            let as_fork = || Some(self.fork_of(&earlier)?.chain);
            if let Some(chain) = self.link_of(&earlier).ok().flatten().and_then(|link| link.chain).or_else(as_fork) {
                return chain;
            }
            earliest = earlier;
        }
        ChainId(earliest)
    }

    /// The session that has followed `session` through a reset, also where the request's record does not say so yet.
    fn successor_of(&self, session: &SessionId, held: Option<&Seat>) -> Option<(SessionId, Request)> {
        let request = self.request(&self.claimant(session).ok()??).ok().filter(Request::continues_chain)?;
        let by_seat = || self.seat_beside(held, request.seat).ok()?.cleared_into(session);
        let is_its_own =
            |next: &SessionId| self.creator(next).is_ok_and(|creator| creator.as_ref() == Some(&request.id));
        Some((request.progress.new_session.clone().or_else(|| by_seat().filter(is_its_own))?, request))
    }

    /// The last of the sessions that have followed `session`, with the request that created it.
    /// A caller that has the lock of a seat gives that as `held`.
    pub fn last_successor_of(&self, session: &SessionId, held: Option<&Seat>) -> Option<(SessionId, Request)> {
        let next = |session: &SessionId| self.successor_of(session, held);
        std::iter::successors(next(session), |(session, _)| next(session)).take(MAX_SESSIONS).last()
    }

    /// For settings that a launched session was given in a file. It is kept for as long as that session's link.
    pub fn settings_copy(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("links/{session}.settings.json"))
    }
}
