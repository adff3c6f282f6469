//! What the transcript cannot say of a context: where it is compacted, and its size if replies carry no usage.

use ctxswitch_claude::transcript;
use ctxswitch_native::Native;
use ctxswitch_native::wire::Usage;
use ctxswitch_rules::Time;
use ctxswitch_rules::limit::{LimitSetting, Tokens};
use ctxswitch_rules::seat::{Compaction, Seat};
use ctxswitch_rules::watcher::Attention;
use ctxswitch_store::Store;

use crate::access;

/// The transcript's file appears a few fast steps late. After this many, there is taken to be none.
const STEPS_WITHOUT_FILE: u8 = 4;
/// After this many steps with no reading from anywhere, the user is told.
const STEPS_WITHOUT_READING: u8 = 6;

fn has_no_transcript(seat: &Seat) -> bool {
    seat.session.transcript_read == 0
}

/// Reads the transcript, at a tool boundary or a Stop. Returns whether a [`Survey`] is needed too, which is rare.
pub(crate) fn measure(seat: &mut Seat) -> bool {
    transcript::measure(&mut seat.session);
    let (has_no_file, metering) = (has_no_transcript(seat), &mut seat.session.metering);
    metering.steps_unmeasured = metering.steps_unmeasured.saturating_add((metering.is_blank || has_no_file).into());
    metering.is_blank |= has_no_file && metering.steps_unmeasured >= STEPS_WITHOUT_FILE;
    metering.is_blank || seat.compaction.is_none_or(|known| known.is_stale || known.window != seat.window)
}

/// What the mod says, with the settings in its place where it is silent.
pub(crate) struct Survey {
    usage: Usage,
    keeps_no_transcript: bool,
}

impl Survey {
    pub fn take(store: &Store, seat: &Seat, with_cost: bool) -> Self {
        let (said, settings) =
            (Native::new(store, seat.id).usage(with_cost).unwrap_or_default(), access::settings_of(seat));
        let window = seat.window.or(said.window);
        let usage = Usage { compacts_at: Some(settings.compacts_at(window, said.compacts_at)), window, ..said };
        Self { usage, keeps_no_transcript: settings.keeps_no_transcript() }
    }

    pub fn record(&self, seat: &mut Seat) {
        let Usage { tokens, window, compacts_at, cost_usd } = self.usage;
        seat.window = seat.window.or(window);
        seat.compaction = compacts_at.map(|at| Compaction { at, window, is_stale: false });
        let session = &mut seat.session;
        session.metering.is_blank |= self.keeps_no_transcript;
        session.measure_unless_summed(tokens.filter(|_| session.metering.is_blank), Time::now());
        session.note_cost(cost_usd);
    }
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

/// Why this seat's limit would never be seen to be reached.
pub(crate) fn doubt(seat: &Seat, setting: LimitSetting) -> Option<Attention> {
    unknown_size(seat).or_else(|| compacted_first(seat, setting))
}

/// The same, if it is certain. Without a transcript the status line may yet give a size, so that is left to `status`.
pub(crate) fn warning(seat: &Seat, setting: LimitSetting) -> Option<Attention> {
    unknown_size(seat).filter(|_| !has_no_transcript(seat)).or_else(|| compacted_first(seat, setting))
}

fn unknown_size(seat: &Seat) -> Option<Attention> {
    (seat.session.metering.steps_unmeasured >= STEPS_WITHOUT_READING).then(|| {
        let cause = if has_no_transcript(seat) { "there is no transcript" } else { "the replies carry no usage" };
        let problem = format!("the size of the context is unknown, because {cause}, so the limit is off");
        Attention::new(problem, "/handoff still works.")
    })
}

fn compacted_first(seat: &Seat, setting: LimitSetting) -> Option<Attention> {
    // A context that has grown past it proves the figure wrong.
    let is_ahead = |at: &Tokens| seat.session.reading.is_none_or(|reading| reading.tokens < *at);
    unreachable_limit(setting, seat.limit(setting), seat.compaction.map(|known| known.at).filter(is_ahead)?)
}
