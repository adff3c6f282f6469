//! How a reset in memory ended, in types that do not change with the engine's.

use ctxswitch_rules::reset::{self, Reason};

/// The end of a reset.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// What became of the session.
    pub outcome: Outcome,
    /// Why, as the `reason_code` of `ctxswitch status --json`.
    pub reason_code: String,
    /// Why, for a person. Its wording can change.
    pub reason: String,
}

/// What became of a session.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It was cleared, and the new session has read its handoff.
    Resumed,
    /// It is intact.
    NotCleared,
    /// A clear may have been sent, and no new session was seen.
    ClearUncertain,
    /// It was cleared, and the new session was not seen to read its handoff.
    ClearedNotResumed,
}

impl Report {
    pub(super) fn new(outcome: reset::Outcome, reason: Reason) -> Self {
        let outcome = match outcome {
            reset::Outcome::Resumed => Outcome::Resumed,
            reset::Outcome::NotCleared => Outcome::NotCleared,
            reset::Outcome::ClearUncertain | reset::Outcome::InterruptedUncertain => Outcome::ClearUncertain,
            reset::Outcome::ClearedNotResumed => Outcome::ClearedNotResumed,
        };
        Self { outcome, reason_code: reason.cause.to_string(), reason: reason.detail }
    }
}
