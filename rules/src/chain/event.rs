//! The lines of a chain's log.

use serde::{Deserialize, Serialize};

use super::phase::Phase;
use super::process::{CutShort, Labels, Launched, Revival};
use super::question::KeptQuestion;
use super::request::RequestEvent;
use super::session::SessionEvent;
use crate::format::Format;
use crate::handoff::MemoryChange;
use crate::limit::Tokens;
use crate::notice::Topic;
use crate::place::SeatId;
use crate::reset::Request;
use crate::restart::Restart;
use crate::seat::Essentials;
use crate::{RequestId, SessionId, Time};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Entry {
    format: Format<2>,
    pub at: Time,
    pub event: Event,
}

impl Entry {
    pub fn new(at: Time, event: Event) -> Self {
        Self { format: Format, at, event }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Session(SessionId, SessionEvent),
    Requested(Box<Request>),
    Request(RequestId, RequestEvent),
    /// What the handoff of this request carries.
    Remembered(RequestId, Box<MemoryChange>),
    Happened(Happening),

    /// The time of the first prompt.
    WorkBegan(Time),
    /// The commit that was checked out then, if there was one.
    FirstCommit(Option<String>),
    /// Whether the end of its process would now cut work short.
    WorkUnderWay(bool),

    /// A prompt has named the task list.
    ListNamed,
    QuestionKept(KeptQuestion),
    /// The user has spoken since the questions that were kept.
    QuestionsAnswered,
    /// The user does not mean to answer those, or the one that the agent has stopped at.
    QuestionsDismissed,

    /// This process runs the chain now.
    ProcessSeen(Box<Launched>),
    StartedAs(Box<Restart>),
    Labelled(Labels),
    /// What a seat's record is made again from.
    SeatChanged(SeatId, Box<Essentials>),

    CutShort(CutShort),
    RevivalTried,
    Revival(Revival),
    /// This process was started to go on with the chain, and no hook has come from it yet.
    ProcessStarting(SeatId),
    /// A session of this id is about to be started, in place of the one that this request created.
    SessionPromised(SessionId, RequestId),
    /// A turn has been seen since it was cut short.
    Resumed,
    /// It is no longer meant to be running.
    LetRest,
}

impl Event {
    /// Whether it must survive a power cut before anything else is done. A sync saves all earlier lines too.
    pub fn must_be_synced(&self) -> bool {
        matches!(
            self,
            Self::Session(_, SessionEvent::UserSaid(_))
                | Self::Requested(_)
                | Self::Request(
                    _,
                    RequestEvent::Progressed(_) | RequestEvent::Rewritten(_) | RequestEvent::TabStarted(_)
                )
                | Self::WorkUnderWay(_)
                | Self::QuestionKept(_)
                | Self::StartedAs(_)
                | Self::CutShort(_)
                | Self::SessionPromised(..)
                | Self::LetRest
        )
    }
}

/// What `history` and the report show of a chain besides its resets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Happening {
    Phase {
        phase: Phase,
    },
    Context {
        tokens: Tokens,
        limit: Tokens,
    },
    Compaction,
    /// From the API.
    Error {
        text: String,
    },
    Retry,
    /// A line of ours has sent the agent back to its work.
    Restart {
        after_crash: bool,
    },
    /// The user was told this.
    Notice {
        topic: Topic,
        text: String,
    },
    /// Nobody answered the dialog of this call in time.
    Denied {
        call: String,
    },
    /// A task of the list.
    Ticked {
        text: String,
    },
}
