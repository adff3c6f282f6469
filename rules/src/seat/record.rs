//! The record of one seat.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ask::Threshold;
use super::dialogs::Dialogs;
use super::fact::{Ending, Fact, Report, Start, TaskId};
use super::session::Session;
use super::successor::HandoffProgress;
use super::workers::Workers;
use crate::budget::{QuotaWindow, Tally};
use crate::clock::Uptime;
use crate::format::Format;
use crate::hash::Sha256;
use crate::limit::{LimitSetting, Tokens};
use crate::place::{ChainId, Mode, Model, Nomination, Place, SeatId};
use crate::reset::{Outcome, Receipt, Stage};
use crate::watcher::Watcher;
use crate::{Activity, Counts, RequestId, SessionId, Telemetry, Time};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clear {
    pub from: SessionId,
    pub to: SessionId,
    pub at: Time,
    /// How many prompts the user had sent in the old session.
    pub user_inputs: u64,
}

/// The session that a seat ran before its present one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Previous {
    pub id: SessionId,
    pub chain: ChainId,
    pub counts: Counts,
    /// What its chain had used by its end.
    pub tally: Tally,
}

/// Where Claude Code compacts by itself, or else where its window ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Compaction {
    pub at: Tokens,
    /// The window that this was found for.
    pub window: Option<Tokens>,
    /// Whether input has come since. The user may have changed a setting before it.
    pub is_stale: bool,
}

/// Something that a process starts with, and that its user can change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Changeable<T> {
    first: Option<T>,
    pub now: Option<T>,
}

impl<T> Default for Changeable<T> {
    fn default() -> Self {
        Self { first: None, now: None }
    }
}

impl<T: Clone + PartialEq> Changeable<T> {
    fn note(&mut self, seen: Option<&T>) {
        if let Some(seen) = seen {
            self.first.get_or_insert_with(|| seen.clone());
            self.now = Some(seen.clone());
        }
    }

    pub fn changed_to(&self) -> Option<&T> {
        self.now.as_ref().filter(|_| self.now != self.first)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    format: Format<2>,
    pub id: SeatId,
    pub place: Place,
    pub nominations: Vec<Nomination>,
    pub session: Session,
    pub watcher: Watcher,
    /// Its late events are ignored.
    pub previous: Option<Previous>,
    /// The latest two, so that a second clear cannot hide the first.
    pub clears: Vec<Clear>,
    /// The latest request made here.
    pub request: Option<RequestId>,
    pub window: Option<Tokens>,
    pub compaction: Option<Compaction>,
    /// What a new process must be told, to be the same worker.
    pub model: Changeable<Model>,
    pub mode: Changeable<Mode>,
    /// When a hook last named it.
    pub mode_named_at: Option<Time>,
    /// The mode for as long as the mod reports each change, as hooks do not.
    pub followed_mode: Option<Mode>,
    // These outlive a clear.
    pub workers: Workers,
    pub shells: Vec<TaskId>,
    /// Hashes of scheduled prompts, which arrive looking as if they were typed.
    pub schedules: Vec<Sha256>,
    /// Whether hooks have followed all that was started since a Stop last listed what runs in the background.
    #[serde(default)]
    pub is_background_known: bool,
    #[serde(default)]
    pub dialogs: Dialogs,
    #[serde(default)]
    pub quota: Vec<QuotaWindow>,
    pub instructions: Vec<PathBuf>,
    pub paused: bool,
    /// From `ctxswitch stop` until the user speaks to it, or lets it go on.
    #[serde(default)]
    pub is_stopped: bool,
    /// Whether its shift is ending its process, which is then no crash.
    #[serde(default)]
    pub is_released: bool,
    /// What its SessionEnd hook has said.
    pub ending: Option<Ending>,

    /// Hashes of the notices that the user gets only once.
    notices_shown: Vec<String>,
    pub updated_at: Time,

    /// What the wall clock showed when the machine started. It moves when that clock is set.
    booted_at: Option<Time>,
}

impl Seat {
    const MAX_INSTRUCTIONS: usize = 32;

    pub fn new(id: SeatId, place: Place, session: SessionId, now: Time) -> Self {
        Self {
            format: Format,
            id,
            place,
            nominations: Vec::new(),
            watcher: Watcher::new(session.clone()),
            session: Session::new(session),
            previous: None,
            clears: Vec::new(),
            request: None,
            window: None,
            compaction: None,
            model: Changeable::default(),
            mode: Changeable::default(),
            mode_named_at: None,
            followed_mode: None,
            workers: Workers::default(),
            shells: Vec::new(),
            schedules: Vec::new(),
            is_background_known: false,
            dialogs: Dialogs::default(),
            quota: Vec::new(),
            instructions: Vec::new(),
            paused: false,
            is_stopped: false,
            is_released: false,
            ending: None,

            notices_shown: Vec::new(),
            updated_at: now,

            booted_at: None,
        }
    }

    /// Goes on to another session. `start` is how that began, if its SessionStart is what says so.
    pub fn enter(&mut self, session: SessionId, start: Option<Start>) {
        self.watcher = self.watcher.for_next(session.clone());
        let old = std::mem::replace(&mut self.session, Session::new(session));
        // An agent that outlives a clear goes on spending in the file that it has begun.
        if start == Some(Start::Clear) && !self.workers.running().is_empty() {
            let is_workers = |file: &&super::spending::MeteredFile| Some(&file.path) != old.transcript.as_ref();
            self.session.spending.files = old.spending.files.iter().filter(is_workers).cloned().collect();
        }
        self.dialogs = Dialogs::default();
        self.session.may_follow_plan = old.is_planning() && start == Some(Start::Clear);
        self.previous = Some(Previous { tally: old.chain_tally(), id: old.id, chain: old.chain, counts: old.counts });
    }

    /// Folds in one report of the present session.
    pub fn apply(&mut self, report: &Report, now: Time) {
        self.updated_at = now;
        if report.worker.is_none() {
            self.window = report.window.or(self.window);
            self.model.note(report.model.as_ref());
            self.mode.note(report.mode.as_ref());
            self.mode_named_at = report.mode.as_ref().map(|_| now).or(self.mode_named_at);
            self.session.apply(report, now);
        }
        self.workers.apply(report);
        match &report.fact {
            Fact::Started(Start::Clear) => self.note_clear(now),
            // A resumed session brings its schedules back.
            Fact::Started(Start::Startup) => self.is_background_known = true,
            Fact::Started(Start::Resume | Start::Fork) => self.is_background_known = false,
            Fact::ToolBegan(call) => self.is_background_known &= !call.may_linger,
            Fact::BatchEnded(calls) => self.is_background_known &= calls.iter().all(|call| !call.may_linger),
            Fact::Input(sender) => {
                self.is_stopped &= *sender != crate::Sender::User;
                self.compaction.iter_mut().for_each(|compaction| compaction.is_stale = true);
            }
            Fact::Ending(how) => self.ending = Some(*how),
            Fact::Stopped(stop) => {
                self.is_background_known = stop.workers.is_some() && !stop.has_teammates;
                self.shells = stop.shells.clone();
                self.schedules = stop.schedules.clone();
            }
            Fact::Instructions(path)
                if !self.instructions.contains(path) && self.instructions.len() < Self::MAX_INSTRUCTIONS =>
            {
                self.instructions.push(path.clone());
            }
            _ => {}
        }
    }

    pub fn previous_session(&self) -> Option<&SessionId> {
        self.previous.as_ref().map(|previous| &previous.id)
    }

    /// Whether this is the session before the present one.
    pub fn has_left(&self, session: &SessionId) -> bool {
        self.previous_session() == Some(session)
    }

    fn note_clear(&mut self, at: Time) {
        let to = self.session.id.clone();
        if let Some(old) = self.previous.as_ref().filter(|_| self.clears.iter().all(|clear| clear.to != to)) {
            self.clears.truncate(1);
            self.clears.insert(0, Clear { from: old.id.clone(), to, at, user_inputs: old.counts.user_inputs });
        }
    }

    /// The session that a clear of `old` created, since `old` was last given a request.
    pub fn cleared_into(&self, old: &SessionId) -> Option<SessionId> {
        self.clears.iter().find(|clear| clear.from == *old).map(|clear| clear.to.clone())
    }

    /// Records a new request. An earlier clear of this session, which was then resumed, is no evidence for it.
    pub fn note_request(&mut self, id: RequestId) {
        self.clears.retain(|clear| clear.from != self.session.id);
        self.request = Some(id);
    }

    /// Makes the present session the successor of this request, if its clear was that request's. Any other clear is
    /// the user's, and starts a new chain. Ours comes after the user's next prompt only if it `was_queued`.
    pub fn adopt_clear(&mut self, receipt: &Receipt, was_queued: bool) -> Option<&mut HandoffProgress> {
        let (request, progress) = (&receipt.request, &receipt.request.progress);
        let clear = self.clears.first().filter(|clear| clear.from == request.session && clear.to == self.session.id)?;
        let intended = request.launch.is_none()
            && progress.stage() >= Stage::ClearIntent
            && receipt.outcome() != Some(Outcome::NotCleared);
        let moved_on = !was_queued && receipt.end.is_some() && clear.user_inputs > request.snapshot.counts.user_inputs;
        let is_ours = intended && !moved_on && progress.new_session.as_ref().is_none_or(|new| *new == clear.to);
        let old = self.previous.as_ref().filter(|_| is_ours)?;
        // A pause that came during the clear was counted for the old session.
        self.session.counts.pauses += u64::from(old.counts.pauses > request.snapshot.counts.pauses);
        (self.session.chain, self.session.tally) = (old.chain.clone(), old.tally);
        let progress = HandoffProgress::after_clear(request, &old.counts);
        // It has waited behind a turn, even if every hook of that was lost.
        Some(
            self.session
                .successor
                .insert(HandoffProgress { is_outdated: progress.is_outdated || was_queued, ..progress }),
        )
    }

    /// Moves the recorded times of input with the wall clock if that has been set, since files are stamped by it.
    pub fn follow_wall_clock(&mut self, now: Time, uptime: Uptime) {
        let booted_at = now - uptime.since(Uptime::default());
        let before = *self.booted_at.get_or_insert(booted_at);
        if self.has_clock_been_set(now, uptime) {
            self.session.shift_times(|at| at + booted_at.since(before) - before.since(booted_at));
            (self.booted_at, self.mode_named_at) = (Some(booted_at), None);
        }
    }

    /// Since the last hook.
    pub fn has_clock_been_set(&self, now: Time, uptime: Uptime) -> bool {
        let booted_at = now - uptime.since(Uptime::default());
        self.booted_at
            .is_some_and(|before| booted_at.since(before).max(before.since(booted_at)) > Duration::from_secs(1))
    }

    /// The limit in tokens, at the present reading.
    pub fn limit(&self, at: LimitSetting) -> Tokens {
        let used = self.session.reading.map_or(Tokens(0), |reading| reading.tokens);
        at.resolve(self.window, self.compaction.map(|compaction| compaction.at), used)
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

    /// Pausing also cancels a request that has not cleared yet.
    pub fn pause(&mut self, paused: bool) {
        self.session.counts.pauses += u64::from(paused);
        self.paused = paused;
    }

    /// True the first time that it is asked about this notice.
    pub fn is_new_notice(&mut self, notice: &str) -> bool {
        let key = Sha256::of(notice).short().to_owned();
        let first = !self.notices_shown.contains(&key);
        if first {
            self.notices_shown.truncate(63);
            self.notices_shown.insert(0, key);
        }
        first
    }

    /// What the hooks know, with Claude Code's own word on which session it runs and what that is doing.
    pub fn telemetry_with(&self, running: &SessionId, activity: Activity, now: Time) -> Telemetry {
        let mut seen = self.telemetry();
        (seen.as_of, seen.activity) = (now, Some(activity));
        // While the two disagree, a session is being replaced, and no agent or retry is the excuse for its being busy.
        seen.may_run_hooks = *running == self.session.id;
        if *running != self.session.id {
            (seen.activity, seen.workers, seen.is_retrying) = (Some(Activity::Busy), Vec::new(), false);
        }
        seen
    }

    /// What the hooks alone know.
    pub fn telemetry(&self) -> Telemetry {
        let (session, mut seen) = (&self.session, Telemetry::new(self.session.id.clone(), self.updated_at));
        (seen.turn, seen.counts, seen.dialog) = (session.turn, session.counts, session.dialog);
        seen.tools = session.tools.iter().map(|tool| tool.name.clone()).collect();
        seen.workers = self.workers.running();
        seen.shells = self.shells.iter().map(|id| id.0.clone()).collect();
        seen.bootstrapped = session.successor.as_ref().filter(|it| it.submitted).map(|it| it.request.clone());
        seen.latest_request.clone_from(&self.request);
        seen.is_retrying = !self.paused && !session.is_halted_by_user() && self.watcher.waits_only_for_api();
        seen
    }
}
