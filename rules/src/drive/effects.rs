//! Feeding the Watcher, and doing what it says.

use super::driver::{Driver, Role, watch};
use super::storage::{Logs, RequestFiles};
use super::world::{Need, World};
use super::{schedule, sender};
use crate::budget::Brake;
use crate::chain::{RequestEvent, SaidKind, SessionEvent};
use crate::error::{Error, Result};
use crate::notice::{Notice, Topic};
use crate::plan::Retry;
use crate::reset::{Cause, Reason, Route};
use crate::watcher::{Effect, Input, Occasion, Reach, SendResult};
use crate::{Obstacle, Probe};

impl<W: World> Driver<'_, W> {
    /// Gives the Watcher an input, and then the result of each effect that has one. A notice goes out before the record
    /// is saved, so that a kill can repeat it and cannot lose it.
    pub(super) fn feed(&mut self, input: Input) -> Result<()> {
        self.locked(|this| {
            let before = this.seat.watcher.clone();
            let effects = watch(this.world, &mut this.seat, input, this.around.clone());
            let has_changed = before.run_state().name() != this.seat.watcher.run_state().name();
            this.must_wake |= has_changed || (effects.wake_at.is_some() && this.seat.watcher != before);
            (this.reply.wake_at, this.reply.look_at) = (effects.wake_at, effects.look_at);
            effects
                .list
                .into_iter()
                .try_for_each(|effect| this.perform(effect)?.map_or(Ok(()), |result| this.feed(result)))
        })
    }

    fn perform(&mut self, effect: Effect) -> Result<Option<Input>> {
        match effect {
            Effect::PrepareAsk(because) => {
                self.release()?;
                return Ok(Some(Input::Prepared(because, self.prepare_ask().map_err(|error| error.in_full()))));
            }
            Effect::Examine => return Ok(Some(self.examine())),
            Effect::Schedule { declared, carried_workers } => {
                return self.end_turn_for_reset(declared, None, carried_workers);
            }
            Effect::Force { why, carried_workers } => return self.force(why, carried_workers),
            Effect::Send(errand) if self.is_request_sending => {
                return Ok(Some(Input::Sent(
                    errand,
                    SendResult::Held(Reason::new(Cause::Busy, "a request is at work")),
                )));
            }
            Effect::Send(errand) => {
                self.release()?;
                let result = sender::send(self.world, &self.seat, errand);
                self.change(|seat| {
                    seat.session.successor.iter_mut().for_each(|successor| successor.note_sent(errand))
                })?;
                return Ok(Some(Input::Sent(errand, result)));
            }
            // The next ask does each of these two again, and reports it if it fails then.
            Effect::DropCheckpoint => drop(self.store.empty_inbox(&self.seat.session.id)),
            Effect::ReleaseClaim(id) => {
                let is_open = self.own_request(Some(&id)).is_some_and(|record| !record.never_cleared);
                is_open.then(|| self.store.log_of_request(&id, RequestEvent::NeverCleared));
            }
            Effect::KeepReply => {
                let answer = self.stop.as_ref().and_then(|stop| stop.last_reply.clone());
                self.keep(SessionEvent::AnswerKept(answer.unwrap_or_default()));
            }
            Effect::MarkDone => self
                .keep_said(SaidKind::Done, "", self.seat.updated_at)
                .unwrap_or_else(|error| self.tell_user(error.in_full())),
            Effect::TellModel(message) => self.reply.to_model.push(message),
            Effect::TellUser(text) => self.tell_user(text),
            Effect::WarnOnce(why) if self.role == Role::Hook => self.warn_once(&why)?,
            Effect::Notify(why) | Effect::WarnOnce(why) => self.notify(&why),
            Effect::NotifyOfError(why) => {
                self.world.announce(&Notice { is_of_error: true, ..Notice::stall(&self.seat, why) })
            }
            Effect::NotifyOfBrake(why) => {
                let needs_user = !matches!(why, Brake::Quota(_));
                self.must_wake = true;
                self.world.announce(&Notice { needs_user, ..Notice::about(Topic::Budget, &self.seat, why.to_string()) })
            }
            Effect::EndTurn(why) => self.reply.end_turn = Some(why),
            Effect::Refuse(why) => (self.reply.refusal, self.reply.to_model) = (Some(why), Vec::new()),
        }
        Ok(None)
    }

    /// Fails if the checkpoint would be written for nothing.
    fn prepare_ask(&mut self) -> Result<Reach> {
        schedule::check_claim(self.store, &*self.chain()?, &self.seat, &Retry::Latest)?;
        self.store.empty_inbox(&self.seat.session.id)?;
        let (_, probe) = self.reach()?;
        self.world.check_access(&self.seat, Need::WholeReset)?;
        let has_queued_input = probe.obstacle == Some(Obstacle::Queued);
        if !(has_queued_input && self.stop.is_some()) {
            let size = self.seat.session.reading.map(|it| format!(" at {}", it.tokens.brief())).unwrap_or_default();
            let words = if self.settings.keep_prompts { "" } else { ", without your prompts (`keep_prompts`)" };
            self.reply.headline = Some(format!("Saving a checkpoint{size}{words}"));
        }
        Ok(Reach { has_queued_input, in_process: probe.in_process })
    }

    /// Probes, with the lock let go. It fails where a stopped agent could not be started again, since only a hook can
    /// still keep it going.
    pub(super) fn reach(&mut self) -> Result<(Route, Probe)> {
        // While it is wrong, the handoff would lack the user's words.
        self.world.check_config()?;
        let nominations = self.world.nominate();
        if nominations != self.seat.nominations {
            self.change(|seat| seat.nominations = nominations)?;
        }
        self.release()?;
        let (route, probe, _) = self.world.reach(&self.seat)?;
        if probe.obstacle == Some(Obstacle::Interrupted) && self.around.occasion != Occasion::Prompt {
            let why = "Claude Code takes no line from us after Esc, until you send a prompt between turns";
            return Err(Error::refused(why, ""));
        }
        Ok((route, probe))
    }
}
