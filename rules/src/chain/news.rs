//! What a seat's record knows and its chain's log does not, as the events that would make that good.

use super::event::Event;
use super::process::{BootId, Launched};
use super::record::Chain;
use super::request::RequestEvent;
use super::session::{Parentage, SessionEvent, Usage};
use crate::Counts;
use crate::limit::Tokens;
use crate::seat::Seat;
use crate::watcher::{Need, ResetState, RunState};

/// Whether the end of its process would cut work short. `None` once it has ended.
fn is_at_work(seat: &Seat) -> Option<bool> {
    let will_be_woken = || !(seat.workers.running().is_empty() && seat.shells.is_empty() && seat.schedules.is_empty());
    Some(match (seat.watcher.run_state(), seat.watcher.reset_state()) {
        (RunState::Gone, _) => return None,
        _ if seat.watcher.awaited_quota().is_some() => true,
        (
            RunState::Working
            | RunState::Owed(_)
            | RunState::NeedsUser(Need::ApiError | Need::Restart(_) | Need::HandoffUnread),
            _,
        ) => true,
        (RunState::Idle, ResetState::Resetting(_) | ResetState::Retired(_)) => true,
        (RunState::Idle, ResetState::Resting(..)) | (RunState::NeedsUser(_), _) => false,
        (RunState::Idle, _) => {
            will_be_woken()
                || seat.session.awaited_bootstrap().is_some()
                || seat.is_stopping_for_us()
                || seat.watcher.awaits_turn_end()
        }
    })
}

impl Chain {
    /// The news of the session that `seat` runs. `limit` is that of its context.
    pub fn news_of(&self, seat: &Seat, boot_id: impl FnOnce() -> Option<BootId>, limit: Option<Tokens>) -> Vec<Event> {
        let (live, known) = (&seat.session, self.sessions.get(&seat.session.id));
        let of_session = |event| Event::Session(live.id.clone(), event);
        let is_first = self.launched.seat.pid.0 == 0;
        let mut news = Vec::from_iter(is_first.then(|| Event::ProcessSeen(Launched::of(seat, boot_id()).into())));

        let created_by = live.successor.as_ref().map(|successor| successor.request.clone());
        if known.is_none_or(|known| known.parentage == Parentage::default() && created_by.is_some()) {
            news.push(of_session(SessionEvent::Began(Parentage { created_by, ..Parentage::default() })));
        }
        let outdated =
            live.successor.as_ref().filter(|it| it.is_outdated).and_then(|it| self.requests.get(&it.request));
        let unlogged = outdated.filter(|record| !record.is_overtaken);
        news.extend(unlogged.map(|record| Event::Request(record.request.id.clone(), RequestEvent::Overtaken)));
        let transcript =
            live.transcript.clone().filter(|_| known.is_none_or(|known| known.transcript != live.transcript));
        news.extend(transcript.map(SessionEvent::TranscriptFound).map(of_session));

        let before = known.map(|known| known.usage).unwrap_or_default();
        let tokens = live.reading.map(|reading| reading.tokens).or(before.tokens);
        let usage = Usage { tokens, tool_calls: live.counts.work, ..before }.with_cost(live.cost_usd);
        news.extend((usage != before).then(|| of_session(SessionEvent::Measured(usage, limit))));
        news.extend(live.tally.began_at.filter(|_| self.began_at.is_none()).map(Event::WorkBegan));

        let speaks_for_chain =
            is_first || (self.launched.seat == seat.id && (known.is_none() || self.current == live.id));
        if let Some(at_work) = is_at_work(seat).filter(|_| speaks_for_chain) {
            let is_touched = live.counts != Counts::default();
            news.extend((self.cut_short.is_some() && is_touched).then_some(Event::Resumed));
            news.extend((self.should_run != at_work).then_some(Event::WorkUnderWay(at_work)));
        }
        news
    }

    /// The event that makes `seat` the chain's process, or brings that up to date.
    pub fn takeover_by(&self, seat: &Seat, boot_id: Option<BootId>) -> Option<Event> {
        let (live, is_gone) = (&seat.session, *seat.watcher.run_state() == RunState::Gone);
        // A session that has handed its work on no longer speaks for the chain. Nor does an earlier one that is only
        // looked at, or a process whose session has gone on in another.
        let has_handed_on = matches!(seat.watcher.reset_state(), ResetState::Resetting(_) | ResetState::Retired(_));
        let is_aside = self.current != live.id && (has_handed_on || is_gone || live.counts == Counts::default());
        let is_replaced = is_gone && self.launched.seat != seat.id;
        let launched = Launched::of(seat, boot_id);
        let is_news = launched != self.launched || self.current != live.id;
        (is_news && !is_aside && !is_replaced).then(|| Event::ProcessSeen(launched.into()))
    }
}
