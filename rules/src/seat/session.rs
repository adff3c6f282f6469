//! One conversation of a seat. Readings live here, so none outlives a clear.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::ask::Progress;
use super::fact::{CallId, Fact, Report, Start, ToolUse, TurnId};
use super::spending::Spending;
use super::successor::HandoffProgress;
use crate::budget::Tally;

use crate::limit::Tokens;
use crate::place::{ChainId, Mode};
use crate::reset::Request;
use crate::{Counts, RequestId, Sender, SessionId, Time, Turn};

/// The size of the context, and when it had that size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContextSize {
    pub tokens: Tokens,
    pub at: Time,
}

/// How well the size of the context can be read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metering {
    /// Whether the transcript's latest reply has no usage, as with some gateways.
    pub is_blank: bool,
    /// Whether a reply took several iterations. Only the transcript then has the size of one; the rest give their sum.
    pub has_iterations: bool,
    /// Tool boundaries and Stops since the last reading, at which there was known to be none.
    pub steps_unmeasured: u8,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: SessionId,
    pub chain: ChainId,
    /// Whether its SessionStart or a prompt has been acted on in this process.
    pub has_begun: bool,
    /// Whether it began empty, at startup or by a clear.
    pub began_empty: bool,
    /// Whether it began with a clear in plan mode, and it is still to be seen whether an approved plan was the cause.
    pub may_follow_plan: bool,
    pub transcript: Option<PathBuf>,
    pub cwd: Option<PathBuf>,
    pub mode: Option<Mode>,
    pub turn: Turn,
    pub turn_id: Option<TurnId>,
    /// Whether a hook of ours has ended that turn at a tool boundary.
    #[serde(default)]
    is_cut: bool,
    /// How many turns have begun, with a prompt hook or without.
    turns: u64,
    pub counts: Counts,
    /// How many inputs the model has been given. A prompt typed mid-turn fires its hook before that.
    pub delivered: u64,
    /// When a prompt was last delivered in the middle of a turn.
    delivered_late_at: Option<Time>,
    /// When the latest input came.
    pub input_at: Option<Time>,
    pub tools: Vec<ToolUse>,
    /// The latest call of a working tool that has ended.
    #[serde(default)]
    pub last_work: Option<CallId>,
    /// Whether the latest batch of calls gave the agent's final answer.
    #[serde(default)]
    pub has_answered_by_tool: bool,
    pub dialog: bool,
    /// Whether the user has pressed Esc and not spoken since, or an API error has ended the latest turn.
    pub halted: bool,
    /// Whether it was the error, which any new turn makes good.
    halted_by_error: bool,
    /// Whether a notification, a schedule or a teammate has set the agent to work again since that Esc.
    woken_after_esc: bool,
    /// The kind of API error that ended the last turn.
    pub failure: Option<String>,
    pub reading: Option<ContextSize>,
    pub metering: Metering,
    /// The size of the first reply's context, once it is known.
    pub baseline: Option<Tokens>,
    /// The first size that we happened to read, for when there is no transcript.
    pub first_reading: Option<Tokens>,
    /// The higher of two estimates: Claude Code's own, summed over the processes that have run this session, and
    /// `spending`.
    pub cost_usd: Option<f64>,
    #[serde(default)]
    pub spending: Spending,
    /// The part of that which this process does not count.
    uncounted_usd: f64,
    /// How many resets its chain had had when this process took the session up.
    pub earlier_resets: u32,
    /// What the chain has used beside this session.
    pub tally: Tally,
    /// How long the transcript was when it was last read.
    pub transcript_read: u64,
    /// Whether a `/handoff` was acted on while it was still in Claude Code's queue.
    pub handoff_spent: bool,

    pub successor: Option<HandoffProgress>,
}

impl Session {
    const MAX_TOOLS: usize = 64;
    /// Files are stamped by a clock that moves in ticks.
    const FILE_CLOCK_LAG: Duration = Duration::from_millis(10);

    pub(super) fn new(id: SessionId) -> Self {
        Self {
            chain: ChainId(id.clone()),
            id,
            has_begun: false,
            began_empty: false,
            may_follow_plan: false,
            transcript: None,
            cwd: None,
            mode: None,
            turn: Turn::Over,
            turn_id: None,
            is_cut: false,
            turns: 0,
            counts: Counts::default(),
            delivered: 0,
            delivered_late_at: None,
            input_at: None,
            tools: Vec::new(),
            last_work: None,
            has_answered_by_tool: false,
            dialog: false,
            halted: false,
            halted_by_error: false,
            woken_after_esc: false,
            failure: None,
            reading: None,
            metering: Metering::default(),
            baseline: None,
            first_reading: None,
            cost_usd: None,
            spending: Spending::default(),
            uncounted_usd: 0.0,
            earlier_resets: 0,
            tally: Tally::default(),
            transcript_read: 0,

            handoff_spent: false,

            successor: None,
        }
    }

    fn inputs(&self) -> u64 {
        self.counts.user_inputs + self.counts.other_inputs
    }

    pub(crate) fn progress(&self) -> Progress {
        Progress { delivered: self.delivered, turns: self.turns, work: self.counts.work }
    }

    /// Whether a prompt has fired its hook and not yet reached the model.
    pub fn has_undelivered_input(&self) -> bool {
        self.delivered < self.inputs()
    }

    /// Whether a checkpoint file of this age lacks input. Until the agent has done some work, the file is the
    /// operator's, and there is nothing for it to lack.
    pub fn has_input_since(&self, written: Time) -> bool {
        let running = self.tools.iter().filter(|call| call.is_work).count() as u64;
        let has_worked = !self.began_empty || self.counts.work > running;
        self.has_undelivered_input()
            || self.delivered_late_at.is_some_and(|at| at >= written)
            || (has_worked && self.input_at.is_some_and(|at| at > written + Self::FILE_CLOCK_LAG))
    }

    /// What it has done about its handoff, if `request` created it.
    pub fn successor_of(&self, request: &RequestId) -> Option<&HandoffProgress> {
        self.successor.as_ref().filter(|successor| successor.request == *request)
    }

    /// Whether `request` was made for this session, or created it.
    pub fn is_part_of(&self, request: &Request) -> bool {
        request.session == self.id || self.successor_of(&request.id).is_some()
    }

    pub(crate) fn works_in_spite_of_esc(&self) -> bool {
        self.halted && self.woken_after_esc
    }

    /// Whether it has fired only the hooks that can come before its SessionStart and its first prompt.
    pub fn is_starting(&self) -> bool {
        !self.has_begun && self.turns == 0 && self.inputs() == 0
    }

    /// Whether there is anything that a fork could take over.
    pub fn has_past(&self) -> bool {
        self.counts != Counts::default() || self.successor.is_some()
    }

    pub fn is_planning(&self) -> bool {
        self.mode.as_ref().is_some_and(|mode| mode.is("plan"))
    }

    /// The request that cleared this session, while neither its bootstrap nor the user has come.
    pub fn awaited_bootstrap(&self) -> Option<&RequestId> {
        self.open_handoff().filter(|successor| !successor.submitted).map(|successor| &successor.request)
    }

    /// Whether it has had its bootstrap and has not read its handoff. A prompt that the user types here ends that too.
    pub fn has_unread_handoff(&self) -> bool {
        self.open_handoff().is_some_and(|successor| successor.submitted)
    }

    /// The request through which the user's earlier words come to it.
    pub fn parent(&self) -> Option<&RequestId> {
        self.successor.as_ref().filter(|successor| !successor.is_foreign).map(|successor| &successor.request)
    }

    fn open_handoff(&self) -> Option<&HandoffProgress> {
        self.successor
            .as_ref()
            .filter(|successor| !successor.has_been_read && self.counts.user_inputs <= successor.queued_prompts)
    }

    /// Readings count in the order in which they are taken, whatever the clock says.
    pub fn measure(&mut self, reading: ContextSize) {
        self.reading = Some(reading);
        self.first_reading.get_or_insert(reading.tokens);
        self.metering.steps_unmeasured = 0;
    }

    /// Takes a figure from the status line or from inside Claude Code, which can be the sum of several iterations.
    pub fn measure_unless_summed(&mut self, tokens: Option<Tokens>, at: Time) {
        if let Some(tokens) = tokens.filter(|tokens| tokens.0 > 0 && !self.metering.has_iterations) {
            self.measure(ContextSize { tokens, at });
        }
    }

    /// A figure below the last one is from a process that has begun to count afresh. A reading can be a little late.
    pub fn note_cost(&mut self, reported: Option<f64>) {
        let (Some(reported), known) = (reported, self.cost_usd.unwrap_or(0.0)) else { return };
        // What the transcripts show of earlier processes is in Claude Code's figure too, or else in `spending`.
        let is_reported_before = known > self.spending.usd;
        if self.uncounted_usd == 0.0 && !self.began_empty && is_reported_before && reported < known / 2.0 {
            self.uncounted_usd = known;
        }
        self.cost_usd = Some(known.max(self.uncounted_usd + reported));
    }

    pub fn note_spending(&mut self, spending: Spending) {
        self.cost_usd = self.cost_usd.into_iter().chain(Some(spending.usd).filter(|usd| *usd > 0.0)).reduce(f64::max);
        self.spending = spending;
    }

    /// How many resets the chain has had.
    pub fn resets(&self) -> u32 {
        self.successor.as_ref().map_or(0, |successor| successor.resets).max(self.earlier_resets)
    }

    /// What the chain has used, this session included.
    pub fn chain_tally(&self) -> Tally {
        self.tally.plus(self.cost_usd)
    }

    /// A hook has ended the turn at a tool boundary. No event follows that, unless the hook's reply is lost.
    pub fn cut_turn(&mut self) {
        (self.turn, self.counts.stops, self.is_cut) = (Turn::Over, self.counts.stops + 1, true);
    }

    /// A hook gives the model words of the user's that came as no prompt.
    pub(crate) fn hear_user(&mut self, now: Time) {
        (self.counts.user_inputs, self.delivered) = (self.counts.user_inputs + 1, self.delivered + 1);
        (self.input_at, self.delivered_late_at) = (Some(now), Some(now));
    }

    pub(crate) fn is_halted_by_user(&self) -> bool {
        self.halted && !self.halted_by_error
    }

    /// Goes on from what was last noted of a record that has been lost, with one input more for whatever came since.
    pub(super) fn take_up(&mut self, turn: Turn, counts: Counts, halted_by_user: bool) {
        (self.has_begun, self.turn, self.counts) = (true, turn, counts);
        self.counts.other_inputs += 1;
        self.delivered = self.inputs();
        self.halted_by_error = turn == Turn::Failed && !halted_by_user;
        self.halted = halted_by_user || self.halted_by_error;
    }

    pub(super) fn shift_times(&mut self, shift: impl Fn(Time) -> Time) {
        (self.input_at, self.delivered_late_at) = (self.input_at.map(&shift), self.delivered_late_at.map(&shift));
    }

    pub(super) fn apply(&mut self, report: &Report, now: Time) {
        self.mode = report.mode.clone().or(self.mode.take());
        self.cwd = report.cwd.clone().or(self.cwd.take());
        self.transcript = report.transcript.clone().or(self.transcript.take());
        match &report.fact {
            Fact::Started(Start::Compact) => {
                self.reading = None;
            }
            Fact::Started(start) => self.began_empty = matches!(start, Start::Startup | Start::Clear),
            Fact::Input(sender) => {
                match sender {
                    Sender::User => (self.counts.user_inputs, self.halted) = (self.counts.user_inputs + 1, false),
                    _ => self.counts.other_inputs += 1,
                }
                // A prompt that waited behind the clear starts the session as the bootstrap would have.
                if let Some(successor) = &mut self.successor {
                    successor.submitted |= (1..=successor.queued_prompts).contains(&self.counts.user_inputs);
                }
                self.input_at = Some(now);
                self.tally.began_at.get_or_insert(now);
                self.outlive_error();
                self.enter_turn(report);
                self.woken_after_esc = self.halted;
                // A machine's input fires its hook when it is delivered, and the user's when it is queued.
                if *sender == Sender::Machine && self.has_undelivered_input() {
                    (self.delivered, self.delivered_late_at) = (self.delivered + 1, Some(now));
                }
            }
            Fact::ToolBegan(call) => {
                self.enter_turn(report);
                self.count(call);
                if self.tools.len() < Self::MAX_TOOLS {
                    self.tools.push(call.clone());
                }
            }
            Fact::BatchEnded(calls) => {
                self.enter_turn(report);
                self.last_work = calls.iter().rfind(|it| it.is_work).map(|it| it.id.clone()).or(self.last_work.take());
                self.has_answered_by_tool = calls.iter().any(|call| call.is_answer);
                let began = std::mem::take(&mut self.tools);
                calls.iter().filter(|call| began.iter().all(|b| b.id != call.id)).for_each(|call| self.count(call));
                self.dialog = false;
                if self.has_undelivered_input() {
                    (self.delivered, self.delivered_late_at) = (self.inputs(), Some(now));
                }
            }
            Fact::Dialog => self.dialog = true,
            // The end of that turn has been counted.
            Fact::Stopped(_) if self.is_cut && report.turn == self.turn_id => self.is_cut = false,
            Fact::Stopped(_) => self.end_turn(report, Turn::Over),
            Fact::Interrupted => self.end_turn(report, Turn::Interrupted),
            Fact::Failed(failure) => {
                self.end_turn(report, Turn::Failed);
                self.failure = Some(failure.kind.clone());
            }
            Fact::Compacting => self.counts.compactions += 1,
            _ => {}
        }
    }

    fn count(&mut self, call: &ToolUse) {
        self.counts.work += u64::from(call.is_work);
    }

    fn outlive_error(&mut self) {
        self.halted &= !std::mem::take(&mut self.halted_by_error);
    }

    /// A new turn opens with everything that was queued. It can start without any prompt hook.
    fn enter_turn(&mut self, report: &Report) {
        let is_new = match (&report.turn, &self.turn_id) {
            (Some(reported), Some(current)) => reported != current,
            _ => self.turn != Turn::Running,
        };
        if report.turn.is_some() && !matches!(report.fact, Fact::Input(_)) {
            // With no prompt hook, a new turn comes from the user's `!command`. A teammate's message keeps the old id.
            (self.halted, self.halted_by_error) = (self.halted && !is_new, self.halted_by_error && !is_new);
            self.woken_after_esc |= self.halted && !self.halted_by_error;
        }
        if is_new {
            (self.delivered, self.turns) = (self.inputs(), self.turns + 1);
            self.tools.clear();
            self.dialog = false;
            self.failure = None;
        }
        (self.turn, self.is_cut) = (Turn::Running, false);
        self.turn_id = report.turn.clone().or(self.turn_id.take());
    }

    fn end_turn(&mut self, report: &Report, how: Turn) {
        self.enter_turn(report);
        self.turn = how;
        if how != Turn::Over {
            self.halted_by_error = how == Turn::Failed && (self.halted_by_error || !self.halted);
            self.woken_after_esc &= self.halted;
            self.halted = true;
        }
        self.counts.stops += 1;
        self.tools.clear();
        self.dialog = false;
    }
}
