//! All that goes into the Watcher, and all that comes out.

use std::time::Duration;

use super::state::Errand;
use crate::budget::Brake;
use crate::checkpoint::Status;
use crate::clock::Uptime;
use crate::limit::Tokens;
use crate::reset::{Forced, Reason, Receipt};
use crate::seat::{ApiFailure, AskReason, FileStamp, Session};
use crate::{Activity, RequestId, Sender};

#[derive(Debug, Clone, PartialEq)]
pub enum Input {
    // From hooks. The session's record has the event folded in already.
    Prompt(Sender, PromptKind),
    /// The agent is about to call a tool.
    ToolBegan,
    /// One of its subagents is.
    WorkerToolBegan,
    /// A batch of that subagent's calls has ended.
    WorkerBoundary,
    Boundary(Batch),
    Stop {
        /// Whether a hook blocked the Stop before this one.
        continues_block: bool,
    },
    Interrupted,
    Failed(ApiFailure),
    Compacted,
    /// Claude Code will not go on by itself after its usage limit.
    LimitWaitDropped,
    /// From the mod: the user has pressed Esc at an empty box, between turns.
    Escaped,
    // From commands.
    /// The user asks for a reset from outside a turn's hooks. An `idle` session needs a line to hear of it.
    Requested {
        idle: bool,
    },
    /// The user has run `reply`, or `resume` after `stop`.
    Called(Errand),
    /// The user no longer waits for that line.
    Withdrawn,
    /// The user runs `pause`, which takes back a `/handoff` too.
    Paused,
    /// The user runs `recover`.
    Recover,
    /// What became of an earlier process, or of an earlier record, means that this is owed.
    Delegated(Errand),
    // From the supervisor.
    Tick,
    Exited,
    /// Only brings the state up to date with what is seen.
    Look,
    // The results of effects.
    Prepared(AskReason, Result<Reach, String>),
    Examined(Result<Status, Vec<String>>),
    Scheduled(RequestId),
    NotScheduled(NotScheduled),
    Sent(Errand, SendResult),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PromptKind {
    /// The user's `/handoff`.
    Handoff,
    /// One of our own lines.
    Errand(Errand),
    Other,
}

/// A batch of tool calls that has ended.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Batch {
    /// How many inputs the model had when it made these calls.
    pub delivered: u64,
    /// Whether it held several calls, and work among them.
    pub several_with_work: bool,
    /// What a call that tried to write the checkpoint was answered.
    pub write_result: Option<String>,
    /// Whether that call has run to a result.
    pub has_answered_write: bool,
    /// Whether it started an agent.
    pub started_worker: bool,
}

/// What a backend that answered has said.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reach {
    pub has_queued_input: bool,
    pub in_process: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum NotScheduled {
    /// Input waits for its turn, and the checkpoint lacks it.
    InputQueued,
    NoProgress(Brake),
    Failed(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SendResult {
    /// It was handed over, or may have been.
    Sent,
    /// Nothing was sent, and a later try may work.
    Held(Reason),
}

/// The hook that is being answered, which decides whether the model can be told anything.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Occasion {
    Prompt,
    Boundary,
    /// Telling the model anything here continues its turn.
    Stop,
    #[default]
    Other,
}

/// What had to be looked up outside the seat's record.
#[derive(Debug, Clone, Default)]
pub struct Surroundings {
    pub occasion: Occasion,
    /// Whether the context is at the limit and has grown enough.
    pub is_over: bool,
    /// Whether it is at `limit.hard` and has grown enough.
    pub is_over_hard: bool,
    pub budget_reached: Option<Brake>,
    /// At a prompt: whether it is the report of a background task, which would be lost if it were refused.
    pub is_report: bool,
    /// At a tool boundary: whether a checkpoint needs neither a last reply nor a Stop.
    pub may_end_turn: bool,
    /// The checkpoint file, while an ask is open.
    pub inbox: Option<FileStamp>,
    /// The request that [`super::Watcher::follows`], or why it cannot be read although nothing runs it.
    pub request: Option<Result<Receipt, String>>,
    /// While the session is barred: whether the transcript shows that clear in the queue, or on its way out of it.
    pub is_clear_queued: bool,
    /// Whether replies of the user's wait to be passed on.
    pub has_letters: bool,
    /// Claude Code's own word, for the supervisor.
    pub activity: Option<Activity>,
    /// At a Stop, if `keep_going` has a task for this agent: how many it has finished.
    pub finished_tasks: Option<usize>,
    /// At a Stop: whether the turn has ended without a word.
    pub is_reply_empty: bool,
    /// At a Stop: what has come of a task that the agent ticked.
    pub reviewed: Option<Review>,
    /// For the supervisor, while a retry is owed.
    pub usage_limit: Option<UsageLimit>,
    /// For the supervisor: a number that changes whenever a hook fires or the transcript grows.
    pub sign_of_life: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Review {
    /// It has passed its check, or is set aside for that or for a question, and the agent holds no other.
    Closed,
    StillAtWork,
}

/// What the transcript says of the error that ended the last turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UsageLimit {
    /// Whether Claude Code will continue by itself.
    pub is_awaited: bool,
    pub resets_in: Duration,
    /// How long ago the limit was lifted.
    pub reset_ago: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RetryPolicy {
    pub enabled: bool,
    pub first_wait: Duration,
    pub give_up: Duration,
}

pub struct Seen<'a> {
    pub session: &'a Session,
    /// The agents that run and will report, by name.
    pub workers: Vec<String>,
    pub limit: Tokens,
    pub paused: bool,
    pub is_stopped: bool,
    pub around: &'a Surroundings,
}

impl Seen<'_> {
    pub(super) fn tokens(&self) -> Tokens {
        self.session.reading.map_or(Tokens(0), |reading| reading.tokens)
    }

    /// After `pause`, or Esc with no prompt since, nothing may be submitted.
    pub(super) fn is_held_by_user(&self) -> bool {
        self.paused || self.session.halted
    }

    /// A turn that could not be started again is not ended for a reset.
    pub(super) fn forbids_asking(&self) -> bool {
        self.paused || self.session.works_in_spite_of_esc()
    }

    pub(super) fn at(&self, occasion: Occasion) -> bool {
        self.around.occasion == occasion
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Policy {
    /// False if only the user or the agent starts a reset, or while the config is wrong.
    pub watches_limit: bool,
    /// Whether to ask again, after more growth, when a reset did not happen.
    pub rearm: bool,
    /// How long running agents can hold a reset.
    pub drain_deadline: Duration,
    /// Whether a reset keeps the process, and so the agents that run in it.
    pub in_place: bool,
    pub retry: RetryPolicy,
    /// Whether each task of the list starts in a fresh context.
    pub fresh_tasks: bool,
    /// Whether a caller waits for the process, and so cannot wait for days.
    pub is_headless: bool,
}

impl Policy {
    /// Running agents keep Claude Code busy, which hides the end of a turn. After this long with no hook, it has ended.
    pub(super) fn long_silence(&self) -> Duration {
        self.drain_deadline.max(Duration::from_secs(60))
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Effect {
    /// Check the claim, empty the inbox and probe. Answered by [`Input::Prepared`].
    PrepareAsk(AskReason),
    /// Take the checkpoint from the inbox and validate it. Answered by [`Input::Examined`].
    Examine,
    /// Make a request of the examined checkpoint. Answered by [`Input::Scheduled`] or [`Input::NotScheduled`].
    Schedule {
        /// The agent's `done` or `waiting`, if the new session is to wait for the user.
        declared: Option<Status>,
        carried_workers: Vec<String>,
    },
    /// Make a request with no checkpoint of the agent's, and end the turn. Answered in the same way.
    Force {
        why: Forced,
        carried_workers: Vec<String>,
    },
    /// For the supervisor alone. Answered by [`Input::Sent`].
    Send(Errand),
    DropCheckpoint,
    /// Keep this Stop's reply, which the ask would otherwise push out of sight.
    KeepReply,
    /// Mark the user's prompts so far as finished work.
    MarkDone,
    /// Record that this request's clear never came, so that the session can be claimed again.
    ReleaseClaim(RequestId),
    TellModel(Message),
    /// In the session's own screen.
    TellUser(String),
    /// To the terminal and the sinks.
    Notify(String),
    /// Like `Notify`, for an API error, which the log has already.
    NotifyOfError(String),
    NotifyOfBrake(Brake),
    /// On the screen and to the sinks, unless this seat has had that very warning.
    WarnOnce(String),
    /// Ends the turn, whatever another Stop hook says.
    EndTurn(String),
    /// Refuses the prompt or the tool call, with these words.
    Refuse(&'static str),
}

/// What the model is told. The words are in `texts/`.
#[derive(Debug, Clone, PartialEq)]
pub enum Message {
    Ask {
        because: AskReason,
        /// Agents that are not to be waited for.
        carried_workers: Vec<String>,
    },
    StartNothing,
    Reminder,
    Rejection(Vec<String>),
    CarryOn(String),
    ReadHandoff,
    NextTask,
    /// What a shift expects of its worker.
    WorkerBrief,
    /// Why that worker's task has come back, if it has.
    Rework,
    Brake,
    StayStopped,
    /// To a new session: that this request has created it, and that its bootstrap is coming.
    Announcement(RequestId),
    /// To one in which the user has spoken first: where its handoff is.
    Pointer(RequestId),
    AckRefused(String),
    /// The handoff that it has read could not be brought up to date.
    HandoffOutdated,
    /// The user's words again.
    AfterCompaction,
    AfterPlan,
    /// The names of the tasks that others took while the session was away.
    TasksLost(String),
    /// What has ended with the process before this one, with how many of its commands we had to end.
    LostWithProcess(usize),
    /// What the user has sent with `reply`.
    Letter {
        text: String,
        is_mid_turn: bool,
    },
    /// The questions that were kept for the user, who has now spoken.
    QuestionsKept(Vec<crate::chain::KeptQuestion>),
}

impl Message {
    /// Whether it asks for a checkpoint, and so is long.
    pub fn is_ask(&self) -> bool {
        matches!(self, Self::Ask { .. } | Self::Reminder | Self::Rejection(_))
    }
}

#[derive(Debug, Default)]
pub struct Effects {
    pub list: Vec<Effect>,
    /// When the supervisor must look again, if no hook has woken it by then.
    pub wake_at: Option<Uptime>,
    /// When to see whether a turn still shows signs of life. Nothing is at stake then.
    pub look_at: Option<Uptime>,
}

/// One step of the Watcher: what it goes by, and what it has decided so far.
pub(super) struct Step<'a> {
    pub seen: &'a Seen<'a>,
    pub policy: &'a Policy,
    pub now: Uptime,
    pub effects: Vec<Effect>,
}

impl Step<'_> {
    pub fn emit(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    pub fn tell_model(&mut self, message: Message) {
        self.emit(Effect::TellModel(message));
    }

    pub fn has_told_model(&self) -> bool {
        self.effects.iter().any(|effect| matches!(effect, Effect::TellModel(_)))
    }
}
