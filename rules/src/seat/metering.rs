//! What the transcript cannot say of a context: where it is compacted, and its size if replies carry no usage.

use super::record::{Compaction, Seat};
use crate::Time;
use crate::budget::QuotaWindow;
use crate::limit::{LimitSetting, Tokens};
use crate::watcher::Attention;

/// The transcript's file appears a few fast steps late. After this many, there is taken to be none.
const STEPS_WITHOUT_FILE: u8 = 4;
/// After this many steps with no reading from anywhere, the user is told.
const STEPS_WITHOUT_READING: u8 = 6;

/// What the mod says, with the settings in its place where it is silent.
#[derive(Default)]
pub struct Survey {
    pub tokens: Option<Tokens>,
    pub window: Option<Tokens>,
    pub compacts_at: Option<Tokens>,
    pub cost_usd: Option<f64>,
    pub quota: Vec<QuotaWindow>,
    pub keeps_no_transcript: bool,
}

/// For a limit that auto-compact, or the end of the window, would come before.
pub fn unreachable_limit(setting: LimitSetting, limit: Tokens, compacts_at: Tokens) -> Option<Attention> {
    let problem = || {
        format!(
            "the limit of {setting} is never reached: auto-compact starts at {compacts_at}, or the window ends there"
        )
    };
    (limit >= compacts_at).then(|| Attention::new(problem(), "Lower it, or set it to \"auto\"."))
}

impl Seat {
    fn has_no_transcript(&self) -> bool {
        self.session.transcript_read == 0
    }

    /// Counts a tool boundary or a Stop at which the transcript has been read. Returns whether a [`Survey`] is needed
    /// too, which is rare.
    pub fn note_step(&mut self) -> bool {
        let (has_no_file, metering) = (self.has_no_transcript(), &mut self.session.metering);
        metering.steps_unmeasured = metering.steps_unmeasured.saturating_add((metering.is_blank || has_no_file).into());
        metering.is_blank |= has_no_file && metering.steps_unmeasured >= STEPS_WITHOUT_FILE;
        metering.is_blank || self.compaction.is_none_or(|known| known.is_stale || known.window != self.window)
    }

    pub fn note_survey(&mut self, survey: &Survey, now: Time) {
        self.window = self.window.or(survey.window);
        self.compaction = survey.compacts_at.map(|at| Compaction { at, window: survey.window, is_stale: false });
        self.note_quota(&survey.quota);
        let session = &mut self.session;
        session.metering.is_blank |= survey.keeps_no_transcript;
        session.measure_unless_summed(survey.tokens.filter(|_| session.metering.is_blank), now);
        session.note_cost(survey.cost_usd);
    }

    /// A session that has had no reply yet names no window, and the last that were named still hold.
    pub fn note_quota(&mut self, windows: &[QuotaWindow]) {
        (!windows.is_empty()).then(|| self.quota = windows.into());
    }

    /// Why its limit would never be seen to be reached.
    pub fn doubt_about_limit(&self, setting: LimitSetting) -> Option<Attention> {
        self.unknown_size().or_else(|| self.compacted_first(setting))
    }

    /// A doubt that is certain. Without a transcript the status line may yet give a size, so that is left to `status`.
    pub fn warning_about_limit(&self, setting: LimitSetting) -> Option<Attention> {
        self.unknown_size().filter(|_| !self.has_no_transcript()).or_else(|| self.compacted_first(setting))
    }

    fn unknown_size(&self) -> Option<Attention> {
        (self.session.metering.steps_unmeasured >= STEPS_WITHOUT_READING).then(|| {
            let cause = if self.has_no_transcript() { "there is no transcript" } else { "the replies carry no usage" };
            let problem = format!("the size of the context is unknown, because {cause}, so the limit is off");
            Attention::new(problem, "/handoff still works.")
        })
    }

    fn compacted_first(&self, setting: LimitSetting) -> Option<Attention> {
        // A context that has grown past it proves the figure wrong.
        let is_ahead = |at: &Tokens| self.session.reading.is_none_or(|reading| reading.tokens < *at);
        unreachable_limit(setting, self.limit(setting), self.compaction.map(|known| known.at).filter(is_ahead)?)
    }
}
