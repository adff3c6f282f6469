//! When to ask for a checkpoint, and whether the one that came is fresh. No I/O.

use serde::{Deserialize, Serialize};

use super::{Seat, Session, ToolUse};
use crate::RequestId;
use crate::limit::{Limit, Tokens};
use crate::reset::Cause;

const MAX_REPEATS: u8 = 2;
const MAX_REJECTIONS: u8 = 3;
const MAX_REARMS: u8 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Threshold {
    pub at: Limit,
    pub min_growth: Tokens,
    /// Whether to ask again after any request that cleared nothing.
    pub rearm: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AskReason {
    Limit,
    /// `/handoff` or `ctxswitch now`.
    Requested,
    /// Input or an agent's report came after the last checkpoint.
    #[serde(rename = "overtaken")]
    CheckpointOutdated,
}

/// Tells one version of the inbox file from the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileStamp {
    pub inode: u64,
    pub size: u64,
    pub modified: (i64, i64),
}

/// What the agent knew when it wrote the inbox file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Written {
    stamp: FileStamp,
    delivered: u64,
    work: u64,
    /// Whether other work ran in the same batch, so that its results were not yet known.
    beside_work: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenAsk {
    pub because: AskReason,
    tokens: Tokens,
    repeats: u8,
    pub reminded: bool,
    rejections: u8,
    written: Option<Written>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    /// Ask when the limit is reached.
    Armed,
    /// No backend answered at this size. Try again when the context has grown.
    Unreachable(Tokens),
    /// Ask at the next tool boundary or Stop, whatever the size.
    Due(AskReason),
    Open(OpenAsk),
    Scheduled(RequestId),
    /// Ask again only if the user says so.
    Spent,
}

impl Ask {
    pub(super) fn after_compaction(&mut self) {
        if matches!(self, Self::Unreachable(_) | Self::Open(OpenAsk { because: AskReason::Limit, .. })) {
            *self = Self::Armed;
        }
    }
}

/// What a Stop calls for.
#[derive(Debug, PartialEq, Eq)]
pub enum AtStop {
    Nothing,
    Ask(AskReason),
    Remind,
    /// The reminder was not heeded either.
    Unanswered,
    /// There is a file, but a running agent will overtake it. Drop it; the ask comes again.
    CheckpointOutdated,
    /// There is a file to validate. These are its faults of freshness.
    Examine(Vec<&'static str>),
}

impl Seat {
    fn may_ask(&self) -> bool {
        self.place.interactive && !self.session.is_planning()
    }

    /// The limit in tokens, at the present reading.
    pub fn limit(&self, at: Limit) -> Tokens {
        at.resolve(self.window, self.session.reading.map_or(Tokens(0), |reading| reading.tokens))
    }

    fn due(&self) -> Option<AskReason> {
        match self.session.ask {
            Ask::Due(AskReason::Requested) => Some(AskReason::Requested),
            Ask::Due(because) if !self.paused && self.workers.running().is_empty() => Some(because),
            _ => None,
        }
    }

    /// Whether the context is at the limit and has grown enough. `first_reply` is asked only if it matters.
    pub fn is_over(&mut self, threshold: &Threshold, first_reply: impl FnOnce(&Session) -> Option<Tokens>) -> bool {
        let limit = self.limit(threshold.at);
        let session = &mut self.session;
        let Some(tokens) = session.reading.map(|reading| reading.tokens).filter(|tokens| *tokens >= limit) else {
            return false;
        };
        if !session.began_empty {
            return true;
        }
        session.baseline = session.baseline.or_else(|| first_reply(session));
        let baseline = session.baseline.or(session.first_reading).unwrap_or(tokens);
        tokens.0.saturating_sub(baseline.0) >= threshold.min_growth.0
    }

    /// Whether to ask at this tool boundary.
    pub fn at_boundary(
        &mut self,
        threshold: &Threshold,
        first_reply: impl FnOnce(&Session) -> Option<Tokens>,
    ) -> Option<AskReason> {
        if !self.may_ask() {
            return None;
        }
        let now = self.session.reading.map_or(0, |reading| reading.tokens.0);
        let step = (self.limit(threshold.at).0 / 10).max(5000);
        let grown = |then: Tokens| now >= then.0.saturating_add(step);
        match &self.session.ask {
            Ask::Due(_) => return self.due(),
            _ if self.paused || self.place.flags.manual => return None,
            Ask::Open(open) if open.written.is_none() && open.repeats < MAX_REPEATS && grown(open.tokens) => {
                return Some(open.because);
            }
            Ask::Unreachable(then) if grown(*then) => {}
            Ask::Armed => {}
            _ => return None,
        }
        self.is_over(threshold, first_reply).then_some(AskReason::Limit)
    }

    pub fn at_stop(&mut self, inbox: Option<FileStamp>) -> AtStop {
        if !self.may_ask() {
            return AtStop::Nothing;
        }
        if let Some(because) = self.due() {
            return AtStop::Ask(because);
        }
        let awaits_agent = !self.workers.running().is_empty();
        let session = &mut self.session;
        let awaits_input = session.has_undelivered_input();
        session.note_inbox(inbox, session.delivered, &[]);
        let Ask::Open(open) = &mut session.ask else { return AtStop::Nothing };
        match open.written {
            None if self.paused && open.because != AskReason::Requested => {
                session.ask = Ask::Armed;
                AtStop::Nothing
            }
            None if awaits_agent => AtStop::Nothing,
            None if std::mem::replace(&mut open.reminded, true) => AtStop::Unanswered,
            None => AtStop::Remind,
            Some(_) if awaits_agent || awaits_input => {
                session.ask = Ask::Due(AskReason::CheckpointOutdated);
                if awaits_agent { AtStop::CheckpointOutdated } else { AtStop::Ask(AskReason::CheckpointOutdated) }
            }
            Some(written) => {
                let faults = [
                    (written.delivered != session.delivered, "it is stale: new input reached you after you wrote it"),
                    (written.work != session.counts.work, "it is stale: you used other tools after you wrote it"),
                    (written.beside_work, "it is stale: it was written in the same batch as other tool calls"),
                ];
                AtStop::Examine(faults.into_iter().filter_map(|(found, fault)| found.then_some(fault)).collect())
            }
        }
    }
}

impl Session {
    /// Records that the agent was asked, for the first time or again.
    pub fn note_asked(&mut self, because: AskReason) {
        let tokens = self.reading.map_or(Tokens(0), |reading| reading.tokens);
        self.ask = Ask::Open(match &self.ask {
            Ask::Open(open) => OpenAsk { tokens, repeats: open.repeats + 1, ..open.clone() },
            _ => OpenAsk { because, tokens, repeats: 0, reminded: false, rejections: 0, written: None },
        });
    }

    /// Records the inbox file as it is after `batch`. `delivered` is the count from before the batch ended.
    pub fn note_inbox(&mut self, stamp: Option<FileStamp>, delivered: u64, batch: &[ToolUse]) {
        let Ask::Open(open) = &mut self.ask else { return };
        if open.written.map(|written| written.stamp) != stamp {
            let beside_work = batch.len() > 1 && batch.iter().any(|call| call.is_work);
            open.written = stamp.map(|stamp| Written { stamp, delivered, work: self.counts.work, beside_work });
        }
    }

    /// Records a refused checkpoint. Returns whether the agent may try again.
    pub fn note_rejected(&mut self) -> bool {
        match &mut self.ask {
            Ask::Open(open) if open.rejections < MAX_REJECTIONS => {
                (open.rejections, open.written) = (open.rejections + 1, None);
                true
            }
            ask => {
                *ask = Ask::Spent;
                false
            }
        }
    }

    /// Records that this session's request cleared nothing.
    pub fn note_not_cleared(&mut self, cause: Cause, threshold: &Threshold) {
        self.ask = match cause {
            Cause::Paused => Ask::Armed,
            _ if self.rearms >= MAX_REARMS => Ask::Spent,
            Cause::MachineInput => Ask::Due(AskReason::CheckpointOutdated),
            _ if threshold.rearm => Ask::Armed,
            _ => Ask::Spent,
        };
        self.rearms += u8::from(self.ask != Ask::Spent);
    }
}
