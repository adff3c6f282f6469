//! The fold of a chain's log.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::event::{Entry, Event, Happening};
use super::phase::Phase;
use super::process::{CutShort, Labels, Launched, Revival};
use super::question::KeptQuestion;
use super::request::RequestRecord;
use super::session::{ChainSession, Parentage, SaidKind, SessionEvent};
use crate::handoff::MemoryChange;
use crate::place::{ChainId, Place, SeatId};
use crate::reset::Request;
use crate::restart::Restart;
use crate::seat::Essentials;
use crate::{Pid, RequestId, SessionId, Time, text};

/// A process that has lasted this long was no part of a crash loop.
const LONG_RUN: Duration = Duration::from_secs(1800);

#[derive(Debug, Clone)]
pub struct Chain {
    pub id: ChainId,
    /// The session in which the work goes on. It is the latest, unless the user has gone back to an earlier one.
    pub current: SessionId,
    /// Oldest first, and so are the requests and the timeline.
    pub sessions: IndexMap<SessionId, ChainSession>,
    pub requests: IndexMap<RequestId, Arc<RequestRecord>>,
    pub timeline: Vec<(Time, Happening)>,
    pub(super) memories: HashMap<RequestId, MemoryChange>,
    /// The sessions that we have chosen an id for, each with the request whose handoff it gets.
    pub promised: HashMap<SessionId, RequestId>,
    pub seats: HashMap<SeatId, Essentials>,

    /// The process that ran it last.
    pub launched: Launched,
    pub restart: Option<Restart>,
    pub labels: Labels,
    pub starting: Option<SeatId>,
    pub should_run: bool,
    /// From when its process has ended in mid-work until a turn is seen again.
    pub cut_short: Option<CutShort>,
    /// When it was started again, with neither a reset nor a long run in between.
    pub revivals: Vec<Time>,
    pub revival: Option<Revival>,

    pub began_at: Option<Time>,
    pub first_commit: Option<Option<String>>,
    /// When it was last seen to have called a tool or written a checkpoint.
    pub worked_at: Option<Time>,
    pub phase: Phase,
    pub phase_since: Option<Time>,
    pub names_list: bool,
    pub kept_questions: Vec<KeptQuestion>,
    /// Whether the user has dismissed the question that the agent has stopped at.
    pub is_dismissed: bool,
    /// When its process ended, or went on to another chain.
    pub left_at: Option<Time>,
    /// How many lines of the log could not be read.
    pub damaged_lines: usize,
}

impl Chain {
    /// One of which nothing is on record.
    pub fn new(id: ChainId) -> Self {
        let (seat, session, place) = (SeatId { pid: Pid(0), start: 0 }, id.0.clone(), Place::default());
        Self {
            current: id.0.clone(),
            id,
            sessions: IndexMap::new(),
            requests: IndexMap::new(),
            timeline: Vec::new(),
            memories: HashMap::new(),
            promised: HashMap::new(),
            seats: HashMap::new(),
            launched: Launched { seat, boot_id: None, session, place, mode: None, panes: Vec::new() },
            restart: None,
            labels: Labels::default(),
            starting: None,
            should_run: false,
            cut_short: None,
            revivals: Vec::new(),
            revival: None,
            began_at: None,
            first_commit: None,
            worked_at: None,
            phase: Phase::Idle,
            phase_since: None,
            names_list: false,
            kept_questions: Vec::new(),
            is_dismissed: false,
            left_at: None,
            damaged_lines: 0,
        }
    }

    pub fn apply(&mut self, Entry { at, event, .. }: Entry) {
        match event {
            Event::Session(id, event) => self.apply_to_session(id, event, at),
            Event::Requested(request) => self.add_request(*request),
            Event::Request(id, event) => {
                if let Some(record) = self.requests.get_mut(&id) {
                    Arc::make_mut(record).apply(event);
                }
                self.add_successor(&id);
            }
            Event::Remembered(id, change) => _ = self.memories.insert(id, *change),
            Event::Happened(Happening::Phase { phase }) => self.enter(phase, at),
            Event::Happened(happening) => self.timeline.push((at, happening)),
            Event::WorkBegan(at) => self.began_at = Some(at),
            Event::FirstCommit(commit) => self.first_commit = Some(commit),
            Event::WorkUnderWay(should_run) => self.should_run = should_run,
            Event::ListNamed => self.names_list = true,
            Event::QuestionKept(question) => self.kept_questions.push(question),
            Event::QuestionsAnswered => self.kept_questions.clear(),
            Event::QuestionsDismissed => {
                (self.kept_questions, self.is_dismissed) = (Vec::new(), self.phase == Phase::Question);
                self.phase = if self.is_dismissed { Phase::Replied } else { self.phase };
            }
            Event::ProcessSeen(launched) => {
                if launched.seat != self.launched.seat {
                    (self.starting, self.restart) = (None, None);
                }
                (self.current, self.launched) = (launched.session.clone(), *launched);
            }
            Event::StartedAs(restart) => self.restart = Some(*restart),
            Event::Labelled(labels) => self.labels = labels,
            Event::SeatChanged(seat, essentials) => _ = self.seats.insert(seat, *essentials),
            Event::CutShort(cut) => self.cut_short = Some(cut),
            Event::RevivalTried => {
                self.revivals.last().is_some_and(|last| at.since(*last) > LONG_RUN).then(|| self.revivals.clear());
                self.revivals.push(at);
            }
            Event::Revival(revival) => self.revival = Some(revival),
            Event::ProcessStarting(seat) => self.starting = Some(seat),
            Event::SessionPromised(session, request) => _ = self.promised.insert(session, request),
            Event::Resumed => (self.cut_short, self.revival) = (None, None),
            Event::LetRest => (self.should_run, self.cut_short, self.revival) = (false, None, None),
        }
    }

    fn session_mut(&mut self, id: &SessionId) -> &mut ChainSession {
        self.sessions.entry(id.clone()).or_insert_with(|| ChainSession::new(id.clone()))
    }

    fn apply_to_session(&mut self, id: SessionId, event: SessionEvent, at: Time) {
        let session = self.sessions.entry(id.clone()).or_insert_with(|| ChainSession::new(id.clone()));
        match event {
            SessionEvent::Began(parentage) => self.begin_session(id, parentage),
            SessionEvent::Dropped => {
                self.sessions.shift_remove(&id);
                self.current = self.sessions.last().map_or(&self.id.0, |(last, _)| last).clone();
            }
            SessionEvent::TranscriptFound(path) => session.transcript = Some(path),
            SessionEvent::Measured(usage, limit) => {
                let before = std::mem::replace(&mut session.usage, usage);
                let size = usage.tokens.filter(|_| usage.tokens != before.tokens).zip(limit);
                self.timeline.extend(size.map(|(tokens, limit)| (at, Happening::Context { tokens, limit })));
                self.worked_at =
                    self.worked_at.max((usage.tool_calls != before.tool_calls && usage.tool_calls > 0).then_some(at));
                if before.cost_usd.is_some() && usage.cost_usd > before.cost_usd {
                    let later = self.sessions.values_mut().rev().take_while(|later| later.id != id);
                    let copies = later.filter(|later| later.parentage.copy_of.as_ref() == Some(&id));
                    copies.for_each(|copy| copy.copied_usd = copy.copied_usd.or(before.cost_usd));
                }
            }
            SessionEvent::CostSettled(usd) => session.usage = session.usage.with_cost(Some(usd)),
            SessionEvent::Inherited(inherited) => session.inherited = Some(inherited),
            SessionEvent::UserSaid(said) => session.said.push(said),
            SessionEvent::AgentSaid(reply) => session.last_reply = reply,
            SessionEvent::AnswerKept(answer) => session.kept_answer = Some(answer),
            SessionEvent::DialogOpened(question) => session.dialog = Some(question),
            SessionEvent::Declared(checkpoint) => session.declared.push(checkpoint),
        }
    }

    fn begin_session(&mut self, id: SessionId, parentage: Parentage) {
        let copied =
            parentage.copy_of.as_ref().and_then(|original| self.sessions.get(original)).map(|it| it.said.clone());
        let is_by_reset = parentage.copy_of.is_none() && parentage.planned_in.is_none();
        if let Some(request) = parentage.created_by.as_ref().filter(|_| is_by_reset) {
            // A launched session has taken over only once the engine has seen it work.
            let in_place = self.requests.get_mut(request).filter(|record| record.request.launch.is_none());
            in_place.into_iter().for_each(|record| Arc::make_mut(record).created = Some(id.clone()));
        }
        let session = self.session_mut(&id);
        session.parentage = parentage;
        session.said.splice(..0, copied.unwrap_or_default());
        self.current = id;
    }

    fn add_request(&mut self, request: Request) {
        let (id, session) = (request.id.clone(), self.session_mut(&request.session));
        session.claimant = Some(id.clone());
        self.worked_at = self.worked_at.max(Some(request.created_at));
        self.promised.extend(request.launch.as_ref().map(|launch| (launch.session.clone(), id.clone())));
        self.requests.insert(id.clone(), Arc::new(RequestRecord::new(request)));
        self.revivals.clear();
        self.add_successor(&id);
    }

    /// The engine can know of a new session before any hook has logged it.
    fn add_successor(&mut self, id: &RequestId) {
        let created = self.requests.get(id).filter(|it| it.request.continues_chain()).and_then(|it| it.created.clone());
        if let Some(session) = created.filter(|session| !self.sessions.contains_key(session)) {
            self.begin_session(session, Parentage { created_by: Some(id.clone()), ..Parentage::default() });
        }
    }

    /// Whether `phase` is worth showing in place of the present one. How the work ended says more than that its process
    /// was closed afterwards.
    pub fn is_new_phase(&self, phase: Phase) -> bool {
        phase != self.phase && !(phase == Phase::Closed && self.phase.is_at_rest())
    }

    fn enter(&mut self, phase: Phase, at: Time) {
        self.left_at = matches!(phase, Phase::Closed | Phase::Died).then(|| self.left_at.unwrap_or(at));
        self.is_dismissed &= phase != Phase::Working;
        self.timeline.extend(self.is_new_phase(phase).then_some((at, Happening::Phase { phase })));
        if self.is_new_phase(phase) || self.phase_since.is_none() {
            (self.phase, self.phase_since) = (phase, Some(at));
        }
    }

    /// Its folder's name serves, unless `is_folder_shared` with another chain.
    pub fn name(&self, is_folder_shared: bool) -> String {
        let folder = self.launched.place.project.file_name().unwrap_or_default().to_string_lossy();
        let suffix = if is_folder_shared { format!("-{}", text::head(self.id.0.as_str(), 4)) } else { String::new() };
        text::one_line(self.labels.given_name.as_ref().unwrap_or(&format!("{folder}{suffix}")))
    }

    /// When anything last happened to it.
    pub fn active_at(&self) -> Option<Time> {
        self.left_at.max(self.phase_since).max(self.worked_at).max(self.began_at)
    }

    /// Whether its work is under way, or was cut short and has been neither taken up nor dismissed.
    pub fn is_unfinished(&self) -> bool {
        self.cut_short.is_some() || (self.should_run && !self.launched.place.is_headless_run())
    }

    /// Whether it has a question that the user has neither answered nor dismissed. The caller of a run has had its own.
    pub fn awaits_answer(&self) -> bool {
        (self.phase == Phase::Question && !self.launched.place.is_headless_run()) || !self.kept_questions.is_empty()
    }

    /// What has happened since the user last sent a prompt, the latest first.
    pub fn since_prompt(&self) -> impl Iterator<Item = &Happening> {
        let said = self.sessions.values().flat_map(|session| &session.said);
        let prompted_at =
            said.filter(|said| matches!(said.kind, SaidKind::Prompt | SaidKind::Reply)).map(|said| said.at).max();
        self.timeline.iter().rev().take_while(move |(at, _)| Some(*at) >= prompted_at).map(|(_, happening)| happening)
    }

    pub fn resume_command(&self) -> String {
        format!("ctxswitch resume {}", text::head(self.id.0.as_str(), 8))
    }
}
