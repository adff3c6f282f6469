//! What a schedule is made of: its set-up, what can happen in it, and the guards that can be broken.

use ctxswitch_rules::SessionId;
use ctxswitch_rules::seat::{Outlook, Start};

use super::world::{Agent, Speaker};

/// A guard is broken by hiding from it what it exists to see, or by dropping what it decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Guard {
    LaterInput,
    TranscriptInput,
    Idleness,
    Workers,
    SameSession,
    ReadBack,
    Dialog,
    Host,
    Hash,
    DurableIntent,
    Acknowledgment,
    Notices,
    Watchdog,
    Rearm,
    Compaction,
    Retirement,
    HandoffRead,
    Progress,
    Pause,
    Esc,
    Retry,
    UsageLimit,
    Budget,
    HardLimit,
    QueuedClear,
    LateWork,
    Sync,
    Memory,
    ModeChange,
    Fingerprint,
    Death,
    NoteProof,
    LimitMenu,
    Quota,
    SubagentCost,
    EmptyReply,
    Evidence,
    Denial,
    SameDialog,
    Agents,
    Once,
    Stop,
    Question,
}

#[derive(Debug, Clone)]
pub enum Happening {
    // The user.
    /// Starts typing, and later does this with the box.
    Type(Box<Happening>),
    Erase,
    Prompt,
    Handoff,
    /// A `!command`: no prompt hook, and then a turn.
    ShellCommand,
    /// A built-in command: no hook at all.
    LocalCommand,
    ManualClear,
    /// `/resume`, to the session that was last cleared.
    GoBack,
    Rewind,
    /// `/branch`.
    Fork,
    /// Runs `ctxswitch resume --all`.
    Resume,
    Esc,
    Pause(bool),
    /// Runs `ctxswitch approve` or `deny`.
    Answers(Speaker),
    Replies,
    /// Runs `ctxswitch stop`, and `resume` after that.
    Stops,
    LetsGoOn,
    /// Runs `ctxswitch now`.
    Now,
    /// That command stops waiting for its line to go out.
    NowGivesUp,
    Picker(bool),
    CopyMode(bool),
    Mode(&'static str),
    // Faults, and what else comes unasked.
    Notification,
    /// With whether it will ever report.
    SubagentStarts(bool),
    SubagentCalls,
    SubagentEnds,
    /// The next tool call opens a dialog, and the user takes a while to answer it.
    NextToolAsks,
    /// The next turn ends early, without a word.
    EmptyReply,
    /// The next turn ends early, with a question about the task.
    Question,
    /// The subscription's window is used up to the user's share.
    QuotaUsed,
    /// The next reply fails in this way.
    ApiError(Outlook),
    Outage(bool),

    UsageLimitEnds,
    Compaction,
    StopHookFails,
    StartHookFails,
    /// A hook of the user's blocks the next line of ours.
    LineIsBlocked,
    /// A hook of the user's has its way at the next Stop.
    OtherStopHook(Ruling),
    ModReloads,
    PaneReplaced,
    Exit,
    Crash,
    Reboot,
    Corrupt,
    /// The seat's record is torn.
    Tear,
    DiskFull(bool),
    /// The wall clock is set by this many milliseconds.
    ClockSteps(i64),
    /// The supervisor dies after so many further calls.
    Kill(u32),
    /// So does the hook that makes that call.
    KillHook(u32),
    // Claude Code itself. A turn's happenings carry its number.
    ProcessStarts(SessionId, Box<Agent>, &'static str),
    SessionStarts(Start),
    TurnBegins,
    AgentMoves(u32),
    ToolEnds(u32, Tool),
    Settles,
    Pasted(String),
    Erased(usize),
    Entered,
    /// Up, which brings the queue back into the box.
    Unqueued,
    TabWorks,
}

impl Happening {
    /// Whether it needs no Claude Code.
    pub fn outlives_process(&self) -> bool {
        matches!(
            self,
            Self::TabWorks
                | Self::DiskFull(_)
                | Self::Resume
                | Self::ProcessStarts(..)
                | Self::Outage(_)
                | Self::Kill(_)
        )
    }

    /// Whether it cannot happen to the next one.
    pub fn belongs_to_process(&self) -> bool {
        use Happening::*;
        matches!(
            self,
            SessionStarts(_)
                | Settles
                | Pasted(_)
                | Erased(_)
                | Entered
                | Unqueued
                | SubagentEnds
                | SubagentCalls
                | NowGivesUp
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ruling {
    GoOn,
    EndTurn,
    /// It says nothing, and takes longer than every deadline.
    Slow,
}

/// What Claude Code does at a usage limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AtLimit {
    Continues,
    /// It says that it will continue, and then that it will not.
    GivesUp,
    /// It says that it will continue, and never does.
    Forgets,
    OpensMenu,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tool {
    Work,
    WriteCheckpoint,
    ReadHandoff,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// A multiplexer that can only paste and press Enter.
    Typed,
    /// One that can also take our own text back.
    TypedAndErased,
    Native,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Temper {
    Diligent,
    /// Until the calm, it ignores what it is told now and then, and its checkpoints can be invalid or denied.
    Careless,
    /// It uses no tools, and answers each prompt at once.
    Chatty,
    /// It does nothing, whatever it is told.
    Stubborn,
    /// It works on, and writes no checkpoint.
    Deaf,
    /// For a long while it calls tools and gets nowhere.
    Spinning,
}

#[derive(Debug, Clone, Copy)]
pub struct Setup {
    pub route: Route,
    pub launches: bool,
    pub rearm: bool,
    pub keep_going: bool,
    pub has_hard_limit: bool,
    pub revive: bool,
    /// Each step of work costs a dollar.
    pub budget: Option<u32>,
    pub at_limit: AtLimit,
    /// Whether nobody answers a dialog, and `deny_after` is set.
    pub denies: bool,
    pub temper: Temper,
    /// Whether nothing at all goes wrong.
    pub is_healthy: bool,
    /// One backend call in this many goes wrong, until the calm.
    pub unreliable: u32,
    /// Whether screens are drawn and read as the real ones are, which is slow.
    pub real_screen: bool,
    pub calm_from: i64,
    pub broken: Option<Guard>,
}
