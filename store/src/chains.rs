//! Chain records.

use std::io;
use std::path::PathBuf;

use ctxswitch_rules::chain::{Chain, ChainId};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::journal::{Happening, Phase};
use ctxswitch_rules::restart::Restart;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{SessionId, Time};
use ctxswitch_sys::{boot, file};

use crate::record;
use crate::root::Store;

impl Store {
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
        let stored: Option<Chain> = self.chain(&id)?;
        // It has just been tied to another chain.
        if stored.is_none() && self.chain_of(session) != id {
            return Ok(());
        }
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

    pub fn record_chain(&self, seat: &Seat, restart: Option<Restart>) -> Result<()> {
        let note = |chain: &mut Chain| {
            chain.note_seat(seat, boot::id());
            restart.into_iter().filter(|_| chain.launched.seat == seat.id).for_each(|restart| chain.restart = restart);
        };
        self.update_chain(&seat.session.id, |id| Chain::of_seat(id, seat), note)?;
        // The user's own clear or /resume has left that chain behind.
        let own = self.chain_of(&seat.session.id);
        let Some(left) = seat.previous_session().map(|id| self.chain_of(id)).filter(|id| *id != own) else {
            return Ok(());
        };
        self.change_chain(&left, |chain| {
            (chain.launched.seat == seat.id && chain.left_at.is_none()).then(|| {
                chain.let_rest();
                self.enter_phase(chain, Phase::Closed)
            })
        })
        .map(drop)
    }

    /// Also puts a change in the journal. Returns whether it is one.
    pub fn enter_phase(&self, chain: &mut Chain, phase: Phase) -> bool {
        chain.enter(phase, Time::now()).then(|| self.add_to_journal(&chain.id, Happening::Phase { phase })).is_some()
    }

    /// Oldest first, with what their live sessions have not yet recorded. A record that cannot be read is passed over.
    pub fn chains(&self) -> Result<Vec<Chain>> {
        let mut chains = Vec::from_iter(self.chain_ids()?.iter().filter_map(|id| self.chain(id).ok()?));
        for seat in self.live_seats()?.flatten() {
            let id = self.chain_of(&seat.session.id);
            let index = chains.iter().position(|chain| chain.id == id).unwrap_or_else(|| {
                chains.push(Chain::of_seat(id, &seat));
                chains.len() - 1
            });
            chains[index].note_seat(&seat, boot::id());
        }
        chains.sort_by_key(|chain| chain.began_at);
        Ok(chains)
    }

    /// A torn record counts as none, and the supervisor then makes it again from the links.
    pub fn chain(&self, id: &ChainId) -> Result<Option<Chain>> {
        record::read_or_rebuild(&self.chain_path(id), || None)
    }

    /// This reads every chain, so it is only for making a torn record again.
    pub(crate) fn chain_with(&self, session: &SessionId) -> Option<Chain> {
        self.chain_ids().ok()?.iter().filter_map(|id| self.chain(id).ok()?).find(|chain| chain.has_session(session))
    }

    pub fn chain_ids(&self) -> io::Result<Vec<ChainId>> {
        let names = file::names_in(&self.root.join("chains"))?;
        Ok(names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).map(ChainId).collect())
    }

    /// `None` if it has no record.
    pub fn change_chain<T>(&self, id: &ChainId, change: impl FnOnce(&mut Chain) -> T) -> Result<Option<T>> {
        let _lock = self.lock_claim(&id.0)?;
        let Some(stored) = self.chain(id)? else { return Ok(None) };
        let mut chain = stored.clone();
        let result = change(&mut chain);
        if chain != stored {
            record::write_record(&self.chain_path(id), &chain)?;
        }
        Ok(Some(result))
    }

    /// Held while a chain's process is being started. `None` if somebody else is at it.
    pub fn lock_start(&self, id: &ChainId) -> io::Result<Option<fs_err::File>> {
        file::lock_unless(&self.root.join(format!("links/{id}.start.json")), || true)
    }

    fn refusal_path(&self, offer: &str) -> PathBuf {
        self.root.join(format!("links/{offer}.refusal.json"))
    }

    /// From a tab that was opened to start a chain again, and will not.
    pub fn leave_refusal(&self, offer: &str, why: &str) -> io::Result<()> {
        record::write_unsynced(&self.refusal_path(offer), &why)
    }

    pub fn take_refusal(&self, offer: &str) -> Option<String> {
        let why = record::read_record(&self.refusal_path(offer)).ok()?;
        let _ = std::fs::remove_file(self.refusal_path(offer));
        why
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
            let created = request.progress.new_session.clone().or_else(recovered).filter(|_| request.continues_chain());
            let latest =
                created.as_ref().filter(|created| self.link_path(created).exists()).unwrap_or(&request.session);
            let note = |chain: &mut Chain| chain.note_request(&request, created.as_ref());
            let _ = self.update_chain(latest, |id| Chain::of_request(id, &request), note);
        }
        Ok(())
    }
}
