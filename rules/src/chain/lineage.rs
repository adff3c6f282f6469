//! What follows from how a chain's sessions descend from one another: their words, their budget and their claims.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use super::event::Event;
use super::record::Chain;
use super::request::RequestRecord;
use super::session::{ChainSession, Said, SaidKind, SessionEvent};
use crate::budget::Tally;
use crate::checkpoint::Checkpoint;
use crate::handoff::{Learnt, Memory, MemoryChange};
use crate::hash::Sha256;
use crate::reset::Request;
use crate::{RequestId, SessionId};

/// A session keeps this many bytes of the user's words. Its transcript has the rest.
const MAX_SAID: usize = 512 * 1024;

impl Chain {
    /// What to log of `said`: itself, or once a mark that there was no room.
    pub fn with_room_for(&self, session: &SessionId, said: &Said) -> Option<Said> {
        let earlier = self.said_in(session);
        if said.text.is_empty() || earlier.iter().chain([said]).map(|said| said.text.len()).sum::<usize>() < MAX_SAID {
            return Some(said.clone());
        }
        let mark = Said { at: said.at, kind: SaidKind::Full, text: String::new(), during: None, commit: None };
        earlier.iter().all(|said| said.kind != SaidKind::Full).then_some(mark)
    }

    /// The `/goal` that the user had set when the request's checkpoint was written.
    pub fn goal_at(&self, request: &RequestId) -> Option<&str> {
        self.memories.get(request)?.goal.as_deref()
    }

    pub fn said_in(&self, session: &SessionId) -> &[Said] {
        self.sessions.get(session).map_or(&[], |session| &session.said)
    }

    pub fn creator_of(&self, session: &SessionId) -> Option<&RequestId> {
        self.sessions.get(session).map_or(self.promised.get(session), |known| known.parentage.created_by.as_ref())
    }

    /// The sessions whose approved plans have led to `session` with no reset between, oldest first.
    pub fn planned_before(&self, session: &SessionId) -> Vec<&SessionId> {
        let planned_in = |later: &SessionId| self.sessions.get(later)?.parentage.planned_in.as_ref();
        let earlier = std::iter::successors(planned_in(session), |later| planned_in(later)).take(self.sessions.len());
        Vec::from_iter(earlier).into_iter().rev().collect()
    }

    /// The latest request for a session, until that expires.
    pub fn claimant_of(&self, session: &SessionId) -> Option<&Arc<RequestRecord>> {
        self.requests.get(self.sessions.get(session)?.claimant.as_ref()?)
    }

    /// The last of the sessions that have followed `session` through resets.
    pub fn last_successor_of(&self, session: &SessionId) -> Option<&SessionId> {
        let next =
            |session: &SessionId| self.claimant_of(session).filter(|it| it.request.continues_chain())?.created.as_ref();
        std::iter::successors(next(session), |session| next(session)).take(self.requests.len()).last()
    }

    /// A fork names the same request as its original, and the one that began a chain was made in another.
    pub fn resets(&self) -> u32 {
        let creators = self.sessions.values().filter_map(|session| session.parentage.created_by.as_ref());
        HashSet::<_>::from_iter(creators.filter(|id| Some(*id) != self.creator_of(&self.id.0))).len() as u32
    }

    fn copied_usd(&self, session: &ChainSession) -> f64 {
        let originals = || self.sessions.get(session.parentage.copy_of.as_ref()?)?.usage.cost_usd;
        session.copied_usd.or_else(originals).or(session.inherited.map(|it| it.usd)).unwrap_or(0.0)
    }

    /// The sum over the sessions whose cost is known, with what a fork has copied counted once.
    pub fn cost_usd(&self) -> Option<f64> {
        self.cost_without(None)
    }

    fn cost_without(&self, left_out: Option<&SessionId>) -> Option<f64> {
        let own = |session: &ChainSession| Some((session.usage.cost_usd? - self.copied_usd(session)).max(0.0));
        self.sessions
            .values()
            .filter(|session| Some(&session.id) != left_out)
            .filter_map(own)
            .reduce(|sum, usd| sum + usd)
    }

    /// What the chain has used beyond the cost that Claude Code reports for `session`.
    pub fn tally_beside(&self, session: &SessionId) -> Tally {
        let copied = self.sessions.get(session).map_or(0.0, |session| self.copied_usd(session));
        Tally { usd: self.cost_without(Some(session)).map(|usd| (usd - copied).max(0.0)), began_at: self.began_at }
    }

    pub fn remembers(&self, request: &RequestId) -> bool {
        self.memories.contains_key(request)
    }

    fn heard(&self) -> HashMap<Sha256, &str> {
        let all = self.sessions.values().flat_map(|session| &session.said);
        all.map(|said| (Sha256::of(&said.text), said.text.as_str())).collect()
    }

    /// What the handoff of `request` has carried. Before the first request that is nothing.
    pub fn memory_at(&self, request: Option<&RequestId>) -> Memory {
        let first = request.and_then(|id| self.memories.get(id));
        let changes = std::iter::successors(first, |change| self.memories.get(change.base.as_ref()?));
        let changes = Vec::from_iter(changes.take(self.memories.len()));
        let mut memory = Memory::after(changes.iter().rev().copied(), &self.heard());
        let is_cut_off = changes.last().map_or(request.is_some(), |earliest| earliest.base.is_some());
        memory.words.incomplete |= is_cut_off || self.damaged_lines > 0;
        memory
    }

    /// The event which says that the handoff of `request` carries `memory`, where that of `base` carried `before`.
    pub fn remember(&self, request: &RequestId, base: Option<&RequestId>, before: &Memory, memory: &Memory) -> Event {
        Event::Remembered(request.clone(), MemoryChange::between(base.cloned(), before, memory, &self.heard()).into())
    }

    /// The lessons of its handoff, and those of the checkpoints that `session` has written to no request.
    pub fn learnt_in(&self, session: &SessionId) -> Learnt {
        let mut learnt = self.memory_at(self.creator_of(session)).learnt;
        let declared = self.sessions.get(session).into_iter().flat_map(|session| &session.declared);
        declared.flat_map(|json| Checkpoint::parse(json)).for_each(|checkpoint| learnt.learn(&checkpoint));
        learnt
    }

    /// The copies of pasted images that its handoffs name.
    pub fn images(&self) -> impl Iterator<Item = &PathBuf> {
        self.memories.values().flat_map(MemoryChange::images)
    }

    /// Whether nobody has anything left to do about a request that no process runs.
    pub fn is_done_with(&self, record: &RequestRecord) -> bool {
        let is_superseded = self.requests.keys().next_back() != Some(&record.request.id);
        // After a reboot, no supervisor is left to record its end.
        record.is_resolved() || is_superseded || (record.request.progress.end.is_none() && !self.is_unfinished())
    }

    /// Tells which events stay when these requests expire. The sessions that they replaced keep only the words that a
    /// handoff has carried on.
    pub fn outliving(&self, expired: HashSet<RequestId>) -> impl Fn(&Event) -> bool + use<> {
        let carried = HashSet::<_>::from_iter(self.memories.values().flat_map(MemoryChange::heard).cloned());
        let replaced = expired.iter().filter_map(|id| self.requests.get(id)).filter(|record| record.created.is_some());
        let has_gone_on = |it: &Request| self.said_in(&it.session).last().is_some_and(|said| said.at > it.created_at);
        let replaced = replaced.map(|record| &record.request).filter(|it| it.continues_chain() && !has_gone_on(it));
        let replaced = HashSet::<_>::from_iter(replaced.map(|it| it.session.clone()).filter(|id| *id != self.current));
        move |event| match event {
            Event::Requested(request) => !expired.contains(&request.id),
            Event::Request(id, _) => !expired.contains(id),
            Event::SeatChanged(_, essentials) => !replaced.contains(&essentials.session),
            Event::Session(id, event) if replaced.contains(id) => match event {
                SessionEvent::UserSaid(said) => carried.contains(&Sha256::of(&said.text)),
                SessionEvent::AgentSaid(_) | SessionEvent::AnswerKept(_) => false,
                event => !matches!(event, SessionEvent::DialogOpened(_) | SessionEvent::Declared(_)),
            },
            _ => true,
        }
    }
}
