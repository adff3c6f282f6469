//! Bringing the size of the context, and what it is compared with, up to date within a hook.

use ctxswitch_claude::transcript;
use ctxswitch_native::Native;
use ctxswitch_rules::Time;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::limit::LimitSetting;
use ctxswitch_rules::seat::Threshold;
use ctxswitch_rules::watcher::{Occasion, Review};

use super::call::Hook;
use crate::metering::{self, Survey};

/// The status line does not run during a few fast steps.
const STEPS_WITHOUT_COST: u64 = 6;

impl Hook<'_> {
    pub(super) fn measure(&mut self, occasion: Occasion) -> Result<()> {
        let (config, threshold) = (&self.context.config, &self.context.config.limit);
        if metering::measure(&mut self.seat) || config.budget.usd.is_some() {
            self.survey()?;
        }
        if let Some(hard) = config.hard_limit {
            let hard = Threshold { at: LimitSetting::Set(hard), ..*threshold };
            self.around.is_over_hard = self.change(|seat| seat.is_over(&hard, transcript::baseline))?;
        }
        let (session, has_budget) = (&self.seat.session, config.budget.usd.is_some());
        if has_budget
            && session.counts.work + session.counts.stops >= STEPS_WITHOUT_COST
            && session.cost_usd.is_none_or(|usd| usd <= 0.0)
        {
            self.warn_once(
                "`budget.usd` does not hold here, because the cost is not known. Use `budget.time` or `budget.resets`.",
            )?;
        }
        self.around.occasion = occasion;
        self.around.is_over = self.change(|seat| seat.is_over(threshold, transcript::baseline))?;
        let warning = metering::warning(&self.seat, threshold.at).filter(|_| !self.seat.place.flags.manual);
        warning.map_or(Ok(()), |warning| self.warn_once(&Error::from(warning).in_full()))
    }

    pub(super) fn look_at_budget(&mut self) {
        let (config, session, around) = (&self.context.config, &self.seat.session, &mut self.around);
        let starts_afresh =
            config.keep_going.fresh && around.reviewed == Some(Review::Closed) && around.finished_tasks.is_some();
        let next_reset = session.resets() + 1;
        let is_due = (around.is_over || around.is_over_hard || starts_afresh) && !self.seat.paused;
        around.budget_reached = config.budget.reached(session.chain_tally(), is_due.then_some(next_reset), Time::now());
    }

    /// The mod is asked with the lock let go.
    pub(super) fn survey(&mut self) -> Result<()> {
        if Native::new(&self.context.store, self.seat.id).seems_loaded() {
            self.release()?;
        }
        let survey = Survey::take(&self.context.store, &self.seat, self.context.config.budget.usd.is_some());
        self.change(|seat| survey.record(seat))
    }
}
