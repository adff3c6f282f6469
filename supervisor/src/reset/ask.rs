//! Asking for a checkpoint.

use ctxswitch_claude::event::Event;
use ctxswitch_claude::{commands, prompt, transcript};
use ctxswitch_core::error::Result;
use ctxswitch_core::plan::Retry;
use ctxswitch_core::reset::Route;
use ctxswitch_core::seat::{Ask, AskReason};
use ctxswitch_core::{Obstacle, Probe, texts};

use super::Hook;
use crate::{now, schedule};

impl Hook<'_> {
    pub(super) fn tool_boundary(&mut self) -> Result<()> {
        let config = self.context.config;
        if !config.faults.is_empty() {
            return Ok(());
        }
        let because = self.change(|seat| seat.at_boundary(&config.limit, transcript::baseline))?;
        because.map_or(Ok(()), |because| self.ask(because))
    }

    /// Asks at once if this prompt is `/handoff`, or is the line that `now` submits.
    pub(super) fn on_request(&mut self, text: &str) -> Result<()> {
        let (store, place) = (self.context.store, &self.seat.place);
        if prompt::is_handoff(text) && !commands::has_own_handoff(&place.project, &place.claude_dir) {
            if let Some(error) = self.change(|seat| now::make_due(store, seat).err())? {
                self.reply.tell_model(&texts::carry_on(&error.to_string()));
                return Err(error);
            }
        } else if prompt::unwrapped(text) != texts::NOW_LINE {
            return Ok(());
        }
        if self.seat.session.ask == Ask::Due(AskReason::Requested) { self.ask(AskReason::Requested) } else { Ok(()) }
    }

    /// Asks, unless the checkpoint would be written for nothing.
    pub(super) fn ask(&mut self, because: AskReason) -> Result<()> {
        let store = self.context.store;
        let session = self.seat.session.id.clone();
        if !matches!(self.seat.session.ask, Ask::Open(_)) {
            if let Err(error) = schedule::check_claim(store, &session, &Retry::Latest) {
                self.change(|seat| seat.session.ask = Ask::Spent)?;
                self.reply.tell_user(&format!("ctxswitch: this session cannot be reset: {}", error.in_full()));
                return Ok(());
            }
            store.empty_inbox(&session)?;
            let Some((_, probe)) = self.reach(because)? else { return Ok(()) };
            // Queued input gets its own turn first. Only the backend knows that it is really there: it may have been
            // taken back or delivered since its hook fired, and then no turn would follow.
            if self.payload.hook_event_name == Event::Stop && probe.obstacle == Some(Obstacle::Queued) {
                return Ok(());
            }
            let words = if self.context.config.keep_prompts { "" } else { ", without your prompts (`keep_prompts`)" };
            self.reply
                .tell_user(&format!("ctxswitch: asking for a checkpoint. A fresh session will then take over{words}."));
        }
        self.change(|seat| seat.session.note_asked(because))?;
        let tokens = self.seat.session.reading.map(|reading| reading.tokens);
        let limit = self.seat.limit(self.context.config.limit.at);
        self.reply.tell_model(&texts::ask(because, tokens, limit, &store.inbox(&session)));
        Ok(())
    }

    /// Probes. If no backend answers, the user is told, and the limit waits for the context to grow.
    pub(super) fn reach(&mut self, because: AskReason) -> Result<Option<(Route, Probe)>> {
        let nominations = self.context.host.nominate();
        if nominations != self.seat.nominations {
            self.change(|seat| seat.nominations = nominations)?;
        }
        self.release()?;
        let error = match self.context.host.reach(&self.seat) {
            Ok(reached) => return Ok(Some(reached)),
            Err(error) => error,
        };
        let first = self.change(|seat| {
            seat.session.ask = Ask::Unreachable(seat.session.reading.map(|reading| reading.tokens).unwrap_or_default());
            seat.is_new_notice("unreachable")
        })?;
        if first || because == AskReason::Requested {
            self.reply.tell_user(&format!("ctxswitch: no reset, because {}", error.in_full()));
            self.stalled(&format!("no reset, because {error}"));
        }
        Ok(None)
    }
}
