//! What only a Stop hook does: take the checkpoint, make a request of it, and end the turn.

use std::path::PathBuf;

use ctxswitch_config::Strategy;
use ctxswitch_core::checkpoint::Status;
use ctxswitch_core::error::Result;
use ctxswitch_core::plan::{ResetPlan, Retry};
use ctxswitch_core::reset::{CheckpointSnapshot, FirstPrompt, OldSession, Stage, StopRecord};
use ctxswitch_core::watcher::{Input, NotScheduled, ResetState};
use ctxswitch_core::{Obstacle, RequestId, Time};
use ctxswitch_store as store;
use ctxswitch_sys::file;

use super::call::Hook;
use crate::{launch, schedule, wake};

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
            let _ = store::write_unsynced(&store.folder(id).stop(), &self.payload.stop_record());
            self.end_turn(id);
        }
        is_awaited
    }

    /// No other Stop hook can then keep the turn alive.
    fn end_turn(&mut self, id: &RequestId) {
        self.reply.end_turn(&format!("ctxswitch: saved. A fresh session takes over (request {id})."));
    }

    fn kept_reply(&self) -> PathBuf {
        self.context.store.readable(&self.seat.session.id, "reply")
    }

    pub(super) fn keep_reply(&self) {
        let reply = self.payload.stop_record().last_reply.unwrap_or_default();
        let _ = file::write_unsynced(&self.kept_reply(), reply.as_bytes());
    }

    /// If the agent was asked after it had answered the user, that answer is its last reply too.
    fn stop_record(&self) -> StopRecord {
        let mut record = self.payload.stop_record();
        let was_asked_at_stop = self.seat.watcher().open_ask().is_some_and(|ask| ask.after_stop);
        if let Some(answer) =
            std::fs::read_to_string(self.kept_reply()).ok().filter(|answer| was_asked_at_stop && !answer.is_empty())
        {
            record.last_reply =
                Some(format!("{answer}\n\n{}", record.last_reply.unwrap_or_default()).trim_end().into());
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
        Input::Examined(loaded.map(|checkpoint| checkpoint.status).map_err(|faults| faults.0))
    }

    /// Scheduling tells the Watcher of a request under the seat's lock, so only a failure comes back from here.
    pub(super) fn schedule(&mut self, declared: Option<Status>, carried_workers: Vec<String>) -> Result<Option<Input>> {
        let Some(checkpoint) = self.checkpoint.take() else { return Ok(None) };
        // The record as it was when the checkpoint was judged. Anything after this cancels the request.
        let (context, seat, stop) = (self.context, self.seat.clone(), self.stop_record());
        self.release()?;
        let scheduled = self.reach().and_then(|(route, probe)| {
            if probe.obstacle == Some(Obstacle::Queued) {
                return Ok(None);
            }
            let clean_at = probe.obstacle.is_none_or(|obstacle| obstacle == Obstacle::LooksBusy).then(Time::now);
            let launch = (context.config.strategy == Strategy::NewSession).then(|| {
                let project = fs_err::canonicalize(&seat.place.project)?;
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
                stop: Some(stop),
                declared,
            };
            schedule::schedule(context, plan, &wake::origin_of_hook()).map(Some)
        });
        Ok(match scheduled {
            Ok(Some(request)) => {
                self.end_turn(&request.id);
                None
            }
            Ok(None) => Some(Input::NotScheduled(NotScheduled::InputQueued)),
            Err(error) => Some(Input::NotScheduled(NotScheduled::Failed(error.to_string()))),
        })
    }
}
