//! Listing chains and requests, for commands.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ctxswitch_rules::chain::{Chain, ChainId, Entry, Event, RequestRecord};
use ctxswitch_rules::drive::{Logs, Seats, Sought};
use ctxswitch_rules::error::{Error, Result, unique};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{RequestId, SessionId, Time};

use crate::log;
use crate::root::Store;

impl Store {
    /// All that are live or unfinished, and those to which something has happened `since`. They come oldest first, with
    /// what their live sessions have not yet logged. `unreadable` hears of each that is passed over.
    pub fn chains_since(&self, since: Time, mut unreadable: impl FnMut(Error)) -> Result<Vec<Arc<Chain>>> {
        let is_at_rest =
            |id: &ChainId| log::last_entry(&self.log_path(id)).is_some_and(|last| matches!(last.event, Event::LetRest));
        let ids = self.chain_ids()?.into_iter().filter(|(id, modified)| *modified >= since || !is_at_rest(id));
        let read = ids.filter_map(|(id, _)| self.chain(&id).map_err(&mut unreadable).ok());
        let mut chains = HashMap::<_, _>::from_iter(read.map(|chain| (chain.id.clone(), chain)));
        for seat in self.live_seats()?.flatten() {
            let id = &seat.session.chain;
            let known = || self.chain(id).unwrap_or_else(|_| Chain::new(id.clone()).into());
            self.add_news(chains.entry(id.clone()).or_insert_with(known), &seat);
        }
        let mut chains = Vec::from_iter(chains.into_values().filter(|chain| !chain.sessions.is_empty()));
        chains.sort_by(|a, b| (a.began_at, &a.id.0).cmp(&(b.began_at, &b.id.0)));
        Ok(chains)
    }

    /// Those of sessions, and not of launches that a script has asked for.
    pub fn chains(&self) -> Result<Vec<Arc<Chain>>> {
        Ok(self
            .chains_since(Time::default(), drop)?
            .into_iter()
            .filter(|chain| chain.launched.place.interactive)
            .collect())
    }

    /// Makes `chain` a copy that has what a live seat has not yet logged.
    pub fn add_news(&self, chain: &mut Arc<Chain>, seat: &Seat) {
        for event in chain.news_of(seat, || self.boot_id(), None) {
            Arc::make_mut(chain).apply(Entry::new(seat.updated_at, event));
        }
    }

    /// One that is on no record would begin a chain of its own.
    pub fn chain_of(&self, session: &SessionId) -> ChainId {
        self.find_chain(Sought::Session(session)).map_or_else(|| ChainId(session.clone()), |chain| chain.id.clone())
    }

    /// The latest `most`, oldest first, each with its chain. No more logs are read than that takes.
    pub fn latest_requests(&self, most: usize) -> Result<Vec<(Arc<Chain>, Arc<RequestRecord>)>> {
        let mut found = BTreeMap::<RequestId, (Arc<Chain>, Arc<RequestRecord>)>::new();
        for (id, modified) in self.chain_ids()? {
            if found.len() == most
                && found.values().next().is_none_or(|(_, oldest)| oldest.request.created_at > modified)
            {
                break;
            }
            let Ok(chain) = self.chain(&id) else { continue };
            for (id, record) in chain.requests.iter().rev().take(most) {
                found.insert(id.clone(), (chain.clone(), record.clone()));
                (found.len() > most).then(|| found.pop_first());
            }
        }
        Ok(found.into_values().collect())
    }

    /// The one request whose id starts with `prefix`.
    pub fn find_request(&self, prefix: &str) -> Result<RequestId> {
        let matches =
            self.request_ids()?.into_iter().filter(|id| !prefix.is_empty() && id.as_str().starts_with(prefix));
        unique(matches.collect(), &format!("request in {}", self.root.display()), prefix)
    }
}
