//! How a session comes to its chain: by a clear of ours, a resume, a fork, an approved plan, or a start after a crash.

use std::sync::Arc;

use super::driver::{Driver, creator, log_for};
use super::revival;
use super::storage::{Logs, Seats, Sought, Storage};
use super::world::{Opening, Original, Waker, World};
use crate::chain::{Chain, ChainId, Event, Parentage, RequestEvent, RequestRecord, SaidKind, SessionEvent};
use crate::error::Result;
use crate::handoff::Memory;
use crate::hash::Sha256;
use crate::reset::FirstPrompt;
use crate::seat::{Essentials, Fact, Report, Start};
use crate::watcher::{Errand, Input, Message};
use crate::{RequestId, SessionId};

impl<W: World> Driver<'_, W> {
    /// The seat runs this session now. `start` is what its SessionStart says, if that is how we know.
    pub(super) fn arrive(&mut self, session: SessionId, start: Option<Start>, mut original: Option<Original>) {
        let interactive = self.seat.place.interactive;
        if self.seat.session.id != session {
            // A fork's original begins alike too, and the user can go back to that.
            let is_older = |chain: Arc<Chain>| {
                chain
                    .sessions
                    .get(&session)
                    .is_some_and(|it| it.parentage.copy_of.as_ref() != Some(&self.seat.session.id))
            };
            let is_fork = start.is_none() && interactive && self.world.is_copy(&session, &self.seat.session);
            if is_fork && !self.store.find_chain(Sought::Session(&session)).is_some_and(is_older) {
                original = Some(Original::Moved(self.seat.clone().into()));
            }
            // The session that it goes to may be of the same chain, and counts what the log says that this one has cost.
            (interactive && start != Some(Start::Clear) && self.seat.session.cost_usd.is_some())
                .then(|| self.log(|_| Vec::new()));
            self.seat.enter(session, start);
        }
        // Nothing can be on record of a session that a clear has just begun.
        (interactive && start != Some(Start::Clear)).then(|| self.find_chain(start == Some(Start::Startup)));
        if let Err(error) = original.map_or(Ok(()), |original| self.follow_fork(original)) {
            self.tell_user(format!("this fork may lack your earlier words at its next reset: {error}"));
        }
    }

    /// Puts the session in the chain that the logs have it in.
    fn find_chain(&mut self, is_new: bool) {
        let id = &self.seat.session.id;
        let Some(chain) = self.store.find_chain(if is_new { Sought::NewSession(id) } else { Sought::Session(id) })
        else {
            return;
        };
        let (creator, is_known) =
            (creator(self.store, &chain, &self.seat), chain.sessions.contains_key(&self.seat.session.id));
        match creator.as_deref().filter(|creator| !is_known && !creator.request.continues_chain()) {
            // A launch that leaves its caller running begins a chain of its own.
            Some(record @ RequestRecord { request, .. }) => {
                self.seat.note_creator(record);
                let memory = (!request.is_foreign()).then(|| chain.memory_at(Some(&request.id)));
                let _ = self.inherit(Some(&request.id).zip(memory.as_ref()), Vec::new());
            }
            None => self.seat.join(&chain, creator.as_deref()),
        }
        let launch = creator
            .as_deref()
            .filter(|it| it.request.launch.as_ref().is_some_and(|it| it.prompt == FirstPrompt::Bootstrap));
        if let Some(record) = launch.filter(|record| record.request.progress.end.is_none()) {
            self.greet(record);
        }
    }

    /// Begins the session's own chain with what another chain knew.
    fn inherit(&self, memory: Option<(&RequestId, &Memory)>, said: Vec<Event>) -> Result<()> {
        let remembered =
            |chain: &Chain| memory.map(|(id, memory)| chain.remember(id, None, &Memory::default(), memory));
        self.log(|chain| said.iter().cloned().chain(remembered(chain)).collect())
    }

    /// Has the session go on in `chain`. Until now it had a chain of its own.
    fn move_to(&mut self, chain: &Chain, parentage: Parentage) -> Result<()> {
        let (own, id) = (self.chain()?, self.seat.session.id.clone());
        let said = own.said_in(&id).iter().cloned().map(SessionEvent::UserSaid);
        let events = Vec::from_iter(
            [SessionEvent::Began(parentage)].into_iter().chain(said).map(|it| Event::Session(id.clone(), it)),
        );
        // A hook that was killed may have got this far.
        self.store.append(&chain.id, |chain| {
            Ok(if chain.sessions.contains_key(&id) { Vec::new() } else { events.clone() })
        })?;
        let chain = self.store.chain(&chain.id)?;
        self.seat.join(&chain, creator(self.store, &chain, &self.seat).as_deref());
        self.must_wake = true;
        Ok(self.store.remove_chain(&ChainId(id))?)
    }

    /// Gives a fork the past of its original.
    fn follow_fork(&mut self, original: Original) -> Result<()> {
        let original = match original {
            Original::Moved(original) => original,
            Original::Copied(of, inherited) => {
                let Some(chain) = self.store.find_chain(Sought::Session(&of)) else { return Ok(()) };
                let (id, created_by) = (self.seat.session.id.clone(), chain.creator_of(&of));
                let began = SessionEvent::Began(Parentage { created_by: created_by.cloned(), ..Parentage::default() });
                let said =
                    chain.planned_before(&of).into_iter().chain([&of]).flat_map(|session| chain.said_in(session));
                let events = [began, SessionEvent::Inherited(inherited)]
                    .into_iter()
                    .chain(said.cloned().map(SessionEvent::UserSaid));
                let memory = created_by.filter(|id| chain.remembers(id)).zip(Some(chain.memory_at(created_by)));
                self.inherit(
                    memory.as_ref().map(|(id, it)| (*id, it)),
                    events.map(|it| Event::Session(id.clone(), it)).collect(),
                )?;
                let chain = self.chain()?;
                self.seat.join(&chain, creator(self.store, &chain, &self.seat).as_deref());
                return Ok(());
            }
        };
        let of = &original.session;
        let moved = log_for(self.world, &original, |_| Ok(Vec::new())).and_then(|()| {
            let chain = self.store.chain(&of.chain)?;
            let parentage = chain.sessions.get(&of.id).map(|original| original.parentage.clone()).unwrap_or_default();
            self.move_to(&chain, Parentage { copy_of: Some(of.id.clone()), ..parentage })
        });
        // It takes the work over even if the log cannot say so yet.
        let session = &mut self.seat.session;
        (session.chain, session.successor) = (of.chain.clone(), of.successor.clone());
        session.tally = session.tally.most_of(of.tally);
        session.note_cost(of.cost_usd);
        Essentials::of(&original).restore(&mut self.seat);
        self.world.pass_tasks(&original.place.project, original.id, self.seat.id)?;
        moved.and(Ok(self.world.wake(original.id, Waker::Anyone)?))
    }

    /// "Yes, clear context" on a plan looks like the user's own clear, until the new transcript shows the plan. The
    /// chain then goes on. The words wait for a hook at which the model `can_be_told` without going on for that.
    pub(super) fn follow_plan(&mut self, can_be_told: bool) -> Result<()> {
        let opening = self.seat.session.may_follow_plan.then(|| self.world.opening(&self.seat.session)).flatten();
        let Some((opening, planned_in)) = opening.zip(self.seat.previous.clone()) else { return Ok(()) };
        let Opening::Plan { plan, remark } = opening else {
            return self.change(|seat| seat.session.may_follow_plan = false);
        };
        self.locked(|this| {
            if this.seat.session.chain != planned_in.chain {
                let chain = this.store.chain(&planned_in.chain)?;
                let created_by = chain.creator_of(&planned_in.id).cloned();
                this.move_to(&chain, Parentage { created_by, copy_of: None, planned_in: Some(planned_in.id) })?;
                this.seat.session.tally = this.seat.session.tally.most_of(planned_in.tally);
                this.seat.session.successor.iter_mut().for_each(|successor| successor.declared = None);
                this.keep_said(SaidKind::Plan, &plan, this.seat.updated_at)?;
                remark.map_or(Ok(()), |remark| this.keep_said(SaidKind::Note, &remark, this.seat.updated_at))?;
            }
            this.seat.session.may_follow_plan = !can_be_told;
            this.reply.to_model.extend(can_be_told.then_some(Message::AfterPlan));
            Ok(())
        })
    }

    pub(super) fn after_clear(&mut self) -> Result<()> {
        let Some(record) = self.adopt_clear()? else { return Ok(()) };
        self.greet(&record);
        self.log(|_| Vec::new())
    }

    /// Makes a session that has just been cleared the successor of the seat's request, if the clear was that request's.
    fn adopt_clear(&mut self) -> Result<Option<Arc<RequestRecord>>> {
        let Some(previous) = self.seat.previous.as_ref().filter(|_| self.seat.session.successor.is_none()) else {
            return Ok(None);
        };
        let chain = self.store.chain(&previous.chain)?;
        let record = self.seat.request.as_ref().and_then(|id| chain.requests.get(id));
        let Some(record) = record.filter(|record| record.may_have_cleared()) else { return Ok(None) };
        let (receipt, was_queued) = (self.store.receipt_of(record)?, self.world.is_clear_queued(&record.request));
        let Some(successor) = self.seat.adopt_clear(&receipt, was_queued) else { return Ok(None) };
        successor.goal = chain.goal_at(&record.request.id).map(|goal| Sha256::of(goal.trim()));
        successor.goal_due = successor.goal.is_some();
        self.seat.session.tally = self.seat.session.tally.most_of(chain.tally_beside(&self.seat.session.id));
        Ok(Some(record.clone()))
    }

    /// The seat runs `present`, and no SessionStart has said so. If its request may have cleared the session on record,
    /// and the model has not yet spoken in this one, that clear has come. Returns whether it has.
    pub(super) fn adopt_unreported_clear(&mut self, present: &SessionId) -> bool {
        let is_waiting = |record: &RequestRecord| {
            record.request.session == self.seat.session.id
                && record.request.launch.is_none()
                && record.may_have_cleared()
        };
        let latest =
            self.seat.request.as_ref().filter(|_| *present != self.seat.session.id && !self.seat.has_left(present));
        // A hook that was killed may have logged it.
        let is_its = |record: Arc<RequestRecord>| {
            self.world
                .unanswered(&self.seat.place, present)
                .or((record.created.as_ref() == Some(present)).then_some(None))
        };
        let Some(transcript) = self.own_request(latest).filter(|record| is_waiting(record)).and_then(is_its) else {
            return false;
        };
        self.seat.enter(present.clone(), Some(Start::Clear));
        self.seat.apply(&Report { transcript, ..Report::of(Fact::Started(Start::Clear)) }, self.world.now());
        self.seat.session.has_begun = true;
        // The log is made good at the next look if this fails.
        let _ = self.adopt_clear().and_then(|_| self.log(|_| Vec::new()));
        true
    }

    /// A session has been started or resumed.
    pub(super) fn after_resume(&mut self) -> Result<()> {
        let (chain, id) = (self.chain()?, &self.seat.session.id);
        // A clear that was in doubt can no longer come, once its process has ended or has been in another session.
        let has_been_away = |it: &RequestRecord| it.request.seat == self.seat.id && it.request.progress.end.is_some();
        let is_void = |it: &&Arc<RequestRecord>| {
            it.is_clear_in_doubt() && (has_been_away(it) || !self.store.is_alive(it.request.seat))
        };
        if let Some(record) = chain.claimant_of(id).filter(is_void) {
            self.store.log_of_request(&record.request.id, RequestEvent::NeverCleared)?;
        }
        if let Some(successor) = chain.last_successor_of(id) {
            let latest = if chain.current == *id { successor } else { &chain.current };
            self.tell_user(format!(
                "a reset has superseded this session, so it knows nothing of the later work. The latest, after reset {}, is \
                 {latest}: `claude --resume {latest}`.",
                                chain.resets()
            ));
        }
        Ok(())
    }

    /// Goes on from the process that ran this chain before, if that has ended. SessionStart and the first prompt can
    /// come in either order, and the first of them wakes the supervisor, which puts this process in the other's place.
    pub(super) fn take_up_chain(&mut self, fact: &Fact) -> Result<()> {
        // Both can be killed.
        let shows_turn = matches!(fact, Fact::Input(_) | Fact::ToolBegan(_) | Fact::Stopped(_) | Fact::Failed(_));
        let is_first = (shows_turn || matches!(fact, Fact::Started(_)))
            && !std::mem::replace(&mut self.seat.session.has_begun, true);
        if !(is_first && (shows_turn || matches!(fact, Fact::Started(Start::Startup | Start::Resume)))) {
            return Ok(());
        }
        let (chain, id) = (self.chain()?, self.seat.session.id.clone());
        let is_superseded = chain.current != id && chain.last_successor_of(&id).is_some();
        if chain.sessions.is_empty() || is_superseded || revival::is_running(self.store, &chain) {
            return Ok(());
        }
        // After a reboot the same id can be this very seat's.
        let before = (chain.launched.seat != self.seat.id).then(|| self.store.seat(chain.launched.seat).ok()).flatten();
        let cost = before.as_ref().filter(|before| before.session.id == id).and_then(|before| before.session.cost_usd);
        self.seat.session.note_cost(cost);
        let Some(cut) = revival::cut_short_after(self.store, &chain, || before.clone()) else { return Ok(()) };
        if let Some(essentials) = chain.seats.get(&chain.launched.seat) {
            self.seat.paused |= essentials.is_paused();
            (essentials.session == id).then(|| self.seat.watcher.outlive(&essentials.watcher));
        }
        self.owe_unread_handoff(&chain);
        // The agent would run such a command again, beside the first.
        let is_same_boot = !revival::has_rebooted(self.store, &chain);
        let ended = if is_same_boot { self.world.end_commands_of(chain.launched.seat) } else { 0 };
        self.reply.to_model.push(Message::LostWithProcess(ended));
        // The background service takes up a turn that it has cut short, but knows of no reset that was under way.
        let goes_on = cut.is_wanted || self.settings.revive || self.world.is_background(&self.seat);
        goes_on.then(|| self.feed(Input::Delegated(Errand::Resume))).transpose()?;
        self.store.log(&chain.id, Event::CutShort(cut))?;
        let lost = self.world.pass_tasks(&self.seat.place.project, chain.launched.seat, self.seat.id)?;
        self.reply.to_model.extend(lost.map(Message::TasksLost));
        Ok(())
    }

    /// A session that was cut short before it had read its handoff has still to do so. So has one whose transcript ends
    /// before that read's result: Claude Code saves it only after our hook has acknowledged it.
    fn owe_unread_handoff(&mut self, chain: &Chain) {
        let has_kept_it = |it: &RequestRecord| {
            it.ack.as_ref().is_some_and(|ack| self.world.has_tool_result_since(&self.seat.session, ack.at))
        };
        let is_unread =
            creator(self.store, chain, &self.seat).is_some_and(|it| it.request.launch.is_none() && !has_kept_it(&it));
        // Its first prompt sends it to the file, so no proof of the mod's note is looked for.
        if let Some(successor) = self.seat.session.successor.as_mut().filter(|_| is_unread) {
            (successor.has_been_read, successor.is_preloaded) = (false, false);
        }
    }
}
