//! Chain records, and the links from which they can be made again.

use std::io;
use std::path::PathBuf;

use ctxswitch_core::chain::{Chain, ChainId};
use ctxswitch_core::error::{Result, optional};
use ctxswitch_core::format::Format;
use ctxswitch_core::reset::Request;
use ctxswitch_core::seat::Seat;
use ctxswitch_core::{RequestId, SessionId};
use ctxswitch_sys::{boot, file};
use serde::{Deserialize, Serialize};

use crate::record;
use crate::root::Store;

/// Links that lead in a circle are followed no further than this.
const MAX_SESSIONS: usize = 100_000;

#[derive(Serialize, Deserialize)]
struct Link {
    format: Format,
    request_id: RequestId,
    /// Release 0.1.0 leaves it out. It is then found by going back through the requests.
    chain: Option<ChainId>,
}

/// Ties a fork to its chain. It is no [`Link`], because the session that it copies may have had no request.
#[derive(Serialize, Deserialize)]
struct Fork {
    format: Format,
    chain: ChainId,
}

impl Store {
    fn fork_path(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("links/{session}.fork.json"))
    }

    /// Gives `fork` the past of the session that it copies: its request, and its prompts. If it `takes_over`, it also
    /// goes on in that session's chain.
    pub fn link_fork(&self, fork: &SessionId, of: &SessionId, takes_over: bool) -> Result<()> {
        let chain = if takes_over { self.chain_of(of) } else { ChainId(fork.clone()) };
        if let Some(link) = self.link_of(of)? {
            record::write_unsynced(&self.link_path(fork), &Link { chain: Some(chain.clone()), ..link })?;
        }
        record::write_unsynced(&self.fork_path(fork), &Fork { format: Format, chain })?;
        let prompts = optional(fs_err::read(self.archive(of).path()))?;
        Ok(prompts.map_or(Ok(()), |prompts| file::write_atomic(self.archive(fork).path(), &prompts))?)
    }

    fn link_path(&self, session: &SessionId) -> PathBuf {
        self.root.join(format!("links/{session}.json"))
    }

    fn link_of(&self, session: &SessionId) -> Result<Option<Link>> {
        record::read_record(&self.link_path(session))
    }

    /// Records that a request created `session`, so that its chain survives a `--resume` in another process.
    pub fn link(&self, session: &SessionId, request: &Request) -> io::Result<()> {
        // A launch that leaves its caller running begins a chain of its own.
        let chain = if request.replaces_session() { self.chain_of(&request.session) } else { ChainId(session.clone()) };
        record::write_unsynced(
            &self.link_path(session),
            &Link { format: Format, request_id: request.id.clone(), chain: Some(chain) },
        )
    }

    pub fn creator(&self, session: &SessionId) -> Result<Option<RequestId>> {
        Ok(self.link_of(session)?.map(|link| link.request_id))
    }

    /// The requests that led to `session`, each with the session that it created. The latest comes first.
    fn ancestry(&self, session: &SessionId) -> impl Iterator<Item = (Request, SessionId)> {
        let created = |session: &SessionId| {
            let request = self.request(&self.creator(session).ok()??).ok().filter(Request::replaces_session)?;
            Some((request, session.clone()))
        };
        std::iter::successors(created(session), move |(request, _)| created(&request.session)).take(MAX_SESSIONS)
    }

    pub fn chain_of(&self, session: &SessionId) -> ChainId {
        let mut earliest = session.clone();
        for earlier in
            std::iter::once(session.clone()).chain(self.ancestry(session).map(|(request, _)| request.session))
        {
            let as_fork = || Some(record::read_record::<Fork>(&self.fork_path(&earlier)).ok()??.chain);
            if let Some(chain) = self.link_of(&earlier).ok().flatten().and_then(|link| link.chain).or_else(as_fork) {
                return chain;
            }
            earliest = earlier;
        }
        ChainId(earliest)
    }

    pub(crate) fn chain_path(&self, id: &ChainId) -> PathBuf {
        self.root.join(format!("chains/{id}.json"))
    }

    /// Changes the chain of `session`, after adding the sessions that led to it and that the record lacks.
    fn update_chain(
        &self,
        session: &SessionId,
        new: impl FnOnce(ChainId) -> Chain,
        change: impl FnOnce(&mut Chain),
    ) -> Result<()> {
        let id = self.chain_of(session);
        let (_lock, path) = (self.lock_claim(&id.0)?, self.chain_path(&id));
        let stored: Option<Chain> = record::read_record(&path)?;
        let mut chain = stored.clone().unwrap_or_else(|| new(id));
        let missing: Vec<_> = self.ancestry(session).take_while(|(_, created)| !chain.has_session(created)).collect();
        for (request, created) in missing.iter().rev() {
            chain.note_request(request, Some(created));
            // The chain must keep its name when the requests before this one have expired.
            if self.link_of(created)?.is_some_and(|link| link.chain.is_none()) {
                self.link(created, request)?;
            }
        }
        change(&mut chain);
        if stored.as_ref() != Some(&chain) {
            record::write_record(&path, &chain)?;
        }
        Ok(())
    }

    pub fn record_chain(&self, seat: &Seat) -> Result<()> {
        self.update_chain(&seat.session.id, |id| Chain::of_seat(id, seat), |chain| chain.note_seat(seat, boot::id()))
    }

    pub fn has_chains(&self) -> bool {
        self.root.join("chains").exists()
    }

    /// Makes the records that release 0.1.0 did not keep. A request or a chain that cannot be read is left as it is.
    pub fn rebuild_chains(&self) -> io::Result<()> {
        for request in self.request_ids()?.iter().filter_map(|id| self.request(id).ok()) {
            if !request.place.interactive {
                continue;
            }
            let recovered = || Some(self.folder(&request.id).recoveries().ok()?.pop()?.new_session);
            let created =
                request.progress.new_session.clone().or_else(recovered).filter(|_| request.replaces_session());
            let latest =
                created.as_ref().filter(|created| self.link_path(created).exists()).unwrap_or(&request.session);
            let note = |chain: &mut Chain| chain.note_request(&request, created.as_ref());
            let _ = self.update_chain(latest, |id| Chain::of_request(id, &request), note);
        }
        Ok(())
    }
}
