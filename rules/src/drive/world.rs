//! All that the rules can see of the machine, and all that they can do to it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::call::Reading;
use super::storage::{RequestFiles, Storage};
use crate::answer::{Answer, OpenDialog};
use crate::budget::Budget;
use crate::chain::{Chain, Labels};
use crate::checkpoint::{Checkpoint, Faults};
use crate::clock::Clock;
use crate::error::Result;
use crate::handoff::Memory;
use crate::hash::Sha256;
use crate::limit::{Limit, Tokens};
use crate::notice::Notice;
use crate::place::{Nomination, Place, SeatId};
use crate::reset::{self, Launch, Reason, Records, Request, Route, StopRecord};
use crate::seat::{Ending, Fact, Seat, Session, Spending, Survey, Threshold};
use crate::watcher::{Attention, RetryPolicy, Review, UsageLimit};
use crate::{Activity, Backend, Delivery, Line, Pid, Probe, RequestId, SessionId, Telemetry, Time, Uptime};

/// What the rules need of the config.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    pub limit: Threshold,
    pub hard_limit: Option<Limit>,
    pub budget: Budget,
    pub reset: reset::Policy,
    pub retry: RetryPolicy,
    /// Whether a reset keeps the process.
    pub in_place: bool,
    pub keep_going: bool,
    /// Whether each task of the list starts in a fresh context.
    pub fresh_tasks: bool,
    pub keep_prompts: bool,
    pub revive: bool,
    /// How long a dialog waits before its call is denied.
    pub deny_after: Option<Duration>,
    /// False while the config has a mistake.
    pub is_sound: bool,
}

impl Settings {
    /// Whether the seat works for a shift.
    pub fn is_worker(&self) -> bool {
        self.budget.share.is_some()
    }
}

pub trait World: Clock {
    type Store: Storage;

    fn store(&self) -> &Self::Store;
    fn settings(&self) -> Settings;
    /// Fails while the config has a mistake.
    fn check_config(&self) -> Result<()>;
    /// What is wrong with the config, each with whether it is for the sinks too.
    fn config_notices(&self) -> Vec<(String, bool)>;
    fn uptime(&self) -> Uptime;

    // Claude Code's process.
    /// Its entry in Claude Code's registry, if that can be read.
    fn registered(&self, seat: &Seat) -> Option<Registered>;
    /// Whether its session has gone on in another process, and left this one behind.
    fn is_abandoned(&self, seat: &Seat) -> bool;
    /// Whether it only waits to be given a session.
    fn is_spare(&self, seat: &Seat) -> bool;
    /// Whether Claude Code's background service starts it again.
    fn is_background(&self, seat: &Seat) -> bool;
    /// What `fork` is a copy of, which no payload says. No seat's lock is held.
    fn original_of(&self, fork: &SessionId, seat: SeatId, place: &Place) -> Option<Original>;
    fn labels(&self, seat: &Seat) -> Labels;
    /// How a process has ended, if more shows that than its SessionEnd hook.
    fn ending_of(&self, seat: &Seat) -> Option<Ending>;
    fn last_input_at(&self, terminal: &Path) -> Option<Time>;
    /// A process that has a session of the chain open, whether our hooks know of it or not.
    fn open_in(&self, chain: &Chain) -> Option<Pid>;
    /// The name of a multiplexer that opens the chain's session again by itself.
    fn restorer_of(&self, chain: &Chain) -> Option<String>;
    /// Fails if the session's permissions would keep it from doing this.
    fn check_access(&self, seat: &Seat, need: Need) -> Result<(), Attention>;
    /// Asks the mod, which is slow.
    fn survey(&self, seat: &Seat) -> Survey;
    /// The oldest that can be answered from outside.
    fn open_dialog(&self, seat: &Seat) -> Option<OpenDialog>;
    /// Returns whether that very dialog was still there to take it.
    fn answer(&self, seat: &Seat, dialog: &OpenDialog, answer: &Answer) -> bool;
    /// Whether this process is an agent's.
    fn is_under_agent(&self) -> bool;
    /// Ends the commands that the agent ran in a process which has died. Returns how many there were.
    fn end_commands_of(&self, dead: SeatId) -> usize;

    // Its transcripts.
    /// Brings the size of the context up to date.
    fn measure(&self, session: &mut Session);
    /// Its spending, with the replies that have come since that was last worked out.
    fn spending(&self, session: &Session) -> Spending;
    /// Whether a `/goal` was met after the user's last prompt.
    fn has_met_goal(&self, session: &Session) -> bool;
    /// Makes later readings ignore all that is in the transcript now.
    fn skip_transcript(&self, session: &mut Session);
    /// The size of the context at the first reply.
    fn baseline(&self, session: &Session) -> Option<Tokens>;
    fn transcript_length(&self, session: &Session) -> Option<u64>;
    /// Whether the model has yet to speak in `session`, with the transcript if there is one.
    fn unanswered(&self, place: &Place, session: &SessionId) -> Option<Option<PathBuf>>;
    fn is_copy(&self, id: &SessionId, of: &Session) -> bool;
    /// Whether Claude Code has queued the request's clear behind a turn, and nobody has taken it back.
    fn is_clear_queued(&self, request: &Request) -> bool;
    /// How a session began that may follow an approved plan. `None` while that does not show yet.
    fn opening(&self, session: &Session) -> Option<Opening>;
    fn has_tool_result_since(&self, session: &Session, at: Time) -> bool;
    fn has_prompt(&self, session: &Session, line: &Line) -> bool;
    /// What is left to read, if the whole handoff is shown to have gone to the model as a note. It may wait a moment.
    fn preloaded(&self, session: &Session) -> Option<Reading>;
    /// The Esc or the API error that it ends with.
    fn end_of_turn(&self, session: &Session) -> Option<Fact>;
    fn usage_limit(&self, session: &Session) -> Option<UsageLimit>;
    fn last_words(&self, session: &Session) -> Option<String>;
    /// The whole cost of a session of this seat that has ended.
    fn final_cost(&self, seat: &Seat, ended: &SessionId) -> Option<f64>;

    // The project.
    fn head_commit(&self, seat: &Seat) -> Option<String>;
    /// Changes whenever the commit, the working tree or the ticked tasks do.
    fn fingerprint(&self, place: &Place, cwd: Option<&Path>, checkpoint: &Checkpoint) -> Sha256;
    /// Whether there is work that the fingerprint misses: a file beyond it has changed since the first of these requests,
    /// or the seat's session has made a call that none of their sessions made. It is slow.
    fn has_done_more(&self, seat: &Seat, checkpoint: &Checkpoint, earlier: &[&Request]) -> bool;
    /// Whether tasks are left that are this agent's: those that it has claimed, or all if it has claimed none.
    fn has_open_tasks(&self, seat: &Seat) -> bool;
    /// Whether its chain has ever claimed one.
    fn has_claimed_tasks(&self, seat: &Seat) -> bool;
    /// The open tasks that it has claimed.
    fn held_tasks(&self, seat: &Seat) -> Result<Vec<String>>;
    /// Nobody is given them until they are taken up again.
    fn set_tasks_aside(&self, seat: &Seat, tasks: &[String]) -> Result<()>;
    /// Claims those that are still open and free.
    fn take_tasks_up(&self, seat: &Seat, tasks: &[String]);
    /// Whether the agent has ticked tasks that must be reviewed before it takes another.
    fn has_ticked_tasks(&self, seat: &Seat) -> Result<bool>;
    /// Runs their check, which can take minutes.
    fn review_tasks(&self, seat: &Seat) -> Result<Review>;
    /// How many tasks the agent has finished, if there is one to send it on to.
    fn finished_tasks(&self, seat: &Seat) -> Result<Option<usize>>;
    /// What in the list may hide a task.
    fn task_warnings(&self, seat: &Seat) -> Vec<String>;
    /// What sends the agent on to a task.
    fn next_task_message(&self, seat: &Seat) -> String;
    /// Moves the claims of one process to another. Returns the names of the tasks that others have taken meanwhile.
    fn pass_tasks(&self, project: &Path, from: SeatId, to: SeatId) -> Result<Option<String>>;

    // Backends.
    /// The panes that this process's environment names.
    fn nominate(&self) -> Vec<Nomination>;
    /// The first backend that answers for the seat.
    fn reach(&self, seat: &Seat) -> Result<(Route, Probe, Box<dyn Backend + '_>)>;
    /// Likewise, of those that type.
    fn reach_by_keys(&self, seat: &Seat) -> Result<(Route, Probe, Box<dyn Backend + '_>)>;
    /// A launch that hands the seat's work to a new tab.
    fn plan_launch(&self, seat: &Seat) -> Result<Launch>;

    // Requests.
    fn read_checkpoint(&self, at: CheckpointAt<'_>) -> Result<Checkpoint, Faults>;
    /// Stores the checkpoint of a request that is about to be made, and offers that request to the supervisor.
    fn offer(
        &self,
        id: &RequestId,
        checkpoint: &Checkpoint,
        by: Waker,
    ) -> io::Result<<Self::Store as RequestFiles>::Hold>;
    /// Waits for the supervisor to take the request up. An error says why it has not.
    fn await_supervisor(&self, request: &Request, by: Waker) -> Result<(), String>;
    fn job(&self, request: &Request) -> Box<dyn Job + '_>;

    // Our own processes, and the user.
    /// Has the seat's supervisor look at its record, and starts one if there is none.
    fn wake(&self, seat: SeatId, by: Waker) -> io::Result<()>;
    /// Whether our hooks are still installed there.
    fn is_installed(&self, place: &Place) -> bool;
    /// Says on the session's own screen what it waits for, or with `None` that this is over.
    fn show_wait(&self, seat: &Seat, wait: Option<Wait>);
    /// Delivers it without waiting.
    fn announce(&self, notice: &Notice);
}

/// What one request needs of the machine.
pub trait Job {
    fn backend(&self) -> Box<dyn Backend + '_>;
    /// Reads what has been added to the old session's transcript.
    fn read_transcript(&self);
    /// Adds what that shows to have happened since the checkpoint.
    fn add_transcript(&self, seat: &Seat, seen: &mut Telemetry);
    /// Makes the handoff, from what the one before has carried. It `is_late` if the session has gone on since its
    /// checkpoint.
    fn collect(&self, chain: &Chain, before: &Memory, is_late: bool) -> Result<Collected>;
    /// Follows the writing of the handoff's files, and may return a warning.
    fn after_handoff(&self) -> Result<Option<String>>;

    // For a launch.
    /// Opens the tab, and returns its process once that works. It writes the handoff and saves stages through `records`.
    fn start_successor(&self, request: &mut Request, records: &mut dyn Records) -> Result<SeatId, Reason>;
    /// The process behind what the tab has started, with whether the model has answered there.
    fn successor_behind(&self, started: SeatId) -> (SeatId, bool);
    /// Tells a process to end. Returns whether it could be told.
    fn end_successor(&self, seat: SeatId) -> bool;
    /// Keeps the old tab on the screen after its program has ended.
    fn keep_old_tab(&self);
    fn end_old_process(&self) -> Delivery;
    /// An error says why it is still open.
    fn close_old_tab(&self) -> Result<(), String>;
}

pub struct Collected {
    pub memory: Memory,
    /// The handoff comes last.
    pub files: Vec<(PathBuf, String)>,
    pub work: Sha256,
    /// What runs in the background, if no Stop has listed it. The next handoff begins from that.
    pub unlisted: Option<StopRecord>,
    /// Why it may lack some of the user's words.
    pub warning: Option<String>,
}

/// Why a session stands, with when it goes on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Retry(Time),
    Quota(Time),
}

pub struct Registered {
    pub session: SessionId,
    pub activity: Activity,
}

pub enum Original {
    /// The fork takes the work of this seat's session over.
    Moved(Box<Seat>),
    Copied(SessionId, crate::chain::Inherited),
}

pub enum Opening {
    /// The user has approved this plan with "Yes, clear context", and perhaps with a remark.
    Plan {
        plan: String,
        remark: Option<String>,
    },
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    ReadHandoff,
    /// To write a checkpoint, and then to read the handoff.
    WholeReset,
}

#[derive(Debug, Clone, Copy)]
pub enum CheckpointAt<'a> {
    Inbox(&'a SessionId),
    Request(&'a RequestId),
}

/// A supervisor has the binary and the environment of whoever started it, and a hook or a request needs one that has its
/// own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waker {
    Hook,
    Command,
    /// Any supervisor will do.
    Anyone,
}
