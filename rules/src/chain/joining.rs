//! What a seat's record takes from a chain's log when its session turns out to belong there.

use super::record::Chain;
use super::request::RequestRecord;
use crate::reset::FirstPrompt;
use crate::seat::{HandoffProgress, Seat};

impl Seat {
    /// `creator` is the request that created the session, unless that has expired. Going back to an earlier session of a
    /// chain gives it no new budget.
    pub fn join(&mut self, chain: &Chain, creator: Option<&RequestRecord>) {
        let session = &mut self.session;
        (session.chain, session.earlier_resets) = (chain.id.clone(), chain.resets());
        session.tally = chain.tally_beside(&session.id).most_of(session.tally);
        session.note_cost(chain.sessions.get(&session.id).and_then(|known| known.usage.cost_usd));
        let remembered = chain.creator_of(&session.id).filter(|id| chain.remembers(id));
        let settled = |id| HandoffProgress {
            submitted: true,
            has_been_read: true,
            ..HandoffProgress::new(id, chain.resets().max(1))
        };
        session.successor = remembered.cloned().map(settled);
        creator.into_iter().for_each(|creator| self.note_creator(creator));
    }

    /// A launched session is about to get its first line. It needs no acknowledgment.
    pub fn note_creator(&mut self, RequestRecord { request, is_overtaken, ack, .. }: &RequestRecord) {
        let has_own_line =
            request.launch.as_ref().is_some_and(|launch| !matches!(launch.prompt, FirstPrompt::Given(_)));
        let submitted = !(has_own_line && request.progress.end.is_none());
        let is_outdated = *is_overtaken && ack.is_none();
        self.session.successor =
            Some(HandoffProgress { submitted, has_been_read: true, is_outdated, ..HandoffProgress::of(request) });
    }
}
