//! Prompts that another hook has blocked. Hooks run side by side, so ours has stored them by then, and they may hold the
//! very secret that the other looks for.

use std::time::Duration;

use ctxswitch_claude::prompt::{self, same_words};
use ctxswitch_claude::transcript::TranscriptInputs;
use ctxswitch_rules::Time;
use ctxswitch_rules::chain::{ChainId, Event, Said, SaidKind, SessionEvent};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::seat::Seat;
use ctxswitch_store::{Logs, Store};

/// The first hook to block is not kept waiting for ours.
const OUR_LAG: Duration = Duration::from_secs(2);

/// By then every hook has answered, unless it has a timeout of its own.
const VERDICT_WAIT: Duration = Duration::from_secs(35);

/// A prompt that is blocked during a turn gets no row at all, where any other is queued as soon as its hooks have answered.
fn has_left_no_trace(entries: &[Said], entry: &Said, inputs: &TranscriptInputs) -> bool {
    // Its row may differ in words, so any later one that is no other prompt's may be its own.
    let may_be_its_own = |(at, text): (Time, &String)| {
        let is_anothers = prompt::looks_machine_made(text) || entries.iter().any(|other| same_words(&other.text, text));
        same_words(text, &entry.text) || (!is_anothers && (entry.at - OUR_LAG..entry.at + VERDICT_WAIT).contains(&at))
    };
    let mut queued = inputs.enqueued.iter().map(|(at, text)| (*at, text));
    entry.kind == SaidKind::Prompt
        && entry.during.as_ref().is_some_and(|turn| inputs.turns.contains(turn))
        && inputs.gap.is_none()
        && inputs.replied_at > Some(entry.at)
        && !queued.any(may_be_its_own)
        && !inputs.prompts.iter().any(|row| same_words(&row.text, &entry.text))
}

/// The places of the entries that were blocked. One that the transcript has a row for was heard after all.
fn places(entries: &[Said], inputs: &TranscriptInputs) -> Vec<usize> {
    let mut found = Vec::new();
    for blocked in &inputs.blocked {
        let fits = |entry: &Said| match &blocked.text {
            Some(text) if !entry.text.is_empty() => same_words(text, &entry.text),
            _ => entry.at <= blocked.at + OUR_LAG,
        };
        let left = || {
            entries.iter().enumerate().filter(|(index, entry)| entry.kind == SaidKind::Prompt && !found.contains(index))
        };
        let is_unheard = |entry: &Said| {
            let logged = left().filter(|(_, other)| same_words(&other.text, &entry.text)).count();
            logged > inputs.prompts.iter().filter(|row| same_words(&row.text, &entry.text)).count()
        };
        let candidates = left().filter(|(_, entry)| fits(entry) && is_unheard(entry));
        let nearest =
            candidates.min_by_key(|(_, entry)| entry.at.millis().abs_diff(blocked.at.millis())).map(|(index, _)| index);
        found.extend(nearest);
    }
    found.extend((0..entries.len()).filter(|index| has_left_no_trace(entries, &entries[*index], inputs)));
    found
}

/// The entries, without the text of a blocked one that the supervisor has not yet taken out.
pub(crate) fn unblocked(entries: &[Said], inputs: &TranscriptInputs) -> Vec<Said> {
    let mut unblocked = entries.to_vec();
    places(entries, inputs).into_iter().for_each(|index| unblocked[index].text.clear());
    unblocked
}

/// Takes the text of these out of the log. The entries stay, to be paired with the transcript's rows.
pub(crate) fn erase(store: &Store, chain: &ChainId, blocked: &[&Said]) -> Result<()> {
    if blocked.iter().all(|said| said.text.is_empty()) {
        return Ok(());
    }
    store.erase(chain, |entry| {
        if let Event::Session(_, SessionEvent::UserSaid(said)) = &mut entry.event {
            blocked.contains(&&*said).then(|| said.text.clear());
        }
        true
    })
}

/// Takes blocked prompts out of the log.
#[derive(Default)]
pub(crate) struct Purge {
    /// The time of the latest prompt that may have been blocked, and has been seen to.
    done_until: Option<Time>,
}

impl Purge {
    /// Returns whether to look again soon.
    pub fn attend(&mut self, store: &Store, seat: &Seat) -> bool {
        let session = &seat.session;
        let Some((path, at)) = session.transcript.clone().zip(session.input_at) else { return false };

        let mut inputs = TranscriptInputs::recent(path.clone());
        inputs.refresh();
        let latest = inputs.blocked.last().map(|blocked| blocked.at);
        let Ok(chain) = store.chain(&session.chain) else { return false };
        let entries = chain.said_in(&session.id);
        let mid_turn = entries.iter().filter(|entry| entry.during.is_some()).map(|entry| entry.at);
        let latest = mid_turn.filter(|at| inputs.replied_at > Some(*at)).chain(latest).max();
        if latest.is_some() && latest != self.done_until {
            inputs = TranscriptInputs::new(path);
            inputs.refresh();
            let blocked = Vec::from_iter(places(entries, &inputs).into_iter().map(|index| &entries[index]));
            let is_done = erase(store, &chain.id, &blocked).is_ok();
            self.done_until = latest.filter(|_| is_done);
        }
        // No hook follows a prompt that is blocked.
        let is_decided =
            inputs.prompts.last().map(|row| row.position.at).max(latest).is_some_and(|row| row + OUR_LAG / 10 >= at);
        seat.updated_at == at && !is_decided && Time::now().since(at) < VERDICT_WAIT
    }
}
