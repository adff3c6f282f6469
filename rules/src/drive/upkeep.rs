//! What the supervisor keeps up to date besides the Watcher: the outcomes of requests, and the chain's phase. It also
//! tells the user of both.

use super::driver::{Driver, Role, is_accomplished, log_for};
use super::request::{save_progress, settle_dead_launch};
use super::storage::{Logs, RequestFiles, Seats, Storage};
use super::telemetry::observe;
use super::world::World;
use crate::chain::{Chain, Event, Happening, Labels, Live, Phase, RequestEvent, SessionEvent};
use crate::error::Result;
use crate::notice::{Notice, Topic};
use crate::reset::{Cause, Reason, Receipt};
use crate::restart::Restart;
use crate::seat::Seat;
use crate::watcher::RunState;
use crate::{Activity, RequestId, SessionId, Turn};

/// A seat makes a further request only once the one before has ended, so few can be waiting to be announced.
const RECENT_REQUESTS: usize = 4;

/// `phase` is `finished` or `replied`.
fn notice_of_end(seat: &Seat, phase: Phase, last_words: Option<&str>) -> Notice {
    let notice = Notice::quoting(Topic::Finished, seat, &format!("the agent has {phase}"), last_words);
    Notice { status: phase.to_string(), ..notice }
}

/// For `run`, once its process has ended.
pub fn note_run_succeeded(world: &impl World, seat: &Seat) -> Result<()> {
    let (store, id) = (world.store(), &seat.session.chain);
    let chain = store.chain(id)?;
    if chain.sessions.is_empty() || chain.phase == Phase::Finished {
        return Ok(());
    }
    let phases = [Phase::Finished, Phase::Closed].map(|phase| Event::Happened(Happening::Phase { phase }));
    store.append(id, |_| Ok([&phases[..], &[Event::LetRest]].concat()))?;
    let last_words = chain.sessions.get(&seat.session.id).and_then(|session| session.last_reply.as_deref());
    world.announce(&notice_of_end(seat, Phase::Finished, last_words));
    Ok(())
}

impl<W: World> Driver<'_, W> {
    /// Ends those of the seat's requests whose supervisor has died, and announces each outcome. What fails here is tried
    /// again at the next look.
    pub(super) fn attend_to_requests(&self, announced: &mut Vec<RequestId>) {
        let (seat, previous) = (&self.seat, self.seat.previous.as_ref().map(|previous| &previous.chain));
        for chain in previous.into_iter().chain([&seat.session.chain]).filter_map(|id| self.store.chain(id).ok()) {
            let recent = Vec::from_iter(chain.requests.values().rev().take(RECENT_REQUESTS));
            for record in
                recent.into_iter().rev().filter(|record| record.request.seat == seat.id && !record.is_announced)
            {
                let id = &record.request.id;
                if !announced.contains(id) && self.announce_outcome(id).unwrap_or(false) {
                    announced.truncate(RECENT_REQUESTS);
                    announced.insert(0, id.clone());
                }
            }
        }
    }

    /// Returns false while the request runs.
    pub(super) fn announce_outcome(&self, id: &RequestId) -> Result<bool> {
        let Receipt { mut request, end: Some(mut end) } = self.store.receipt(id)? else { return Ok(false) };
        if request.progress.end.is_none() {
            end.reason = settle_dead_launch(self.world, &mut request, end.reason);
            request.progress.end = Some(end.clone());
            // The same fault has most likely kept the real outcome from being saved, and the user can mend it.
            if let Err(error) = save_progress(self.store, &self.store.chain_with(id)?.id, &request) {
                end.reason = Reason::new(Cause::Storage, format!("its outcome could not be recorded: {error}"));
            }
        } else if self.role == Role::Supervisor && self.store.is_held(id)? {
            // Its tab may yet fail to close.
            return Ok(false);
        }
        Notice::outcome(&Receipt { request, end: Some(end) }).iter().for_each(|notice| self.world.announce(notice));
        let _ = self.store.log_of_request(id, RequestEvent::Announced);
        Ok(true)
    }

    /// Returns whether to look again soon.
    pub(super) fn keep_log_up(&self, restart: Option<Restart>, costed: &mut Option<SessionId>) -> bool {
        let (seat, id) = (&self.seat, &self.seat.session.chain);
        let is_gone = *seat.watcher.run_state() == RunState::Gone;
        let is_own = |chain: &Chain| chain.launched.seat == seat.id && chain.current == seat.session.id;
        let labels = (!is_gone).then(|| self.world.labels(seat));
        let logged = self.if_in_same_chain(|seat| {
            log_for(self.world, seat, |_| Ok(Vec::new()))?;
            self.store.append(id, |chain| Ok(Vec::from_iter(chain.takeover_by(seat, self.store.boot_id()))))?;
            self.log(|chain| {
                let started_as = restart.clone().filter(|it| is_own(chain) && chain.restart.as_ref() != Some(it));
                let named = |labels: Labels| Labels {
                    given_name: labels.given_name.or(chain.labels.given_name.clone()),
                    ..labels
                };
                let labels = labels.clone().map(named).filter(|labels| is_own(chain) && *labels != chain.labels);
                started_as
                    .map(|it| Event::StartedAs(it.into()))
                    .into_iter()
                    .chain(labels.map(Event::Labelled))
                    .collect()
            })
        });
        self.close_left_chain();
        self.settle_cost(is_gone, costed);
        // How a process has ended is found out later.
        logged.is_err() || self.chain().is_ok_and(|chain| is_own(&chain) && !is_gone && self.note_phase(&chain))
    }

    /// The user's own clear or `/resume` has left that chain behind.
    fn close_left_chain(&self) {
        let Some(left) = self.seat.previous.as_ref().filter(|left| left.chain != self.seat.session.chain) else {
            return;
        };
        let _ = self.store.append(&left.chain, |chain| {
            let is_open = chain.launched.seat == self.seat.id && chain.left_at.is_none();
            Ok(if is_open {
                vec![
                    Event::QuestionsDismissed,
                    Event::Happened(Happening::Phase { phase: Phase::Closed }),
                    Event::LetRest,
                ]
            } else {
                Vec::new()
            })
        });
    }

    fn settle_cost(&self, is_gone: bool, costed: &mut Option<SessionId>) {
        let (session, previous) = (&self.seat.session, self.seat.previous.as_ref());
        let ended = if is_gone { Some((&session.id, &session.chain)) } else { previous.map(|it| (&it.id, &it.chain)) };
        let Some((ended, chain)) = ended.filter(|(ended, _)| costed.as_ref() != Some(ended)) else { return };
        let Some(usd) = self.world.final_cost(&self.seat, ended) else { return };
        let is_news =
            |chain: &Chain| chain.sessions.get(ended).is_some_and(|it| it.usage.with_cost(Some(usd)) != it.usage);
        let settled = || Event::Session(ended.clone(), SessionEvent::CostSettled(usd));
        *costed = self
            .store
            .append(chain, |chain| Ok(Vec::from_iter(is_news(chain).then(settled))))
            .ok()
            .map(|()| ended.clone());
    }

    /// Returns whether the phase has still to settle.
    fn note_phase(&self, chain: &Chain) -> bool {
        let (seat, session) = (&self.seat, &self.seat.session);
        // The hooks' word, since nothing would wake us when Claude Code's own changes.
        let live = Live {
            seat: seat.clone(),
            activity: None,
            has_wake_up: false,
            has_just_moved: false,
            goes_on_in: None,
            is_accomplished: is_accomplished(self.world, seat),
            is_worker: self.settings.is_worker(),
            receipt: None,
            limit: self.settings.limit.at,
            trouble: None,
        };
        let standing = chain
            .standing(Some(&live), None, || (session.turn == Turn::Over).then(|| self.world.last_words(session))?);
        let (phase, is_new) = (standing.phase, chain.is_new_phase(standing.phase));
        // Another Stop hook may yet send the agent on.
        if phase.is_at_rest() && observe(self.world, seat).activity == Some(Activity::Busy) {
            return true;
        }
        let quoted = |words: &Option<String>| words.clone().filter(|_| self.settings.keep_prompts);
        let (words, question) = (quoted(&standing.last_words), quoted(&standing.question));
        let notice = match phase {
            _ if !is_new || session.turn != Turn::Over => None,
            Phase::Question if *seat.watcher.run_state() != RunState::Idle => {
                Some(Notice::waiting(seat, "the agent is waiting for you", question.as_deref()))
            }
            // The caller of a headless run has its result.
            Phase::Question | Phase::Replied if seat.place.is_headless_run() => None,
            Phase::Question => {
                Some(Notice::quoting(Topic::Question, seat, "the agent has a question", question.as_deref()))
            }
            // Its shift tells the user when it has ended.
            Phase::Replied | Phase::Finished if self.settings.is_worker() => None,
            // Dismissing a question is no news to the user.
            Phase::Replied if chain.is_dismissed => None,
            Phase::Finished | Phase::Replied if session.counts.work > 0 || session.successor.is_some() => {
                Some(notice_of_end(seat, phase, words.as_deref()))
            }
            _ => None,
        };
        // It is logged first, or a full disk would have it announced at every look.
        let is_news = is_new || chain.phase_since.is_none() || chain.left_at.is_some();
        if is_news && self.store.log(&chain.id, Event::Happened(Happening::Phase { phase })).is_ok() {
            notice.iter().for_each(|notice| self.world.announce(notice));
        }
        false
    }
}
