//! Learning that this session's request has ended without replacing it.

use std::time::Duration;

use ctxswitch_claude::event::Event;
use ctxswitch_core::error::Result;
use ctxswitch_core::reset::{self, Cause, Outcome, Receipt, Stage, Verdict};
use ctxswitch_core::seat::Ask;
use ctxswitch_core::{Time, texts};
use ctxswitch_sys::clock;

use super::Hook;

/// The helper looks at least every 125 ms, unless it is in a backend call.
const HELPER_WAIT: Duration = Duration::from_secs(6);

impl Hook<'_> {
    pub(super) fn settle(&mut self) -> Result<()> {
        let Ask::Scheduled(id) = self.seat.session.ask.clone() else { return Ok(()) };
        let store = self.context.store;
        let mut receipt = store.receipt(&id)?;
        // If this very event dooms the request, the helper is about to say so, and its word is the one that counts.
        let verdict = reset::old_session(&receipt.request, &self.seat.telemetry(), Time::now());
        let launching = receipt.request.launch.is_some() && receipt.request.progress.stage() < Stage::Working;
        if receipt.end.is_none() && !launching && matches!(verdict, Err(Verdict::Refuse(_))) {
            self.release()?;
            let decided = |now: &Receipt| now.end.is_some() || now.request.progress.stage() >= Stage::ClearSent;
            receipt = clock::poll(HELPER_WAIT, || store.receipt(&id).ok().filter(decided)).unwrap_or(receipt);
        }
        let Some(end) = &receipt.end else { return Ok(()) };
        let threshold = self.context.config.limit;
        let has_been_read = self.change(|seat| {
            let session = &mut seat.session;
            if session.ask != Ask::Scheduled(id.clone()) {
                return false;
            }
            session.ask = Ask::Spent;
            // A launch that the agent ran by itself has not used up the ask.
            let own_launch =
                receipt.request.launch.as_ref().is_some_and(|launch| launch.prompt != reset::FirstPrompt::Bootstrap);
            if end.outcome == Outcome::NotCleared && own_launch {
                session.ask = Ask::Armed;
            } else if end.outcome == Outcome::NotCleared && !seat.place.flags.manual {
                session.note_not_cleared(end.reason.cause, &threshold);
            }
            let what = if end.outcome == Outcome::NotCleared {
                "was cancelled".into()
            } else {
                format!("ended as {}", end.outcome)
            };
            let pending_notice = format!("ctxswitch: the reset {what}: {}. {}", receipt.summary(), receipt.advice());
            session.pending_notice = (!matches!(session.ask, Ask::Due(_))).then_some(pending_notice);
            true
        })?;
        // The agent is at work, and still expects a reset.
        let expects_reset = matches!(end.reason.cause, Cause::MachineInput | Cause::LaterWork | Cause::NoStop);
        let can_hear = self.payload.hook_event_name != Event::Notification;
        if has_been_read && expects_reset && can_hear && !matches!(self.seat.session.ask, Ask::Due(_)) {
            self.reply.tell_model(&texts::carry_on(&end.reason.detail));
        }
        Ok(())
    }
}
