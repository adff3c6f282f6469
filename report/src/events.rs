//! What went wrong in a chain, and what was done about it, in plain sentences.

use std::fmt;

use ctxswitch_rules::chain::{Chain, Happening};
use ctxswitch_rules::notice::Topic;
use ctxswitch_rules::{Time, text};
use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Error,
    Retry,
    Restart,
    Stall,
    Crash,
    Budget,
    Compaction,
    FailedReset,
    Denied,
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Event {
    #[serde(serialize_with = "crate::clock::as_text")]
    pub at: Time,
    pub kind: EventKind,
    pub text: String,
}

pub fn events(chain: &Chain, since: Time) -> Vec<Event> {
    let event = |(at, happening): &(Time, Happening)| {
        let (kind, text) = match happening {
            Happening::Error { text } => {
                (EventKind::Error, format!("API error: {}.", text.trim_end_matches([':', ' ', '.'])))
            }
            Happening::Notice { topic: Topic::Crash, text } => (EventKind::Crash, text.clone()),
            Happening::Notice { topic: Topic::Budget, text } => (EventKind::Budget, text.clone()),
            Happening::Notice { text, .. } => (EventKind::Stall, text.clone()),
            Happening::Denied { call } => (
                EventKind::Denied,
                format!("Denied, since nobody answered: {}", ctxswitch_claude::tool::with_program_only(call)),
            ),
            Happening::Retry => (EventKind::Retry, "Retried.".into()),
            Happening::Restart { after_crash: true } => {
                (EventKind::Restart, "Started again, and told to carry on.".into())
            }
            Happening::Restart { .. } => (EventKind::Restart, "Told to carry on without a reset.".into()),
            Happening::Compaction => (EventKind::Compaction, "Claude Code compacted the context.".into()),
            Happening::Phase { .. } | Happening::Context { .. } | Happening::Ticked { .. } => return None,
        };
        Some(Event { at: *at, kind, text: text::one_line(&ctxswitch_supervisor::secrets::masked(&text)) })
    };
    chain.timeline.iter().filter(|(at, _)| *at >= since).filter_map(event).collect()
}
