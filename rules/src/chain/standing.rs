//! How a chain stands: all that `status`, `report`, the status line and the sinks say of it.

use super::event::Happening;
use super::live::{Live, State};
use super::phase::Phase;
use super::process::CutShort;
use super::question::question_in;
use super::record::Chain;
use crate::seat::Seat;
use crate::watcher::{Attention, Concern, ResetState};
use crate::{Activity, Time, Turn};

pub struct Standing {
    pub phase: Phase,
    pub since: Option<Time>,
    /// `None` if no process runs it.
    pub state: Option<State>,
    pub last_words: Option<String>,
    /// What the agent, or an open dialog, asks.
    pub question: Option<String>,
    /// The calls that were denied since the user's last prompt, because nobody answered. Oldest first.
    pub denied: Vec<String>,
    pub attention: Option<Attention>,
    pub needs_user: bool,
}

impl Chain {
    /// `written` gives the agent's last words from the transcript. The log has none without `keep_prompts`, and none
    /// from within a turn.
    pub fn standing(
        &self,
        live: Option<&Live>,
        cut_short: Option<CutShort>,
        written: impl FnOnce() -> Option<String>,
    ) -> Standing {
        let session = self.sessions.get(live.map_or(&self.current, |live| &live.seat.session.id));
        let is_in_turn = live.is_some_and(|live| live.seat.session.turn == Turn::Running) || self.cut_short.is_some();
        let logged = session.and_then(|session| session.last_reply.clone()).filter(|_| !is_in_turn);
        let last_words = logged.or_else(written).filter(|words| !words.trim().is_empty());

        let state = live.map(Live::state);
        let phase = match live {
            Some(live) => match Phase::of(live, last_words.as_deref()) {
                Phase::Question if self.is_dismissed => Phase::Replied,
                // Opening the session again does not answer it.
                Phase::Idle if self.phase == Phase::Question && live.is_only_opened(self) => Phase::Question,
                // A prompt that was blocked, and a turn whose last hook failed, are on record as running for ever.
                Phase::Working if live.activity.is_some_and(|it| it != Activity::Busy) => {
                    match live.seat.watcher.owed() {
                        Some(owed) if owed.is_held_back() => Phase::Stopped,
                        _ if live.has_wake_up || live.has_just_moved => Phase::Working,
                        _ => Phase::Idle,
                    }
                }
                phase => phase,
            },
            None if cut_short.is_some() => Phase::Died,
            None if self.is_new_phase(Phase::Closed) => Phase::Closed,
            None => self.phase,
        };
        let question = match phase {
            Phase::Dialog => session
                .filter(|_| live.is_some_and(|live| !live.seat.dialogs.is_empty()))
                .and_then(|it| it.dialog.clone()),
            Phase::Question => last_words.as_deref().map(|words| question_in(words).unwrap_or(words).into()),
            _ => None,
        };
        let kept = self.kept_questions.iter().filter(|kept| question.is_none() || kept.text != question).map(|kept| {
            let tasks = kept.tasks.iter().map(|task| format!("{task}: "));
            String::from_iter(tasks.chain([kept.text.clone().unwrap_or("the agent had a question.".into())]))
        });
        let question = question.iter().cloned().chain(kept).reduce(|all, next| format!("{all}\n{next}"));
        let denied =
            |happening: &Happening| if let Happening::Denied { call } = happening { Some(call.clone()) } else { None };
        let denied = Vec::from_iter(self.since_prompt().filter_map(denied)).into_iter().rev().collect();
        let is_settled = |attention: &Attention| phase == Phase::Replied && attention.concern == Concern::Answer;
        let attention = live.and_then(Live::attention).filter(|attention| !is_settled(attention));
        let is_asking = phase == Phase::Question && !self.launched.place.is_headless_run();
        let is_in_hand =
            live.is_some_and(|live| live.goes_on_by_itself(phase) || (live.seat.is_stopped && phase != Phase::Dialog));
        let seen_at = live.map(|live| live.seat.updated_at).or(cut_short.map(|cut| cut.at)).or(self.active_at());
        Standing {
            since: self.phase_since.filter(|_| self.phase == phase).or(seen_at),
            needs_user: is_asking
                || phase == Phase::Died
                || !self.kept_questions.is_empty()
                || (attention.is_some() && !is_in_hand),
            denied,
            phase,
            state,
            last_words,
            question,
            attention,
        }
    }
}

impl Live {
    /// Whether this process has opened the chain's session, and nobody has said anything in it since.
    fn is_only_opened(&self, chain: &Chain) -> bool {
        self.seat.session.id == chain.current && self.seat.session.counts == crate::Counts::default()
    }

    /// Whether whatever is amiss will pass without the user.
    fn goes_on_by_itself(&self, phase: Phase) -> bool {
        let Seat { watcher, paused, .. } = &self.seat;
        let asks_again =
            matches!(watcher.reset_state(), ResetState::Draining { .. } | ResetState::Backoff { until: Some(_), .. });
        (phase == Phase::Working && asks_again && !watcher.is_silent())
            || (phase == Phase::Retrying && watcher.waits_only_for_api() && !paused)
            || (phase == Phase::Working && watcher.quota_in_force().is_some() && !watcher.is_silent())
            || phase == Phase::Waiting
    }
}
