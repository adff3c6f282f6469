//! From a checkpoint to a request: claiming the session, ending its turn, and handing the request to the supervisor.

use super::driver::{Driver, Role, log_for};
use super::storage::{Logs, RequestFiles, Storage};
use super::world::{CheckpointAt, Need, Waker, World};
use crate::budget::Brake;
use crate::chain::{Chain, Event, RequestEvent, RequestRecord, SessionEvent};
use crate::checkpoint::{Checkpoint, Status};
use crate::error::{Error, Result};
use crate::plan::{ResetPlan, Retry};
use crate::reset::{Cause, End, Forced, Outcome, Progress, Reason, Request, Stage, StopRecord};
use crate::seat::Seat;
use crate::watcher::{Input, NotScheduled, Occasion, ResetState};
use crate::{Obstacle, RequestId, texts};

/// Whether the seat's session can be claimed. Returns the request that the new one would be a retry of.
pub fn check_claim(store: &impl Storage, chain: &Chain, seat: &Seat, retry: &Retry) -> Result<Option<RequestId>> {
    let claimant = chain.claimant_of(&seat.session.id);
    if let Retry::Of(named) = retry
        && claimant.is_none_or(|record| record.request.id != *named)
    {
        let next =
            claimant.map_or("Leave out --retry-of.".into(), |record| format!("The latest is {}.", record.request.id));
        return Err(Error::refused(format!("{named} is not the latest request for this session"), next));
    }
    let Some(record) = claimant else { return Ok(None) };
    let (id, see) = (&record.request.id, format!("See `ctxswitch status --request-id {}`.", record.request.id));
    match store.receipt_of(record)?.outcome() {
        Some(_) if has_come_back(seat, record) => Ok(None),
        Some(_) if record.is_clear_in_doubt() && !store.is_alive(record.request.seat) => Ok(Some(id.clone())),
        Some(_) if !record.may_have_cleared() && *retry == Retry::None => Err(Error::refused(
            format!("this session already had request {id}, which cleared nothing"),
            format!("Write a fresh checkpoint and add --retry-of {id}."),
        )),
        Some(_) if !record.may_have_cleared() => Ok(Some(id.clone())),
        Some(outcome) => {
            Err(Error::refused(format!("request {id} for this session ended as {outcome}, and is not made twice"), see))
        }
        None => Err(Error::refused(format!("request {id} for this session is still running"), see)),
    }
}

/// Whether the request's work went on in a new session, and the user has since returned to the old one.
fn has_come_back(seat: &Seat, RequestRecord { request, created, .. }: &RequestRecord) -> bool {
    // After a launch the old session can stay open, and its agent must not launch again unasked.
    let is_unspoken_to = seat.session.counts.user_inputs <= request.snapshot.counts.user_inputs;
    created.is_some() && !(request.launch.is_some() && seat.id == request.seat && is_unspoken_to)
}

/// Why the chain must stop instead of being reset once more. The work itself is looked at only after a long streak.
pub fn brake_before_reset(world: &impl World, seat: &Seat, checkpoint: &Checkpoint) -> Option<Brake> {
    let (session, chain) = (&seat.session, world.store().chain(&seat.session.chain).ok()?);
    let parent = session.successor.as_ref().filter(|_| session.counts.user_inputs == 0)?;
    let before = chain.requests.get(&parent.request)?.work.as_ref()?;
    let brake = world.settings().budget.lacks_progress(before.streak)?;
    let request = |id: &RequestId| chain.requests.get(id).map(|record| &record.request);
    let earlier = std::iter::successors(request(&parent.request), |later| request(later.parent.as_ref()?));
    let mut earlier = Vec::from_iter(earlier.take(world.settings().budget.no_progress? as usize));
    earlier.reverse();
    let is_same = world.fingerprint(&seat.place, session.cwd.as_deref(), checkpoint) == before.fingerprint;
    (is_same && !world.has_done_more(seat, checkpoint, &earlier)).then_some(brake)
}

impl<W: World> Driver<'_, W> {
    /// What the Stop has said. If the agent was asked after it had answered the user, that answer is its last reply too.
    pub(super) fn stop_record(&self) -> Option<StopRecord> {
        let stop = self.stop.clone().unwrap_or(StopRecord { is_unlisted: true, ..StopRecord::default() });
        if !self.settings.keep_prompts {
            return Some(StopRecord { last_reply: None, answer: None, ..stop });
        }
        let kept = || self.chain().ok()?.sessions.get(&self.seat.session.id)?.kept_answer.clone();
        let was_asked_at_stop = self.seat.watcher.open_ask().is_some_and(|ask| ask.after_stop);
        let Some(answer) = was_asked_at_stop.then(kept).flatten().filter(|answer| !answer.is_empty()) else {
            return Some(stop);
        };
        let last_reply = format!("{answer}\n\n{}", stop.last_reply.as_deref().unwrap_or_default()).trim_end().into();
        Some(StopRecord { last_reply: Some(last_reply), answer: Some(answer), ..stop })
    }

    /// Ends the turn if this is the Stop that a `request` or `new-session` command waits for.
    pub(super) fn end_awaited_turn(&mut self) -> bool {
        let (ResetState::Resetting(id) | ResetState::Retired(id)) = self.seat.watcher.reset_state() else {
            return false;
        };
        let receipt = self.own_request(Some(id)).and_then(|record| self.store.receipt_of(&record).ok());
        let running = receipt.filter(|receipt| receipt.end.is_none()).map(|receipt| receipt.request);
        let is_awaited =
            |it: &Request| it.progress.stage() < Stage::ClearIntent && it.snapshot.counts == self.seat.session.counts;
        let Some(request) = running.filter(is_awaited) else { return false };
        // Before the record is saved, which is what the supervisor waits for. The handoff can do without it.
        self.stop_record().map(|stop| self.store.log_of_request(&request.id, RequestEvent::Stopped(stop)));
        self.end_turn(&request);
        true
    }

    /// No other Stop hook can then keep the turn alive.
    fn end_turn(&mut self, request: &Request) {
        let next = if request.is_stop() { "This session ends" } else { "A fresh session takes over" };
        let saved = if request.forced.is_none_or(|why| why == Forced::FullAfterCheckpoint) { "saved. " } else { "" };
        self.reply.end_turn = Some(format!("{saved}{next} (request {}).", request.id));
    }

    pub(super) fn examine(&mut self) -> Input {
        let session = self.seat.session.id.clone();
        let loaded = self.world.read_checkpoint(CheckpointAt::Inbox(&session));
        if let Err(error) = self.store.empty_inbox(&session) {
            return Input::NotScheduled(NotScheduled::Failed(error.to_string()));
        }
        self.checkpoint = loaded.as_ref().ok().cloned();
        if let Some(declared) = self.checkpoint.as_ref().filter(|checkpoint| checkpoint.status != Status::Continue) {
            let _ = self.log_event(Event::Session(session, SessionEvent::Declared(declared.json.clone())));
        }
        Input::Examined(loaded.map(|checkpoint| checkpoint.status).map_err(|faults| faults.0))
    }

    /// The latest checkpoint stands in: one that this session has written and worked on after, or else the one before.
    pub(super) fn force(&mut self, why: Forced, carried_workers: Vec<String>) -> Result<Option<Input>> {
        let (world, seat) = (self.world, &self.seat);
        let own = seat.watcher.open_ask().map(|_| CheckpointAt::Inbox(&seat.session.id));
        let parent = seat
            .session
            .successor
            .as_ref()
            .filter(|_| why != Forced::NextTask)
            .map(|it| CheckpointAt::Request(&it.request));
        let earlier = own.into_iter().chain(parent).find_map(|at| world.read_checkpoint(at).ok());
        let stand_in = || match why {
            Forced::NextTask => texts::stand_in_checkpoint(texts::TASK_LIST, &world.next_task_message(seat), None),
            _ => texts::stand_in_checkpoint(texts::NO_CHECKPOINT, texts::FIND_NEXT_ACTION, None),
        };
        self.checkpoint = earlier.or_else(|| Checkpoint::parse(&stand_in()).ok());
        self.release()?;
        match world.check_access(&self.seat, Need::ReadHandoff) {
            Ok(()) => self.end_turn_for_reset(None, Some(why), carried_workers),
            Err(barrier) => Ok(Some(Input::NotScheduled(NotScheduled::Failed(barrier.problem)))),
        }
    }

    /// Scheduling tells the Watcher of a request under the seat's lock, so only a failure comes back from here.
    pub(super) fn end_turn_for_reset(
        &mut self,
        declared: Option<Status>,
        forced: Option<Forced>,
        carried_workers: Vec<String>,
    ) -> Result<Option<Input>> {
        let Some(checkpoint) = self.checkpoint.take() else { return Ok(None) };
        // The record as it was when the checkpoint was judged. Anything after this cancels the request.
        let (mut seat, stop, cuts_turn) =
            (self.seat.clone(), self.stop_record(), self.around.occasion == Occasion::Boundary);
        cuts_turn.then(|| seat.session.cut_turn());
        self.release()?;
        if let Some(brake) = declared.is_none().then(|| brake_before_reset(self.world, &seat, &checkpoint)).flatten() {
            return Ok(Some(Input::NotScheduled(NotScheduled::NoProgress(brake))));
        }
        let scheduled = self.reach().and_then(|(route, probe)| {
            if probe.obstacle == Some(Obstacle::Queued) {
                return Ok(None);
            }
            let launch = (!self.settings.in_place).then(|| self.world.plan_launch(&seat)).transpose()?;
            let mut plan = ResetPlan {
                launch,
                stop,
                declared,
                forced,
                ..ResetPlan::new(seat, checkpoint, route, self.settings.reset, probe.token)
            };
            plan.snapshot.clean_at =
                probe.obstacle.is_none_or(|obstacle| obstacle == Obstacle::LooksBusy).then(|| self.world.now());
            plan.snapshot.carried_workers = carried_workers;
            self.schedule(plan).map(Some)
        });
        Ok(match scheduled {
            Ok(Some(request)) => {
                self.end_turn(&request);
                cuts_turn.then(|| self.change(|seat| seat.session.cut_turn())).transpose()?;
                None
            }
            Ok(None) => Some(Input::NotScheduled(NotScheduled::InputQueued)),
            Err(error) => Some(Input::NotScheduled(NotScheduled::Failed(error.to_string()))),
        })
    }

    /// Logs a request, and returns once the seat's supervisor has taken it up. One that nobody takes ends here.
    pub(super) fn schedule(&mut self, plan: ResetPlan) -> Result<Request> {
        let by = if self.role == Role::Hook { Waker::Hook } else { Waker::Command };
        let replaced = || Error::refused("the session has just been replaced", "Nothing needs to be done.");
        let (request, _offer) = self.locked(|this| this.publish(&plan, by))?.ok_or_else(replaced)?;
        self.release()?;
        let Err(why) = self.world.await_supervisor(&request, by) else { return Ok(request) };

        // With this lock, no supervisor can start on it any more.
        let Some(_lock) = self.store.take_request(&request.id)? else { return Ok(request) };
        if self.store.request(&request.id)?.request.progress != request.progress {
            return Ok(request);
        }
        let (id, reason) =
            (&request.id, Reason::new(Cause::HelperFailed, format!("the supervisor could not start: {why}")));
        let refusal = Error::refused(
            format!("request {id} cleared nothing: {reason}"),
            format!("Fix that, then write a fresh checkpoint and add --retry-of {id}."),
        );
        let end = Some(End { outcome: Outcome::NotCleared, reason, at: self.world.now() });
        self.store.log_of_request(id, RequestEvent::Progressed(Progress { end, ..Progress::default() }.into()))?;
        let _ = self.announce_outcome(id);
        Err(refusal)
    }

    /// `None` if the seat has gone on to another session.
    fn publish(&mut self, plan: &ResetPlan, by: Waker) -> Result<Option<(Request, <W::Store as RequestFiles>::Hold)>> {
        if self.seat.session.id != plan.seat.session.id {
            return Ok(None);
        }
        let mut request = plan.request(self.world.now());
        request.transcript_length = self.world.transcript_length(&plan.seat.session);
        let unfit = |error: crate::InvalidText| {
            Error::refused(error.to_string(), "Use a state folder with a shorter, plainer path.")
        };
        let handoff = self.store.handoff_path(&request.id);
        request.bootstrap(&handoff).and(texts::bootstrap(&request.id, &handoff, true, true)).map_err(unfit)?;
        check_claim(self.store, &*self.chain()?, &self.seat, &plan.retry)?;

        let offer = self.world.offer(&request.id, &plan.checkpoint, by)?;
        let stop = plan.stop.clone().map(|stop| {
            if self.settings.keep_prompts { stop } else { StopRecord { last_reply: None, answer: None, ..stop } }
        });
        // A session can be open in two seats, so the claim is checked once more under the chain's lock.
        log_for(self.world, &self.seat, |chain| {
            let retry_of = check_claim(self.store, chain, &self.seat, &plan.retry)?;
            let stopped = stop.clone().map(|stop| Event::Request(request.id.clone(), RequestEvent::Stopped(stop)));
            Ok([Event::Requested(Request { retry_of, ..request.clone() }.into())].into_iter().chain(stopped).collect())
        })?;
        self.seat.note_request(request.id.clone());
        let around = std::mem::take(&mut self.around);
        let fed = if request.replaces_session() { self.feed(Input::Scheduled(request.id.clone())) } else { Ok(()) };
        self.around = around;
        fed.map(|()| Some((request, offer)))
    }
}
