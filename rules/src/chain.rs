//! A chain is one piece of work: the sessions that follow one another through resets. Its record outlives them.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::format::Format;
use crate::journal::Phase;
use crate::limit::Tokens;
use crate::place::{Mode, Nomination, Place, SeatId};
use crate::reset::Request;
use crate::restart::Restart;
use crate::seat::{Ending, Seat};
use crate::watcher::{Need, ResetState, RunState};
use crate::{Counts, RequestId, SessionId, Time, text};

/// A process that has lasted this long was no part of a crash loop.
const LONG_RUN: Duration = Duration::from_secs(1800);

/// A chain is named after its first session.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChainId(pub SessionId);

impl fmt::Display for ChainId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names one run of the machine. Process ids mean nothing across two.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct BootId(pub String);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Chain {
    format: Format,
    pub id: ChainId,
    pub project: PathBuf,
    /// The process that ran it last.
    pub launched: Launched,
    /// A process that was started to go on with it, and that no hook has come from yet.
    pub starting: Option<SeatId>,
    /// Oldest first.
    pub sessions: Vec<ChainSession>,
    pub spent: Spent,
    pub progress: SignsOfProgress,
    /// `None` if the record was made from requests, after the fact.
    pub boot_id: Option<BootId>,
    /// Whether work was under way when the chain was last seen, so that the end of its process cuts that work short.
    pub should_run: bool,
    /// From when its process has ended in mid-work until a turn is seen again.
    pub cut_short: Option<CutShort>,
    #[serde(default)]
    pub restart: Restart,
    #[serde(default)]
    pub revivals: Revivals,
    pub began_at: Option<Time>,
    /// The one that the user has given a session of it.
    pub given_name: Option<String>,
    pub branch: Option<String>,
    /// Where a bell is heard.
    pub terminal: Option<PathBuf>,
    #[serde(default)]
    pub phase: Phase,
    pub phase_since: Option<Time>,
    /// When its process ended, or went on to another chain.
    pub left_at: Option<Time>,
    /// What became of the last try to start it again.
    pub revival_note: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CutShort {
    pub at: Time,
    pub how: Ending,
    /// Whether the user has asked for it to go on.
    pub is_wanted: bool,
}

/// How often it was started again with neither a reset nor a long run in between.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revivals {
    pub count: u32,
    at: Time,
    resets: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Launched {
    pub seat: SeatId,
    pub place: Place,
    pub mode: Option<Mode>,
    pub panes: Vec<Nomination>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ChainSession {
    pub id: SessionId,
    pub transcript: Option<PathBuf>,
    /// The request that created it.
    pub created_by: Option<RequestId>,
    /// The size of its context when it was last seen.
    pub tokens: Option<Tokens>,
    /// Claude Code's own estimate, as the status line last gave it.
    pub cost_usd: Option<f64>,
    /// For a fork: the session whose replies and whose cost are part of its own.
    pub copy_of: Option<SessionId>,
    /// What that one had cost by then, if it has gone on since.
    copied_usd: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    pub resets: u32,
    /// The sum over the sessions whose cost is known.
    pub usd: Option<f64>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignsOfProgress {
    /// When it was last seen to have called a tool or written a checkpoint.
    pub worked_at: Option<Time>,
    /// The latest session's tool calls until then.
    pub tool_calls: u64,
    pub finished_tasks: usize,
}

impl Chain {
    fn new(id: ChainId, launched: Launched) -> Self {
        Self {
            format: Format,
            id,
            project: launched.place.project.clone(),
            launched,
            starting: None,
            sessions: Vec::new(),
            spent: Spent::default(),
            progress: SignsOfProgress::default(),
            boot_id: None,
            should_run: false,
            cut_short: None,
            restart: Restart::default(),
            revivals: Revivals::default(),
            began_at: None,
            given_name: None,
            branch: None,
            terminal: None,
            phase: Phase::Idle,
            phase_since: None,
            left_at: None,
            revival_note: None,
        }
    }

    pub fn of_seat(id: ChainId, seat: &Seat) -> Self {
        Self::new(id, Launched::of(seat))
    }

    pub fn of_request(id: ChainId, request: &Request) -> Self {
        let (place, mode) = (request.place.clone(), request.mode.clone());
        let pane = request.route.pane.clone().map(|pane| Nomination { backend: request.route.backend.clone(), pane });
        Self::new(id, Launched { seat: request.seat, place, mode, panes: Vec::from_iter(pane) })
    }

    pub fn has_session(&self, id: &SessionId) -> bool {
        self.sessions.iter().any(|session| session.id == *id)
    }

    fn session(&mut self, id: &SessionId) -> &mut ChainSession {
        let index = self.sessions.iter().position(|session| session.id == *id).unwrap_or_else(|| {
            self.sessions.push(ChainSession {
                id: id.clone(),
                transcript: None,
                created_by: None,
                tokens: None,
                cost_usd: None,
                copy_of: None,
                copied_usd: None,
            });
            self.sessions.len() - 1
        });
        &mut self.sessions[index]
    }

    /// Adds a request's session, and the one that it `created`. Call it for the oldest request first.
    pub fn note_request(&mut self, request: &Request, created: Option<&SessionId>) {
        let old = self.session(&request.session);
        old.transcript = old.transcript.take().or(request.transcript.clone());
        old.tokens = old.tokens.max(request.tokens);
        if let Some(created) = created {
            let new = self.session(created);
            new.created_by = Some(request.id.clone());
            // A clear stays in its project, and Claude Code keeps a project's transcripts together.
            let beside = request.transcript.as_ref().filter(|_| request.launch.is_none());
            new.transcript = new.transcript.take().or(beside.map(|old| old.with_file_name(format!("{created}.jsonl"))));
        }
        self.progress.worked_at = self.progress.worked_at.max(Some(request.created_at));
        self.add_up();
    }

    /// Brings the record up to date with a seat that runs one of its sessions.
    pub fn note_seat(&mut self, seat: &Seat, boot_id: Option<BootId>) {
        let (live, watcher) = (&seat.session, seat.watcher());
        let session = self.session(&live.id);
        session.transcript = live.transcript.clone().or(session.transcript.take());
        session.tokens = live.reading.map(|reading| reading.tokens).or(session.tokens);
        let before = session.cost_usd.filter(|before| live.cost_usd > Some(*before));
        session.note_cost(live.cost_usd);
        session.copy_of = live.copy_of.clone().or(session.copy_of.take());
        for copy in self.sessions.iter_mut().filter(|session| session.copy_of.as_ref() == Some(&live.id)) {
            copy.copied_usd = copy.copied_usd.or(before);
        }
        self.add_up();
        // A session that has handed its work on no longer speaks for the chain.
        let has_handed_on = matches!(watcher.reset_state(), ResetState::Resetting(_) | ResetState::Retired(_));
        let is_latest = self.sessions.last().is_some_and(|latest| latest.id == live.id);
        let (is_gone, is_untouched) = (*watcher.run_state() == RunState::Gone, live.counts == Counts::default());
        // Nor does an earlier one that is only looked at, or a process whose session has gone on in another.
        let is_replaced = is_gone && self.launched.seat != seat.id;
        if is_replaced || (!is_latest && (has_handed_on || is_gone || is_untouched)) {
            return;
        }
        self.starting.take_if(|_| self.launched.seat != seat.id);
        (self.launched, self.boot_id) = (Launched::of(seat), boot_id);
        self.project.clone_from(&seat.place.project);
        if live.counts.work != self.progress.tool_calls && live.counts.work > 0 {
            self.progress.worked_at = Some(seat.updated_at);
        }
        (self.progress.tool_calls, self.progress.finished_tasks) = (live.counts.work, seat.keep_going.finished);
        self.began_at = self.began_at.or(live.tally.began_at);
        self.cut_short.take_if(|_| !is_gone && !is_untouched);
        self.should_run = match (watcher.run_state(), watcher.reset_state()) {
            (RunState::Gone, _) => self.should_run,
            (RunState::Working | RunState::Owed(_) | RunState::NeedsUser(Need::ApiError | Need::Restart(_)), _) => true,
            (RunState::Idle, ResetState::Resetting(_) | ResetState::Retired(_)) => true,
            (RunState::Idle, ResetState::Resting(..)) => false,
            (RunState::Idle, _) => {
                let will_be_woken =
                    !(seat.workers.running().is_empty() && seat.shells.is_empty() && seat.schedules.is_empty());
                will_be_woken || live.awaited_bootstrap().is_some()
            }
            (RunState::NeedsUser(_), _) => false,
        };
    }

    /// Its folder's name serves, unless `is_folder_shared` with another chain.
    pub fn name(&self, is_folder_shared: bool) -> String {
        let folder = self.project.file_name().unwrap_or_default().to_string_lossy();
        let suffix = if is_folder_shared { format!("-{}", text::head(self.id.0.as_str(), 4)) } else { String::new() };
        text::one_line(self.given_name.as_ref().unwrap_or(&format!("{folder}{suffix}")))
    }

    /// Returns whether that is a change.
    pub fn enter(&mut self, phase: Phase, now: Time) -> bool {
        // How the work ended says more than that its process was closed afterwards.
        let is_kept =
            phase == self.phase || (phase == Phase::Closed && matches!(self.phase, Phase::Finished | Phase::Question));
        self.left_at = matches!(phase, Phase::Closed | Phase::Died).then(|| self.left_at.unwrap_or(now));
        if !is_kept || self.phase_since.is_none() {
            (self.phase, self.phase_since) = (phase, Some(now));
        }
        !is_kept
    }

    /// When anything last happened to it.
    pub fn active_at(&self) -> Option<Time> {
        self.left_at.max(self.phase_since).max(self.progress.worked_at).max(self.began_at)
    }

    /// Claude Code writes a session's whole cost only when that ends.
    pub fn note_final_cost(&mut self, session: &SessionId, usd: f64) {
        self.sessions.iter_mut().filter(|known| known.id == *session).for_each(|known| known.note_cost(Some(usd)));
        self.add_up();
    }

    /// Counts one more start, and returns how many have come in a row.
    pub fn note_revival(&mut self, now: Time) -> u32 {
        let Revivals { count, at, resets } = self.revivals;
        let has_recovered = self.spent.resets > resets || now.since(at) > LONG_RUN;
        self.revivals =
            Revivals { count: if has_recovered { 1 } else { count + 1 }, at: now, resets: self.spent.resets };
        self.revivals.count
    }

    /// Whether its work is under way, or was cut short and has been neither taken up nor dismissed.
    pub fn is_unfinished(&self) -> bool {
        self.cut_short.is_some() || (self.should_run && !self.launched.place.is_headless_run())
    }

    /// It is no longer meant to be running.
    pub fn let_rest(&mut self) {
        (self.should_run, self.cut_short) = (false, None);
    }

    /// Takes out a session that did none of its work.
    pub fn forget(&mut self, id: &SessionId) {
        self.sessions.retain(|session| session.id != *id);
        self.add_up();
    }

    fn add_up(&mut self) {
        // A fork names the same request as the session that it copies.
        let requests: HashSet<_> = self.sessions.iter().filter_map(|session| session.created_by.as_ref()).collect();
        let cost_of = |id: &SessionId| self.sessions.iter().find(|session| session.id == *id)?.cost_usd;
        let own_cost = |session: &ChainSession| {
            let copied = session.copied_usd.or_else(|| session.copy_of.as_ref().and_then(cost_of));
            Some((session.cost_usd? - copied.unwrap_or(0.0)).max(0.0))
        };
        let usd = self.sessions.iter().filter_map(own_cost).reduce(|sum, cost| sum + cost);
        self.spent = Spent { resets: requests.len() as u32, usd };
    }
}

impl ChainSession {
    /// Zero is what a session reports before it knows.
    fn note_cost(&mut self, usd: Option<f64>) {
        self.cost_usd = self.cost_usd.into_iter().chain(usd).filter(|usd| *usd > 0.0).reduce(f64::max);
    }
}

impl Launched {
    fn of(seat: &Seat) -> Self {
        Self {
            seat: seat.id,
            place: seat.place.clone(),
            mode: seat.session.mode.clone(),
            panes: seat.nominations.clone(),
        }
    }
}
