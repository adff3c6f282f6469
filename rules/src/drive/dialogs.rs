//! Dialogs that wait for the user, and denying the call of one that has waited too long. Nothing here approves.

use super::call::Heard;
use super::driver::Driver;
use super::world::World;
use crate::answer::Answer;
use crate::chain::{Event, Happening};
use crate::error::Result;
use crate::seat::Fact;
use crate::{Activity, Uptime, texts};

/// An agent that does nothing but ask is left at its dialog after this many denials.
const MAX_DENIED_IN_A_ROW: u8 = 10;

impl<W: World> Driver<'_, W> {
    /// A denial is logged only once the agent has been given it, since the user may have answered first.
    pub(super) fn note_dialogs(&mut self, heard: &Heard) {
        let dialogs = &mut self.seat.dialogs;
        self.reply.dialog = dialogs.apply(&heard.report, self.seat.id, self.world.uptime());
        if matches!(heard.report.fact, Fact::BatchEnded(_)) && heard.denied.is_empty() {
            dialogs.denied_in_a_row = 0;
        }
        for call in &heard.denied {
            let _ = self.log_event(Event::Happened(Happening::Denied { call: call.clone() }));
        }
    }

    /// The supervisor's look. Returns when a dialog will have waited too long.
    pub(super) fn attend_to_dialogs(&mut self, activity: Option<Activity>) -> Result<Option<Uptime>> {
        let (now, is_waiting) = (self.world.uptime(), activity.is_none_or(|activity| activity == Activity::Waiting));
        (!is_waiting).then(|| self.seat.dialogs.note_none_shown(now));
        let may_deny = !self.seat.paused
            && !self.seat.may_show_limit_menu()
            && self.seat.dialogs.denied_in_a_row < MAX_DENIED_IN_A_ROW;
        let patience = self.settings.deny_after.filter(|_| may_deny);
        let Some((dialog, patience)) = self.seat.dialogs.shown().cloned().zip(patience) else { return Ok(None) };
        if now < dialog.opened + patience || !is_waiting {
            return Ok(Some((dialog.opened + patience).max(now + std::time::Duration::from_secs(1))));
        }
        self.release()?;
        let open = self.world.open_dialog(&self.seat).filter(|open| open.recorded.as_ref() == Some(&dialog.id));
        let denial = Answer::Deny(texts::NOBODY_ANSWERED.into());
        let is_denied = open.is_some_and(|open| self.world.answer(&self.seat, &open, &denial));
        self.change(|seat| {
            seat.dialogs.note_answered(&dialog.id);
            seat.dialogs.denied_in_a_row += u8::from(is_denied);
        })?;
        // Another may wait behind it.
        Ok(Some(now + std::time::Duration::from_secs(1)))
    }
}
