//! Bringing the size of the context, and what it is compared with, up to date within a hook.

use ctxswitch_claude::transcript;
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::watcher::Occasion;
use ctxswitch_native::Native;

use super::call::Hook;
use crate::metering::{self, Survey};

impl Hook<'_> {
    pub(super) fn measure(&mut self, occasion: Occasion) -> Result<()> {
        if metering::measure(&mut self.seat) {
            self.survey()?;
        }
        let threshold = &self.context.config.limit;
        self.around.occasion = occasion;
        self.around.is_over = self.change(|seat| seat.is_over(threshold, transcript::baseline))?;
        // Without a transcript the status line may yet give a reading, so that case is left to `status`.
        let is_certain = !self.seat.place.flags.manual && !metering::has_no_transcript(&self.seat);
        let doubt = metering::doubt(&self.seat, threshold.at).filter(|_| is_certain);
        doubt.map_or(Ok(()), |doubt| self.warn_once(&Error::from(doubt).in_full()))
    }

    /// The mod is asked with the lock let go.
    pub(super) fn survey(&mut self) -> Result<()> {
        if Native::new(&self.context.store, self.seat.id).seems_loaded() {
            self.release()?;
        }
        let survey = Survey::take(&self.context.store, &self.seat);
        self.change(|seat| survey.record(seat))
    }
}
