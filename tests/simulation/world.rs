//! All that the simulation knows: what is true, what is on record, and what is still to happen.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::LazyLock;
use std::time::Duration;

use ctxswitch_rules::checkpoint::Status;
use ctxswitch_rules::limit::{Limit, LimitSetting, Tokens};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::{Outcome, Request};
use ctxswitch_rules::seat::{ApiFailure, Outlook, Seat, Threshold};
use ctxswitch_rules::watcher::PromptKind;
use ctxswitch_rules::{Activity, Pid, QueuedClear, RequestId, Sender, SessionId, Time, Turn};
use ctxswitch_sys::env;

use super::disk::Disk;
use super::script::{Guard, Happening, Ruling, Setup};

/// `SEED` plays that one schedule, and prints all that happens in it.
pub static SEED: LazyLock<Option<u64>> = LazyLock::new(|| env::text("SEED").map(|seed| seed.parse().unwrap()));

pub const LIMIT: Threshold =
    Threshold { at: LimitSetting::Set(Limit::Tokens(Tokens(100_000))), min_growth: Tokens(30_000), rearm: true };
pub const HARD_LIMIT: u64 = 160_000;
/// What one reply adds to the context.
pub const GROWTH: u64 = 20_000;
pub const DEADLINE: Duration = Duration::from_secs(2);
/// How far the transcript is behind.
pub const LAG: i64 = 120;
pub const NO_PROGRESS: u32 = 2;
pub const MODES: [&str; 4] = ["default", "plan", "acceptEdits", "auto"];
/// The process of a launch's new tab.
pub const TAB: SeatId = SeatId { pid: Pid(1000), start: 0 };
/// Nothing is planned after so many, so that a schedule which would go on for ever fails.
const MAX_HAPPENINGS: u32 = 100_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Intent {
    #[default]
    Work,
    WriteCheckpoint,
    /// It expects a reset, and does nothing until it is told otherwise.
    AwaitReset,
    AwaitSubagents,
    ReadHandoff,
    /// A fresh session, which knows no task.
    Clueless,
}

/// Input that waits for the turn to end.
pub struct Queued {
    pub at: i64,
    /// The prompt hook that fires when its turn comes.
    pub hook: Option<(Sender, PromptKind)>,
    pub bootstrap: Option<String>,
    /// Whether the next tool boundary delivers it.
    pub joins_turn: bool,
    /// Whether its hook was the first of a turn that a `!command` began, which hooks cannot tell from a prompt that
    /// opens a turn, or was killed, or its record was torn. The checkpoint can then lack it, and only the handoff has it. The docs name this limit.
    pub passes_for_opening: bool,
}

pub struct Checkpoint {
    pub session: SessionId,
    pub serial: u64,
    pub status: Option<Status>,
}

/// What has really become of a request.
pub struct Tracked {
    pub made: Request,
    pub outcome: Option<Outcome>,
    pub corrupt: bool,
    pub corrupt_at_intent: bool,
    pub intends_clear: bool,
    pub clear_entered: bool,
    pub is_taken_back: bool,
    pub bootstraps: u32,
    pub was_read: bool,
}

impl Tracked {
    pub fn new(made: Request) -> Self {
        let (outcome, corrupt, corrupt_at_intent, clear_entered, is_taken_back, bootstraps, was_read) =
            Default::default();
        Self {
            made,
            intends_clear: false,
            outcome,
            corrupt,
            corrupt_at_intent,
            clear_entered,
            is_taken_back,
            bootstraps,
            was_read,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    None,
    Starting,
    WorksSince(i64),
}

/// Who is running a command, and the dialog that they were shown.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Speaker {
    pub is_agent: bool,
    pub shown: Option<u32>,
}

/// Claude Code, its terminal and its mod.
pub struct Claude {
    pub seat: SeatId,
    pub session: SessionId,
    pub turn: u32,
    /// The latest turn in which a hook has fired.
    pub hooked_turn: u32,
    /// Whether a `!command` alone has started this one.
    pub is_shell_turn: bool,
    pub in_turn: bool,
    /// By its own word, apart from subagents.
    pub busy: bool,
    pub blocks_in_a_row: u32,
    pub input: String,
    pub input_changed_at: i64,
    /// When the user last pressed a key.
    pub keyed_at: i64,
    pub keyed_at_wall: Time,
    /// When Esc ended its latest turn.
    pub interrupted_at: Option<i64>,
    /// The error that ended it.
    pub failure: Option<ApiFailure>,
    pub asks_next_tool: bool,
    pub has_dialog: bool,
    pub dialogs_opened: u32,
    pub pasted: Option<String>,
    pub queue: VecDeque<Queued>,
    /// What has become of our clear, if a turn came before it, and since when. Later input waits behind it.
    pub queued_clear: Option<(QueuedClear, i64)>,
    /// Whether a turn has begun between our Enter and its arrival.
    pub is_overtaken: bool,
    /// When input last reached the conversation.
    pub heard_at: Option<i64>,
    pub subagent: bool,
    pub picker: bool,
    pub copy_mode: bool,
    /// In plan mode, no checkpoint can be written.
    pub mode: &'static str,
    pub replaced: bool,
    pub exited: bool,
    /// A full context fails every reply, until it is cleared or compacted.
    pub fails_next_reply: Option<Outlook>,
    pub is_api_down: bool,
    /// When the usage limit that has stopped it ends.
    pub limit_ends_at: Option<i64>,
    pub has_limit_menu: bool,
    /// What its next turn ends with before the work is done.
    pub early_reply: Option<&'static str>,
    /// Whether the open dialog's call has been denied.
    pub is_denied: bool,
    pub fails_next_stop_hook: bool,
    pub fails_next_start_hook: bool,
    pub blocks_next_line: bool,
    pub next_ruling: Option<Ruling>,
    /// Whether a hook of the user's is still running after a Stop.
    pub is_in_slow_hook: bool,
    /// Whether the mod's clear that is being taken has the handoff with it.
    pub has_note: bool,
    pub mod_loads: u32,
    pub mod_moves: u32,
    pub mod_saw_esc: bool,
    /// Until then it takes nothing from its terminal, and what is typed waits in order.
    pub stalled_until: i64,
}

impl Claude {
    pub fn new(seat: SeatId, session: SessionId) -> Self {
        Self {
            seat,
            session,
            turn: 0,
            hooked_turn: 0,
            is_shell_turn: false,
            in_turn: false,
            busy: false,
            blocks_in_a_row: 0,
            input: String::new(),
            input_changed_at: 0,
            keyed_at: 0,
            keyed_at_wall: Time::default(),
            interrupted_at: None,
            failure: None,
            asks_next_tool: false,
            has_dialog: false,
            dialogs_opened: 0,
            pasted: None,
            queue: VecDeque::new(),
            queued_clear: None,
            is_overtaken: false,
            heard_at: None,
            subagent: false,
            picker: false,
            copy_mode: false,
            mode: "default",
            replaced: false,
            exited: false,
            fails_next_reply: None,
            is_api_down: false,
            limit_ends_at: None,
            has_limit_menu: false,
            early_reply: None,
            is_denied: false,
            fails_next_stop_hook: false,
            fails_next_start_hook: false,
            blocks_next_line: false,
            next_ruling: None,
            is_in_slow_hook: false,
            has_note: false,
            mod_loads: 0,
            mod_moves: 0,
            mod_saw_esc: false,
            stalled_until: 0,
        }
    }

    pub fn is_planning(&self) -> bool {
        self.mode == "plan"
    }
}

#[derive(Debug, Clone, Default)]
pub struct Agent {
    pub intent: Intent,
    pub steps_left: u32,
    /// So many calls come first that change nothing.
    pub spins_left: u32,
    /// Of its session.
    pub cost: u32,
    /// The request whose clear began its session.
    pub handoff: Option<RequestId>,
    /// What the user has said in the sessions that led to this one, and in this one.
    pub earlier_words: Vec<String>,
    pub own_words: Vec<String>,
    pub tokens: u64,
    /// Whether its last turn ended because it had nothing more to do.
    pub chose_to_stop: bool,
    pub has_bootstrap: bool,
    /// Whether it comes from a session that could not be traced to its clear.
    pub was_untraceable: bool,
    pub copy_of: Option<SessionId>,
    pub has_unread_handoff: bool,
    /// Whether its handoff is in its first request, and whether that request has been made.
    pub has_note: bool,
    pub has_seen_note: bool,
    /// Whether the user has cleared it, and it has done no work since.
    pub has_no_task: bool,
    /// Whether input has reached it since it wrote its last checkpoint.
    pub knows_more: bool,
}

/// What the invariants of liveness are judged by.
#[derive(Default)]
pub struct Ledger {
    /// Whether the user has been notified since the last turn that fired any hook began.
    pub reported: bool,
    pub was_ever_reported: bool,
    /// Whether the agent's latest hook was killed, or failed. What only that hook would have said is unknown.
    pub is_blind: bool,
    /// Whether the hook of the last Esc was killed, or that of a prompt since, whose turn then passes for a `!command`'s.
    pub is_esc_in_doubt: bool,
    /// Whether Esc or `pause` is the user's last word.
    pub user_halted: bool,
    pub pressed_esc: bool,
    /// Counted from the request that opened the new tab.
    pub user_spoke_since_request: bool,
    /// The size of the context when the agent was last asked, or could not be.
    pub asked_at: u64,
    /// The size of the context when a reset without a checkpoint was last tried.
    pub forced_at: u64,
    /// Lines, clears and blocked Stops since the last work or input.
    pub effort: u32,
    /// Whether an error that can pass has ended the latest turn.
    pub awaits_retry: bool,
    /// When a request last waited for the API, or for the supervisor's other thread.
    pub held_up_until: i64,
    pub is_paused: bool,
    /// Whether `stop` is the user's last word.
    pub is_stopped: bool,
    pub replies: u32,
    pub letters_heard: BTreeSet<String>,
    /// What the present chain has cost, and the number of its first session.
    pub spent: u32,
    pub chain_began: u32,
    /// Resets since the last work or word of the user's.
    pub resets_in_vain: u32,
    /// Whether the process has ended in mid-work, and no other has been started.
    pub was_cut_short: bool,
    /// Whether the supervisor has had its turn to log the present mode. If not, a power cut leaves no trace of it.
    pub is_mode_logged: bool,
    pub is_mode_known: bool,
    /// Whether the agent has been told to stop for the budget, and the user has not spoken since.
    pub is_braked: bool,
    /// Steps of work since the budget was used up, or the user last spoke.
    pub steps_over_budget: u32,
    /// What subagents have spent since the budget was used up.
    pub subagent_steps_over_budget: u32,
    /// When the window ends in which the user's share is used up.
    pub quota_ends_at: Option<Time>,
    /// Whether the user's Esc has called off a retry or a wait for the quota, and no turn has come since.
    pub has_cancelled_wait: bool,
    /// When a dialog opened that only the timer will answer.
    pub dialog_left_at: Option<i64>,
    pub has_written_done: bool,
    /// Whether a question has been asked that the user has not answered, and that a sound hook has heard.
    pub has_open_question: bool,
    /// How many errors and empty replies there have been that get only a few tries.
    pub doubtful_endings: u32,
    /// The session that the latest clear ended, not counting one in which no hook ever fired.
    pub cleared_from: Option<SessionId>,
    /// Whether the present session's SessionStart hook failed.
    pub has_missed_start: bool,
    /// Whether a clear has erased a turn that the handoff does not tell of.
    pub has_lost_turn: bool,
    /// What the old session's transcript says of the latest clear.
    pub was_clear_queued: bool,
    /// Whether the user has run `ctxswitch now` since the latest usage limit.
    pub user_ran_now: bool,
    /// If so, a claim may have stayed on record until the next ask releases it again.
    pub has_disk_failed: bool,
    pub states: BTreeSet<&'static str>,
}

pub struct World {
    pub setup: Setup,
    pub rng: fastrand::Rng,
    pub now: i64,
    pub wall_offset: i64,
    pub agenda: BTreeMap<(i64, u32), Happening>,
    planned: u32,
    pub claude: Claude,
    pub agent: Agent,
    pub tab: Tab,
    /// The agents of the sessions that are not open.
    pub saved: BTreeMap<SessionId, Agent>,
    pub sessions_begun: u32,
    /// Whether a process is on its way.
    pub is_starting: bool,
    pub booted_at: i64,
    pub inbox: Option<Checkpoint>,
    pub requests: Vec<Tracked>,
    pub disk: Disk,
    /// The seat that has a supervisor, or a watchdog that is about to become one.
    pub supervised: Option<SeatId>,
    pub supervisor_dies_in: Option<u32>,
    pub hook_dies_in: Option<u32>,
    /// The supervisor also dies when it has made this many calls.
    pub kill_at: Option<u32>,
    /// Whether a hook has rung the supervisor since it last looked.
    pub rung: bool,
    pub speaker: Option<Speaker>,
    pub kill_due: bool,
    pub kills: u32,
    pub steps: u32,
    pub ledger: Ledger,
    pub violation: Option<&'static str>,
}

impl World {
    pub fn new(setup: Setup, rng: fastrand::Rng) -> Self {
        Self {
            setup,
            rng,
            now: 0,
            wall_offset: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            claude: Claude::new(SeatId { pid: Pid(1), start: 0 }, "s0".parse().unwrap()),
            agent: Agent::default(),
            tab: Tab::None,
            saved: BTreeMap::new(),
            sessions_begun: 0,
            is_starting: false,
            booted_at: 0,
            inbox: None,
            requests: Vec::new(),
            disk: Disk::default(),
            supervised: None,
            supervisor_dies_in: None,
            hook_dies_in: None,
            kill_at: None,
            rung: false,
            speaker: None,
            kill_due: false,
            kills: 0,
            steps: 0,
            ledger: Ledger::default(),
            violation: None,
        }
    }

    pub fn wall(&self) -> Time {
        Time::from_millis(10_000_000 + self.now + self.wall_offset)
    }

    pub fn session(&self) -> SessionId {
        self.claude.session.clone()
    }

    pub fn is_alive(&self, seat: SeatId) -> bool {
        if seat == TAB { self.tab != Tab::None } else { seat == self.claude.seat && !self.claude.exited }
    }

    pub fn has_record(&self) -> bool {
        self.disk.seats.last().is_some_and(|file| file.seat.id == self.claude.seat)
    }

    /// The latest record, as it was last saved.
    pub fn seat(&self) -> &Seat {
        &self.disk.seats.last().unwrap().seat
    }

    /// Whether anything is still to happen. A look with nothing at stake is not played after that.
    pub fn is_lively(&self) -> bool {
        !self.agenda.is_empty() || self.seat().session.turn == Turn::Running
    }

    /// What Claude Code's process registry says.
    pub fn activity(&self) -> Activity {
        match () {
            () if self.claude.has_dialog || self.claude.has_limit_menu => Activity::Waiting,
            () if self.claude.busy || self.claude.subagent => Activity::Busy,
            () => Activity::Idle,
        }
    }

    pub fn breaks(&self, guard: Guard) -> bool {
        self.setup.broken == Some(guard)
    }

    pub fn is_over_budget(&self) -> bool {
        self.setup.budget.is_some_and(|most| self.ledger.spent >= most)
    }

    pub fn metered_cost(&self) -> Option<f64> {
        (self.setup.budget.is_some() && !self.breaks(Guard::Budget)).then_some(f64::from(self.agent.cost))
    }

    pub fn is_over_quota(&self) -> bool {
        self.ledger.quota_ends_at > Some(self.wall())
    }

    /// True once in so many times, and never in the calm.
    pub fn by_mischance(&mut self, once_in: u32) -> bool {
        self.now < self.setup.calm_from && self.rng.u32(..once_in) == 0
    }

    /// Mostly short, sometimes longer than a deadline.
    pub fn span(&mut self) -> i64 {
        let most = [20, 20, 100, 100, 600, 3000][self.rng.usize(..6)];
        self.rng.i64(1..most)
    }

    pub fn plan(&mut self, delay: i64, happening: Happening) {
        self.planned += 1;
        self.require(self.planned <= MAX_HAPPENINGS, "the session never comes to rest");
        if self.planned <= MAX_HAPPENINGS {
            self.agenda.insert((self.now + delay, self.planned), happening);
        }
    }

    pub fn soon(&mut self, at_least: i64, happening: Happening) {
        let delay = at_least + self.span();
        self.plan(delay, happening);
    }

    pub fn trace(&self, what: impl FnOnce() -> String) {
        if SEED.is_some() {
            println!("{:>6} {}", self.now, what());
        }
    }

    pub fn require(&mut self, holds: bool, invariant: &'static str) {
        if !holds {
            self.trace(|| format!("BROKEN: {invariant}"));
            self.violation.get_or_insert(invariant);
        }
    }

    pub fn tracked(&mut self, id: &RequestId) -> &mut Tracked {
        self.requests.iter_mut().rfind(|tracked| tracked.made.id == *id).unwrap()
    }

    /// What this schedule has been through.
    pub fn summary(&self) -> BTreeSet<String> {
        let outcomes = self.requests.iter().filter_map(|tracked| Some(tracked.outcome?.to_string()));
        let ends = [
            (matches!(self.tab, Tab::WorksSince(_)), "handed over"),
            (self.agent.steps_left == 0, "finished"),
            (self.requests.iter().any(|tracked| tracked.made.forced.is_some() && tracked.was_read), "forced"),
            (self.is_over_budget(), "over budget"),
        ];
        let ends = ends.into_iter().filter_map(|(reached, end)| reached.then_some(end));
        outcomes.chain(self.ledger.states.iter().copied().chain(ends).map(String::from)).collect()
    }
}
