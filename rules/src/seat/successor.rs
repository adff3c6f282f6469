//! What a session that a request created has done about its handoff.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::checkpoint::Status;
use crate::hash::Sha256;
use crate::reset::{Forced, Request};
use crate::watcher::Errand;
use crate::{Counts, RequestId};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandoffProgress {
    pub request: RequestId,
    /// How many resets the chain has had.
    pub resets: u32,
    /// Whether the bootstrap has arrived.
    pub submitted: bool,
    /// Whether the handoff has been read to its end, or acknowledged by the command.
    pub has_been_read: bool,
    /// Whether the handoff should be in its first request, and the proof of that is still to be looked for.
    #[serde(default)]
    pub is_preloaded: bool,
    /// Whether the API had refused the session before it.
    #[serde(default)]
    pub follows_refusal: bool,
    /// Whether it has been acknowledged. This counts even if the log could not be written.
    pub is_acknowledged: bool,
    /// The hash of the `/goal` that the clear dropped.
    pub goal: Option<Sha256>,
    /// Whether that goal is still to be set again.
    pub goal_due: bool,
    /// The previous session's `done` or `waiting`, if this one is to wait for the user.
    pub declared: Option<Status>,
    /// Of the handoff.
    pub pages: LinesRead,
    /// Of the file with the typed words that had no room in it.
    pub pages_of_words: LinesRead,
    /// Whether the old session went on after its checkpoint, so that the handoff must be written again before it is read.
    pub is_outdated: bool,
    /// How many prompts the user typed behind the clear. They come again here, and were meant for the old session.
    pub queued_prompts: u64,
    /// Whether the request was made in another project, so that nothing before it is this session's past.
    pub is_foreign: bool,
}

impl HandoffProgress {
    pub fn of(request: &Request) -> Self {
        let resets = if request.is_foreign() { 0 } else { request.number };
        Self {
            is_foreign: request.is_foreign(),
            declared: request.declared,
            is_preloaded: request.progress.is_preloaded,
            follows_refusal: request.forced.is_some_and(Forced::is_for_error),
            ..Self::new(request.id.clone(), resets)
        }
    }

    pub fn new(request: RequestId, resets: u32) -> Self {
        Self {
            request,
            resets,
            is_foreign: false,
            submitted: false,
            has_been_read: false,
            is_preloaded: false,
            follows_refusal: false,
            is_acknowledged: false,
            goal: None,
            goal_due: false,
            declared: None,
            pages: LinesRead::default(),
            pages_of_words: LinesRead::default(),
            is_outdated: false,
            queued_prompts: 0,
        }
    }

    /// The goal is set again only once.
    pub fn note_sent(&mut self, errand: Errand) {
        self.goal_due &= errand != Errand::Goal;
    }

    /// Whatever has been read so far was of the earlier handoff.
    pub fn note_rewritten(&mut self) {
        self.is_preloaded = false;
        (self.is_outdated, self.pages, self.pages_of_words) = (false, LinesRead::default(), LinesRead::default());
    }

    /// For a session that follows one which had the counts `last` when it was cleared.
    pub(super) fn after_clear(request: &Request, last: &Counts) -> Self {
        let then = &request.snapshot.counts;
        Self {
            is_outdated: last.user_inputs > then.user_inputs
                || last.other_inputs > then.other_inputs
                || last.work > then.work
                || last.stops > then.stops,
            queued_prompts: last.user_inputs.saturating_sub(then.user_inputs),
            ..Self::of(request)
        }
    }
}

/// Sorted and merged. The first line is 1.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinesRead(Vec<Range<u64>>);

impl LinesRead {
    /// Read cannot show a longer line, so none is waited for.
    const LONGEST_LINE: usize = 32 * 1024;

    pub fn note(&mut self, lines: Range<u64>) {
        self.0.push(lines);
        self.0.sort_by_key(|page| page.start);
        self.0.dedup_by(|next, page| {
            let touches = next.start <= page.end;
            if touches {
                page.end = page.end.max(next.end);
            }
            touches
        });
    }

    pub fn cover(&self, text: &str) -> bool {
        let is_read = |number| self.0.iter().any(|page| page.contains(&number));
        text.lines().zip(1..).all(|(line, number)| is_read(number) || line.len() > Self::LONGEST_LINE)
    }
}
