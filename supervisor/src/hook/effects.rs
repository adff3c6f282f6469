//! Doing what the Watcher says, within a hook.

use ctxswitch_claude::event::Event;
use ctxswitch_claude::reply::Reply;
use ctxswitch_claude::settings::Access;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::plan::Retry;
use ctxswitch_rules::reset::Route;
use ctxswitch_rules::watcher::{Effect, Input, Message, Reach};
use ctxswitch_rules::{Obstacle, Probe, texts};
use ctxswitch_store::EntryKind;

use super::call::Hook;
use crate::{access, schedule, tasks};

impl Hook<'_> {
    /// Gives the Watcher an input, and then the result of each effect that has one.
    pub(super) fn feed(&mut self, input: Input) -> Result<()> {
        let (context, around) = (self.context, self.around.clone());
        let before = self.seat.watcher();
        let effects = self.change(|seat| context.watch(seat, input, around))?;
        let has_changed = before.run_state().name() != self.seat.watcher().run_state().name();
        self.must_wake |= has_changed || (effects.wake_at.is_some() && self.seat.watcher() != before);
        for effect in effects.list {
            let Some(effect) = context.perform(&self.seat, effect) else { continue };
            self.perform(effect)?.map_or(Ok(()), |result| self.feed(result))?;
        }
        Ok(())
    }

    fn perform(&mut self, effect: Effect) -> Result<Option<Input>> {
        match effect {
            Effect::PrepareAsk(because) => {
                self.release()?;
                return Ok(Some(Input::Prepared(because, self.prepare_ask().map_err(|error| error.in_full()))));
            }
            Effect::Examine => return Ok(Some(self.examine())),
            Effect::Schedule { declared, carried_workers } => return self.schedule(declared, None, carried_workers),
            Effect::Force { why, carried_workers } => return self.force(why, carried_workers),
            Effect::KeepReply => self.keep_reply(),
            Effect::MarkDone => {
                self.archive(EntryKind::Done, "").unwrap_or_else(|error| self.tell_user(&error.in_full()))
            }
            Effect::TellModel(message) => {
                let text = self.words_for(message);
                self.reply.tell_model(&text);
            }
            Effect::TellUser(text) => self.tell_user(&text),
            Effect::WarnOnce(text) => self.warn_once(&text)?,
            Effect::EndTurn(why) => self.reply.end_turn(&format!("ctxswitch: {why}")),
            Effect::Refuse(why) => *self.reply = Reply::blocking(&self.payload.hook_event_name, why),
            Effect::Send(_)
            | Effect::Notify(_)
            | Effect::NotifyOfBrake(_)
            | Effect::DropCheckpoint
            | Effect::ReleaseClaim(_) => {}
        }
        Ok(None)
    }

    /// Fails if the checkpoint would be written for nothing.
    fn prepare_ask(&mut self) -> Result<Reach> {
        let (store, session) = (&self.context.store, self.seat.session.id.clone());
        schedule::check_claim(store, &self.seat, &Retry::Latest)?;
        store.empty_inbox(&session)?;
        let (_, probe) = self.reach()?;
        access::check(store, &self.seat, &Access::BOTH)?;
        let has_queued_input = probe.obstacle == Some(Obstacle::Queued);
        if !(has_queued_input && self.payload.hook_event_name == Event::Stop) {
            let words = if self.context.config.keep_prompts { "" } else { ", without your prompts (`keep_prompts`)" };
            self.tell_user(&format!("asking for a checkpoint. A fresh session will then take over{words}."));
        }
        Ok(Reach { has_queued_input, in_process: probe.in_process })
    }

    /// Probes, with the lock let go. It fails where a stopped agent could not be started again, since only a hook can
    /// still keep it going.
    pub(super) fn reach(&mut self) -> Result<(Route, Probe)> {
        // While it is wrong, the handoff would lack the user's words.
        self.context.config.check()?;
        let backends = self.context.backends();
        let nominations = backends.nominate();
        if nominations != self.seat.nominations {
            self.change(|seat| seat.nominations = nominations)?;
        }
        self.release()?;
        let (route, probe, _) = backends.reach(&self.seat)?;
        if probe.obstacle == Some(Obstacle::Interrupted) && self.payload.hook_event_name != Event::UserPromptSubmit {
            return Err(Error::refused(
                "Claude Code takes no line from us after Esc, until you send a prompt between turns",
                "",
            ));
        }
        Ok((route, probe))
    }

    fn words_for(&self, message: Message) -> String {
        let (store, session) = (&self.context.store, &self.seat.session);
        let inbox = store.inbox(&session.id);
        let closing = if self.seat.place.is_headless_run() { texts::ONLY_LAST_REPLY } else { "" };
        match message {
            Message::Ask { because, carried_workers } => {
                let (tokens, limit) =
                    (session.reading.map(|reading| reading.tokens), self.seat.limit(self.context.config.limit.at));
                let has_lessons = !store
                    .learnt(session.successor.as_ref().map(|successor| &successor.request), &session.id)
                    .lessons
                    .is_empty();
                let (carried_workers, keeps_prompts) = (&carried_workers, self.context.config.keep_prompts);
                texts::Ask { because, tokens, limit, inbox: &inbox, carried_workers, keeps_prompts, has_lessons }
                    .to_string()
                    + closing
            }
            Message::StartNothing => texts::START_NOTHING.into(),
            Message::Reminder => texts::reminder(&inbox) + closing,
            Message::Rejection(faults) => texts::rejection(&faults, &inbox) + closing,
            Message::CarryOn(why) => texts::carry_on(&why),
            Message::ReadHandoff => self.still_to_read().unwrap_or_default(),
            Message::NextTask => tasks::message(self.context, &self.seat),
            Message::Brake => texts::brake(&inbox),
            Message::StayStopped => texts::BRAKED.into(),
        }
    }
}
