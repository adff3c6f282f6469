//! The Stop hook: take the checkpoint and schedule the reset, or say why not.

use ctxswitch_claude::transcript;
use ctxswitch_config::Strategy;
use ctxswitch_core::checkpoint::{Checkpoint, Status};
use ctxswitch_core::error::Result;
use ctxswitch_core::plan::{ResetPlan, Retry};
use ctxswitch_core::reset::{CheckpointSnapshot, FirstPrompt, OldSession, Stage};
use ctxswitch_core::seat::{Ask, AskReason, AtStop};
use ctxswitch_core::{Obstacle, RequestId, Time, text, texts};
use ctxswitch_store::{self as store, EntryKind};

use super::Hook;
use crate::{keep_going, launch, schedule};

impl Hook<'_> {
    pub(super) fn stop(&mut self) -> Result<()> {
        let store = self.context.store;
        transcript::measure(&mut self.seat.session);
        if let Ask::Scheduled(id) = self.seat.session.ask.clone()
            && self.is_awaited_by(&id)?
        {
            // Before the record is saved, which is what the helper waits for.
            store::write_unsynced(&store.folder(&id).stop(), &self.payload.stop_record())?;
            self.end_turn(&id);
            return Ok(());
        }
        self.settle()?;
        if matches!(self.seat.session.ask, Ask::Armed | Ask::Spent) {
            return Ok(());
        }
        let session = self.seat.session.id.clone();
        let stamp = store.inbox_stamp(&session);
        match self.change(|seat| Some(seat.at_stop(stamp)))?.unwrap_or(AtStop::Nothing) {
            AtStop::Nothing => {}
            AtStop::Ask(because) => self.ask(because)?,
            AtStop::Remind => self.reply.tell_model(&texts::reminder(&store.inbox(&session))),
            AtStop::Unanswered => {
                if self.change(|seat| seat.is_new_notice(&format!("unanswered {session}")))? {
                    self.stalled("the agent was asked for a checkpoint, and stopped without writing one");
                }
            }
            AtStop::CheckpointOutdated => {
                let running = text::sanitize_line(&self.seat.workers.running().join(", "));
                self.reply.tell_user(&format!("ctxswitch: the reset waits for {running} to report."));
                store.empty_inbox(&session)?;
            }
            AtStop::Examine(stale) => self.examine(stale)?,
        }
        Ok(())
    }

    /// Whether this is the Stop that a `request` command waits for.
    fn is_awaited_by(&self, id: &RequestId) -> Result<bool> {
        let receipt = self.context.store.receipt(id)?;
        let request = &receipt.request;
        Ok(receipt.end.is_none()
            && request.progress.stage() < Stage::Waiting
            && request.snapshot.counts == self.seat.session.counts)
    }

    /// No other Stop hook can then keep the turn alive.
    fn end_turn(&mut self, id: &RequestId) {
        self.reply.end_turn(&format!("ctxswitch: saved. A fresh session takes over (request {id})."));
    }

    fn examine(&mut self, stale: Vec<&'static str>) -> Result<()> {
        let (store, session) = (self.context.store, self.seat.session.id.clone());
        let loaded = store::load_checkpoint(&store.inbox(&session));
        store.empty_inbox(&session)?;
        let invalid = match loaded {
            Ok(checkpoint) if self.ends_here(checkpoint.status) => {
                return self.declared(checkpoint.status, stale.is_empty());
            }
            _ if self.seat.paused
                && !matches!(&self.seat.session.ask, Ask::Open(open) if open.because == AskReason::Requested) =>
            {
                self.reply.tell_model(&texts::carry_on("the user has paused resets"));
                return self.change(|seat| seat.session.ask = Ask::Armed);
            }
            Ok(checkpoint) if stale.is_empty() => return self.schedule(&checkpoint),
            Ok(_) => Vec::new(),
            Err(faults) => faults.0,
        };
        let faults: Vec<String> = invalid.into_iter().chain(stale.into_iter().map(String::from)).collect();
        if self.change(|seat| seat.session.note_rejected())? {
            self.reply.tell_model(&texts::rejection(&faults, &store.inbox(&session)));
        } else {
            self.give_up(&format!("the checkpoint was refused again ({})", faults.join("; ")));
        }
        Ok(())
    }

    /// With tasks left on the list, `done` is only about the last one.
    fn ends_here(&self, status: Status) -> bool {
        match status {
            Status::Continue => false,
            Status::Waiting => true,
            Status::Done => !keep_going::has_work_for(self.context, &self.seat),
        }
    }

    fn declared(&mut self, status: Status, is_fresh: bool) -> Result<()> {
        self.change(|seat| (seat.session.ask, seat.session.declared) = (Ask::Armed, Some(status)))?;
        if status == Status::Done {
            self.reply.tell_user("ctxswitch: the agent says that it is done, so nothing was cleared.");
            // A stale one would mark as finished what the agent had not seen, or has begun since.
            return if is_fresh { self.archive(EntryKind::Done, "") } else { Ok(()) };
        }
        self.reply.tell_user("ctxswitch: the agent is waiting for you, so nothing was cleared.");
        self.stalled("the agent is waiting for you");
        Ok(())
    }

    fn schedule(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        // The record as it was when the checkpoint was judged. Anything after this cancels the request.
        let seat = self.seat.clone();
        let Some((route, probe)) = self.reach(AskReason::Requested)? else {
            self.reply.tell_model(&texts::carry_on("the session cannot be reached"));
            return Ok(());
        };
        if probe.obstacle == Some(Obstacle::Queued) {
            return self.change(|seat| seat.session.ask = Ask::Due(AskReason::CheckpointOutdated));
        }
        let clean_at = probe.obstacle.is_none_or(|obstacle| obstacle == Obstacle::LooksBusy).then(Time::now);
        let launch = (self.context.config.strategy == Strategy::NewSession).then(|| {
            let project = fs_err::canonicalize(&seat.place.project)?;
            launch::plan(self.context, project, FirstPrompt::Bootstrap, OldSession::End)
        });
        let plan = |launch| ResetPlan {
            launch,
            seat: &seat,
            checkpoint,
            route,
            policy: self.context.config.reset,
            snapshot: CheckpointSnapshot {
                counts: seat.session.counts,
                token: probe.token,
                clean_at,
                carried_workers: Vec::new(),
            },
            note: None,
            retry: Retry::Latest,
            stop: Some(self.payload.stop_record()),
        };
        let start_helper = |request: &_, lock| self.context.host.start_helper(request, lock);
        match launch.transpose().and_then(|launch| schedule::schedule(self.context.store, plan(launch), start_helper)) {
            Ok(request) => self.end_turn(&request.id),
            Err(error) => {
                self.give_up(&error.to_string());
                self.change(|seat| seat.session.ask = Ask::Spent)?;
            }
        }
        Ok(())
    }

    /// The agent has stopped for a reset that will not come, so it is sent back to work.
    fn give_up(&mut self, why: &str) {
        self.reply.tell_model(&texts::carry_on(why));
        self.reply.tell_user(&format!("ctxswitch: nothing was cleared: {why}. Type /handoff to try again."));
        self.stalled(&format!("nothing was cleared: {why}"));
    }
}
