//! What the Watcher remembers. It has two regions, because a restart can be owed in any state of the ask.

use serde::{Deserialize, Serialize};

use crate::budget::Brake;
use crate::checkpoint::Status;
use crate::clock::Uptime;
use crate::limit::Tokens;
use crate::reset::Reason;
use crate::seat::{AskReason, KeepGoingProgress, OpenAsk, Outlook, TurnId};
use crate::{Counts, RequestId, SessionId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Watcher {
    /// All but `keep_going` is about this session, and ends with it.
    pub(super) session: SessionId,
    pub(super) reset: ResetState,
    pub(super) run: RunState,
    /// Whether the user asked for the reset that is under way.
    pub(super) requested: bool,
    /// Whether the agent has been given an ask for it, or was stopped for it, and so may have left its work.
    pub(super) was_asked: bool,
    /// The session's counts, if the agent had stopped with nothing left to do or to wait for when it was asked.
    pub(super) was_at_rest: Option<Counts>,
    /// Its counts when a tool boundary last sent the agent back to work. If it has stopped since with nothing done, that
    /// hook's reply may have been lost.
    #[serde(default)]
    pub(super) sent_back_at: Option<Counts>,
    /// Why the reset that the agent expects will not come, until it has been told so.
    pub(super) pending_cancellation: Option<String>,
    /// That reason once the agent has been told it, until a turn shows. Another hook can block the prompt or overrule
    /// the Stop.
    pub(super) delivery_unconfirmed: Option<Told>,
    /// Whether a `done` or `waiting` checkpoint has put a reset off already.
    pub(super) reset_deferred: bool,
    /// Whether the wait for running agents is over, so that a reset leaves them running.
    pub(super) carries_workers: bool,
    /// How often it has backed off. The growth that it waits for doubles with this.
    pub(super) backoffs: u8,
    /// How often a machine's input has cancelled a request, and a fresh checkpoint was asked for at once.
    pub(super) repeated_asks: u8,
    /// How often the agent was told that its handoff is unread.
    pub(super) nudges: u8,
    /// Since when the turn has looked over while a checkpoint is awaited.
    pub(super) idle_since: Option<Uptime>,
    /// The request that barred this session, and whose clear is now known not to have come.
    pub(super) never_cleared: Option<RequestId>,
    /// To be shown with the user's next prompt.
    pub(super) pending_notice: Option<String>,
    pub(super) keep_going: KeepGoingProgress,
    pub(super) outage: Option<Outage>,
    /// How many turns in a row have ended with an empty reply, and how many calls had been made at the last.
    #[serde(default)]
    pub(super) empty_replies: (u8, u64),
    /// How many turns have been owed for the replies that still wait.
    #[serde(default)]
    pub(super) turns_for_letters: u8,
    /// The API's latest message.
    pub(super) api_message: String,
    /// How many lines of ours have started it again after an error or a crash.
    pub(super) restarts: u64,
    pub(super) braking: Option<Braking>,
    /// A reset without a checkpoint is not tried again below this size.
    pub(super) next_force: Tokens,
    pub(super) life: Option<Life>,
}

/// The part of a Watcher that the log keeps.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct WatcherGist {
    reset: ResetState,
    run: RunState,
    was_asked: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    requested: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cancellation: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    outage: Option<Outage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    braking: Option<Braking>,
}

impl WatcherGist {
    /// A change of this is worth a line of the log.
    pub(crate) fn outline(&self) -> impl PartialEq + use<> {
        let failures = self.outage.as_ref().map(|outage| outage.failures);
        (
            self.reset.name(),
            self.run.name(),
            self.was_asked,
            self.cancellation.is_some(),
            failures,
            self.braking.is_some(),
        )
    }
}

/// Why a reset will not come, as the agent was told it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Told {
    pub why: String,
    /// The turn in which that was, if Claude Code names its turns.
    pub turn: Option<TurnId>,
}

/// API errors in a row, which are being retried.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Outage {
    pub since: Uptime,
    pub failures: u32,
    pub next_try: Uptime,
    pub outlook: Outlook,
    #[serde(default)]
    pub failed_at: Uptime,
    /// How many of the failures were [`Outlook::Doubtful`].
    #[serde(default)]
    pub doubts: u8,
    /// When a usage limit has passed, and Claude Code has had its chance to go on by itself.
    #[serde(default)]
    pub lifts_at: Option<Uptime>,
    /// Whether Claude Code has said that it will not do that.
    #[serde(default)]
    pub is_left_to_us: bool,
}

/// The agent has been told to stop for a budget.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Braking {
    pub why: Brake,
    /// How many replies it has had since.
    pub replies: u8,
}

/// The last sign of life of a turn.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Life {
    pub sign: u64,
    pub seen_at: Uptime,
    pub is_reported: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ResetState {
    /// Ask when the limit is reached.
    Watching,
    /// Ask at the next tool boundary or Stop, whatever the size.
    Due(AskReason),
    /// The agent has been asked, and must first hear from the agents that it has started.
    Draining {
        ask: OpenAsk,
        deadline: Uptime,
        /// The fewest that have been running. The deadline starts again when this falls.
        fewest: usize,
    },
    Asked(OpenAsk),
    /// The agent answered `done` or `waiting` when the session had these counts.
    Resting(Status, Counts),
    Resetting(RequestId),
    Backoff {
        /// The size at which to ask again. `None` under `rearm = false`.
        until: Option<Tokens>,
        /// What went wrong, unless it was the user's own doing.
        trouble: Option<String>,
    },
    /// This request has handed the work to a session in another tab.
    Retired(RequestId),
    /// This request's clear may still arrive.
    Barred {
        request: RequestId,
        /// Once a later turn has grown to this size, it is asked.
        until: Option<Tokens>,
        /// The turn that a typed clear may be queued behind. Its end proves nothing.
        behind_turn: Option<u64>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Working,
    /// It stopped by itself, or a request is looking after it.
    Idle,
    Owed(Owed),
    NeedsUser(Need),
    Gone,
}

/// A turn that we owe the agent. It stays owed until one is seen, because a line can be lost or blocked.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Owed {
    pub errand: Errand,
    pub(super) since: Uptime,
    pub(super) next_try: Uptime,
    /// How many lines have been handed over.
    pub sends: u8,
    /// What was in the way at the last try.
    pub held: Option<Reason>,
    /// Whether a blocked Stop should have continued the turn already. Another hook can overrule that.
    pub after_block: bool,
    /// Whether no turn has shown for so long that only running agents can be keeping Claude Code busy.
    pub overdue: bool,
    /// Whether the user has asked for it, so that it goes out in spite of Esc or `pause`.
    pub by_user: bool,
    /// Whether the user knows that the agent is stopped.
    pub(super) reported: bool,
}

/// What the supervisor sends to an idle session. None of it is the agent's text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    CarryOn,
    /// Starts a turn for the ask that `ctxswitch now` has made due.
    Checkpoint,
    /// Starts a turn for the ask, when the wait for running agents is over.
    StopWaiting,
    NextTask,
    /// The bootstrap of a request that cleared the session and ended without it.
    Bootstrap,
    ReadHandoff,
    /// Sets the user's `/goal` again.
    Goal,
    /// After an API error.
    Retry,
    /// After the process was cut short.
    Resume,
    AfterEmptyReply,
    /// The window that `budget.quota` has waited for is over.
    AfterQuota,
    /// A worker's task has not landed.
    Rework,
    /// Starts a turn for what the user has sent with `reply`.
    Reply,
    /// The user has run `resume` after `stop`.
    AfterStop,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Interrupted,
    ApiError,
    /// The agent answered `waiting`.
    Answer,
    NoProgress,
    HandoffUnread,
    /// It could not be started again, for this reason.
    Restart(String),
    Braked(Brake),
}

impl Watcher {
    pub fn new(session: SessionId) -> Self {
        Self {
            session,
            reset: ResetState::Watching,
            run: RunState::Idle,
            requested: false,
            was_asked: false,
            was_at_rest: None,
            sent_back_at: None,
            pending_cancellation: None,
            delivery_unconfirmed: None,
            reset_deferred: false,
            carries_workers: false,
            backoffs: 0,
            repeated_asks: 0,
            nudges: 0,
            idle_since: None,
            never_cleared: None,
            pending_notice: None,
            keep_going: KeepGoingProgress::default(),
            outage: None,
            empty_replies: (0, 0),
            turns_for_letters: 0,
            api_message: String::new(),
            restarts: 0,
            braking: None,
            next_force: Tokens(0),
            life: None,
        }
    }

    /// The Watcher of the session that follows this one's in the same process.
    pub fn for_next(&self, session: SessionId) -> Self {
        Self { keep_going: self.keep_going, ..Self::new(session) }
    }

    pub(crate) fn gist(&self) -> WatcherGist {
        let unconfirmed = || Some(self.delivery_unconfirmed.as_ref()?.why.clone());
        WatcherGist {
            reset: self.reset.clone(),
            run: self.run.clone(),
            was_asked: self.was_asked,
            requested: self.requested,
            cancellation: self.pending_cancellation.clone().or_else(unconfirmed),
            outage: self.outage.clone(),
            braking: self.braking.clone(),
        }
    }

    /// An ask is made again, since its answer can no longer be judged.
    pub(crate) fn restored(session: SessionId, gist: WatcherGist) -> Self {
        let WatcherGist { reset, run, was_asked, requested, cancellation: pending_cancellation, outage, braking } =
            gist;
        let reset = match reset {
            ResetState::Asked(ask) | ResetState::Draining { ask, .. } => ResetState::Due(ask.because),
            other => other,
        };
        // How many replies it has had since is unknown, so the next is its last.
        let braking = braking.map(|braking| Braking { replies: u8::MAX - 1, ..braking });
        let requested = requested && reset == ResetState::Due(AskReason::Requested);
        let run = match run {
            RunState::Gone => RunState::Idle,
            RunState::Owed(owed) => RunState::Owed(Owed { reported: false, ..owed }),
            other => other,
        };
        Self { reset, run, requested, was_asked, pending_cancellation, outage, braking, ..Self::new(session) }
    }

    /// For a session that goes on in a new process. Its agent may still expect the reset that was under way in the old one.
    pub(crate) fn outlive(&mut self, old: &WatcherGist) {
        let cut_short = || old.was_asked.then(|| "Claude Code ended before it".into());
        self.pending_cancellation = old.cancellation.clone().or_else(cut_short);
    }

    pub fn reset_state(&self) -> &ResetState {
        &self.reset
    }

    pub fn run_state(&self) -> &RunState {
        &self.run
    }

    pub fn owed(&self) -> Option<&Owed> {
        if let RunState::Owed(owed) = &self.run { Some(owed) } else { None }
    }

    pub fn needs_user(&self) -> bool {
        matches!(self.run, RunState::NeedsUser(_))
    }

    pub fn is_retrying(&self) -> bool {
        self.outage.is_some()
    }

    /// The ask that the agent has been given and has not answered.
    pub fn open_ask(&self) -> Option<&OpenAsk> {
        if let ResetState::Asked(ask) | ResetState::Draining { ask, .. } = &self.reset { Some(ask) } else { None }
    }

    /// Whether an ask is due, or has been given and not answered.
    pub(super) fn is_asking(&self) -> bool {
        matches!(self.reset, ResetState::Due(_)) || self.open_ask().is_some()
    }
}

impl ResetState {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Watching => "watching",
            Self::Due(_) => "due",
            Self::Draining { .. } => "draining",
            Self::Asked(_) => "asked",
            Self::Resting(..) => "resting",
            Self::Resetting(_) => "resetting",
            Self::Backoff { .. } => "backoff",
            Self::Retired(_) => "retired",
            Self::Barred { .. } => "barred",
        }
    }
}

impl RunState {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Working => "working",
            Self::Idle => "idle",
            Self::Owed(_) => "owed",
            Self::NeedsUser(_) => "needs_user",
            Self::Gone => "gone",
        }
    }
}
