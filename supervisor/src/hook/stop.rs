//! Ending a turn for a reset: take the checkpoint or stand in for it, and make a request of it.

use std::path::PathBuf;

use ctxswitch_claude::event::Event;
use ctxswitch_claude::settings::Access;
use ctxswitch_config::Strategy;
use ctxswitch_rules::checkpoint::{Checkpoint, Status};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::plan::{ResetPlan, Retry};
use ctxswitch_rules::reset::{CheckpointSnapshot, FirstPrompt, Forced, OldSession, Stage, StopRecord};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Input, NotScheduled, ResetState};
use ctxswitch_rules::{Obstacle, RequestId, Time, texts};
use ctxswitch_store as store;
use ctxswitch_sys::file;
use ctxswitch_tasks::Board;

use super::call::Hook;
use crate::{access, launch, schedule, standstill, tasks, wake};

impl Hook<'_> {
    /// Ends the turn if this is the Stop that a `request` or `new-session` command waits for.
    pub(super) fn end_awaited_turn(&mut self) -> bool {
        let (store, watcher) = (&self.context.store, self.seat.watcher());
        let (ResetState::Resetting(id) | ResetState::Retired(id)) = watcher.reset_state() else { return false };
        let is_awaited = store.receipt(id).is_ok_and(|receipt| {
            let request = &receipt.request;
            receipt.end.is_none()
                && request.progress.stage() < Stage::Waiting
                && request.snapshot.counts == self.seat.session.counts
        });
        if is_awaited {
            // Before the record is saved, which is what the supervisor waits for. The handoff can do without it.
            let _ = store::write_unsynced(
                &store.folder(id).stop(),
                &schedule::storable(self.context, self.payload.stop_record()),
            );
            self.end_turn(id);
        }
        is_awaited
    }

    /// No other Stop hook can then keep the turn alive.
    fn end_turn(&mut self, id: &RequestId) {
        let is_stop = self.context.store.request(id).is_ok_and(|request| request.is_stop());
        let next = if is_stop { "This session ends" } else { "A fresh session takes over" };
        self.reply.end_turn(&format!("ctxswitch: saved. {next} (request {id})."));
    }

    fn kept_reply(&self) -> PathBuf {
        self.context.store.readable(&self.seat.session.id, "reply")
    }

    pub(super) fn keep_reply(&self) {
        let reply = schedule::storable(self.context, self.payload.stop_record()).last_reply.unwrap_or_default();
        let _ = file::write_unsynced(&self.kept_reply(), reply.as_bytes());
    }

    /// If the agent was asked after it had answered the user, that answer is its last reply too.
    pub(super) fn stop_record(&self) -> StopRecord {
        let mut record = self.payload.stop_record();
        let was_asked_at_stop = self.seat.watcher().open_ask().is_some_and(|ask| ask.after_stop);
        if let Some(answer) =
            std::fs::read_to_string(self.kept_reply()).ok().filter(|answer| was_asked_at_stop && !answer.is_empty())
        {
            record.last_reply =
                Some(format!("{answer}\n\n{}", record.last_reply.unwrap_or_default()).trim_end().into());
            record.answer = Some(answer);
        }
        record
    }

    pub(super) fn examine(&mut self) -> Input {
        let (store, session) = (&self.context.store, &self.seat.session.id);
        let loaded = store::load_checkpoint(&store.inbox(session));
        if let Err(error) = store.empty_inbox(session) {
            return Input::NotScheduled(NotScheduled::Failed(error.to_string()));
        }
        self.checkpoint = loaded.as_ref().ok().cloned();
        let may_be_put_off = self
            .checkpoint
            .iter()
            .filter(|checkpoint| checkpoint.status != ctxswitch_rules::checkpoint::Status::Continue);
        may_be_put_off.for_each(|checkpoint| drop(store.keep_lessons(session, checkpoint)));
        Input::Examined(loaded.map(|checkpoint| checkpoint.status).map_err(|faults| faults.0))
    }

    /// Returns how many tasks are finished, if there is one to send the agent on to. With a checkpoint on its way,
    /// the review is left to the next session.
    pub(super) fn review_tasks(&mut self) -> Result<Option<usize>> {
        let ticked = tasks::ticked(self.context, &self.seat)?;
        let Seat { session, paused, workers, .. } = &self.seat;
        // At such a Stop the agent would not be told the result.
        let yields = *paused
            || session.halted
            || session.has_undelivered_input()
            || session.is_planning()
            || !workers.running().is_empty();
        if !ticked.is_empty() && self.seat.watcher().open_ask().is_none() && !yields {
            self.release()?;
            match tasks::review(self.context, &self.seat, &ticked) {
                Ok(review) => self.around.reviewed = Some(review),
                Err(error) => {
                    self.warn_once(&error.in_full())?;
                    Board::find(&self.context.store, &self.seat.place.project).note_review(
                        self.seat.id,
                        &ticked,
                        None,
                    )?;
                }
            }
        }
        tasks::finished_so_far(self.context, &self.seat)
    }

    /// The latest checkpoint stands in: one that this session has written and worked on after, or else the one before.
    pub(super) fn force(&mut self, why: Forced, carried_workers: Vec<String>) -> Result<Option<Input>> {
        let (store, session) = (&self.context.store, &self.seat.session);
        let parent = session
            .successor
            .as_ref()
            .filter(|_| why != Forced::NextTask)
            .map(|successor| store.folder(&successor.request));
        let own = self.seat.watcher().open_ask().map(|_| store.inbox(&session.id));
        let earlier = own
            .into_iter()
            .chain(parent.map(|folder| folder.checkpoint()))
            .find_map(|path| store::load_checkpoint(&path).ok());
        let next = if why == Forced::NextTask {
            tasks::message(self.context, &self.seat)
        } else {
            texts::FIND_NEXT_ACTION.into()
        };
        self.checkpoint = earlier.or_else(|| Checkpoint::parse(&texts::stand_in_checkpoint(Some(&next), None)).ok());
        self.release()?;
        if let Err(barrier) = access::check(store, &self.seat, &[Access::ReadHandoff]) {
            return Ok(Some(Input::NotScheduled(NotScheduled::Failed(barrier.problem))));
        }
        self.schedule(None, Some(why), carried_workers)
    }

    /// Scheduling tells the Watcher of a request under the seat's lock, so only a failure comes back from here.
    pub(super) fn schedule(
        &mut self,
        declared: Option<Status>,
        forced: Option<Forced>,
        carried_workers: Vec<String>,
    ) -> Result<Option<Input>> {
        let Some(checkpoint) = self.checkpoint.take() else { return Ok(None) };
        // The record as it was when the checkpoint was judged. Anything after this cancels the request.
        let (context, mut seat, event) = (self.context, self.seat.clone(), &self.payload.hook_event_name);
        let (stop, cuts_turn) = ((*event == Event::Stop).then(|| self.stop_record()), *event == Event::PostToolBatch);
        cuts_turn.then(|| seat.session.cut_turn());
        self.release()?;
        if let Some(why) = declared.is_none().then(|| standstill::verdict(context, &seat, &checkpoint)).flatten() {
            return Ok(Some(Input::NotScheduled(NotScheduled::NoProgress(why))));
        }
        let scheduled = self.reach().and_then(|(route, probe)| {
            if probe.obstacle == Some(Obstacle::Queued) {
                return Ok(None);
            }
            let clean_at = probe.obstacle.is_none_or(|obstacle| obstacle == Obstacle::LooksBusy).then(Time::now);
            let launch = (context.config.strategy == Strategy::NewSession).then(|| {
                let project = file::canonicalize(&seat.place.project)?;
                launch::plan(context, project, FirstPrompt::Bootstrap, OldSession::End)
            });
            let plan = ResetPlan {
                launch: launch.transpose()?,
                seat: &seat,
                checkpoint: &checkpoint,
                route,
                policy: context.config.reset,
                snapshot: CheckpointSnapshot {
                    counts: seat.session.counts,
                    token: probe.token,
                    clean_at,
                    carried_workers,
                },
                note: None,
                retry: Retry::Latest,
                stop,
                declared,
                forced,
            };
            schedule::schedule(context, plan, &wake::origin_of_hook()).map(Some)
        });
        Ok(match scheduled {
            Ok(Some(request)) => {
                self.end_turn(&request.id);
                cuts_turn.then(|| self.change(|seat| seat.session.cut_turn())).transpose()?;
                self.must_wake = true;
                None
            }
            Ok(None) => Some(Input::NotScheduled(NotScheduled::InputQueued)),
            Err(error) => Some(Input::NotScheduled(NotScheduled::Failed(error.to_string()))),
        })
    }
}
