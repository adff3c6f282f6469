//! A model of Claude Code and its user, in virtual time. It knows the truth, and notes each broken invariant.

use std::collections::BTreeMap;

use ctxswitch_core::reset::{Outcome, Request, Stage};
use ctxswitch_core::seat::{Fact, HandoffProgress, Report, Seat, Start, Stop, TaskId};
use ctxswitch_core::{Sender, Time};

pub const BOOTSTRAP: &str = "read the handoff";
/// How far the transcript is behind.
const LAG: i64 = 120;

#[derive(Debug, Clone)]
pub enum Happening {
    /// The user starts typing, and later submits it as this.
    Type(Box<Happening>),
    Erase,
    Prompt,
    /// A `!command`: no prompt hook, and then a turn.
    ShellCommand,
    /// A built-in command: no hook at all.
    LocalCommand,
    ManualClear,
    Notification,
    AgentStarts,
    AgentEnds,
    Picker(bool),
    CopyMode(bool),
    PaneReplaced,
    Exit,
    Corrupt,
    DiskFull(bool),
    /// The wall clock is set by this many milliseconds.
    ClockSteps(i64),
    TurnBegins,
    TurnEnds,
    Settles,
    SessionStarts,
    Pasted(String),
    Entered,
    Acknowledges,
}

pub struct World {
    pub rng: fastrand::Rng,
    pub now: i64,
    wall_offset: i64,
    agenda: BTreeMap<(i64, u32), Happening>,
    planned: u32,
    /// Until then Claude Code takes nothing from its terminal, and what is typed waits in order.
    stalled_until: i64,
    /// The real fold of hook events.
    pub seat: Seat,
    pub session: u32,
    pub input: String,
    pub busy: bool,
    pub queued: bool,
    pub agent: bool,
    pub picker: bool,
    pub copy_mode: bool,
    pub replaced: bool,
    pub exited: bool,
    pub corrupt: bool,
    pub disk_full: bool,
    /// When the transcript first shows input that came after the checkpoint.
    pub transcribed_at: Option<i64>,
    pub acknowledged: bool,
    /// What would survive a crash now.
    pub durable: Request,
    pub corrupt_at_intent: bool,
    clear_entered: bool,
    pub clears: u32,
    bootstraps: u32,
    pub violation: Option<&'static str>,
}

impl World {
    pub fn new(rng: fastrand::Rng, seat: Seat, durable: Request) -> Self {
        Self {
            rng,
            now: 0,
            wall_offset: 0,
            agenda: BTreeMap::new(),
            planned: 0,
            stalled_until: 0,
            seat,
            session: 0,
            input: String::new(),
            busy: true,
            queued: false,
            agent: false,
            picker: false,
            copy_mode: false,
            replaced: false,
            exited: false,
            corrupt: false,
            disk_full: false,
            transcribed_at: None,
            acknowledged: false,
            durable,
            corrupt_at_intent: false,
            clear_entered: false,
            clears: 0,
            bootstraps: 0,
            violation: None,
        }
    }

    pub fn wall(&self) -> Time {
        Time::from_millis(self.now + self.wall_offset)
    }

    /// Mostly short, sometimes as long as a deadline.
    pub fn span(&mut self) -> i64 {
        let most = [20, 20, 100, 100, 600, 3000][self.rng.usize(..6)];
        self.rng.i64(1..most)
    }

    pub fn plan(&mut self, delay: i64, happening: Happening) {
        self.planned += 1;
        self.agenda.insert((self.now + delay, self.planned), happening);
    }

    fn soon(&mut self, at_least: i64, happening: Happening) {
        let delay = at_least + self.span();
        self.plan(delay, happening);
    }

    pub fn pass(&mut self, millis: i64) {
        let until = self.now + millis;
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= until) {
            let ((at, _), happening) = entry.remove_entry();
            self.now = self.now.max(at);
            if self.now < self.stalled_until {
                self.plan(self.stalled_until - self.now, happening);
            } else if !self.exited {
                self.happen(happening);
            }
        }
        self.now = until;
    }

    pub fn require(&mut self, holds: bool, invariant: &'static str) {
        if !holds {
            self.violation.get_or_insert(invariant);
        }
    }

    /// Holds at every step, so a crash at any step leaves a record that forbids a second clear.
    pub fn check_durable(&mut self) {
        let progress = &self.durable.progress;
        let says_sent = progress.stage() >= Stage::ClearIntent
            && progress.end.as_ref().is_none_or(|end| end.outcome != Outcome::NotCleared);
        self.require(says_sent || !self.clear_entered, "a clear was sent, and the durable record allows another");
    }

    pub fn press_enter(&mut self, delay: i64) {
        let ours = ["/clear", BOOTSTRAP].contains(&self.input.as_str());
        self.require(
            ours && !self.picker && !self.replaced,
            "Enter was pressed on something other than our text alone",
        );
        self.clear_entered |= self.input == "/clear";
        if self.now >= self.stalled_until {
            self.plan(delay, Happening::Entered);
            let entered = self.agenda.remove(&(self.now + delay, self.planned));
            // It was typed first, so it is taken first.
            self.agenda.extend(entered.map(|entered| ((self.now + delay, 0), entered)));
            self.stalled_until = self.now + delay;
        }
    }

    fn hook(&mut self, fact: Fact, worker: Option<TaskId>) {
        let report = Report { worker, ..Report::new(format!("s{}", self.session).parse().unwrap(), fact) };
        self.seat.apply(&report, self.wall());
    }

    fn take_input(&mut self, sender: Option<Sender>) {
        sender.into_iter().for_each(|sender| self.hook(Fact::Input(sender), None));
        self.transcribed_at.get_or_insert(self.now + LAG);
        if self.busy { self.queued = true } else { self.happen(Happening::TurnBegins) }
    }

    fn clear(&mut self) {
        (self.session, self.busy, self.transcribed_at) = (self.session + 1, true, None);
        self.soon(0, Happening::SessionStarts);
    }

    fn happen(&mut self, happening: Happening) {
        use Happening::*;
        let agent = || Some(TaskId("a".into()));
        let submits = matches!(happening, Erase | Prompt | ShellCommand | LocalCommand | ManualClear);
        if submits && std::mem::take(&mut self.input).is_empty() {
            return;
        }
        match happening {
            Type(then) => {
                self.input.push('x');
                self.soon(300, *then);
            }
            Erase => {}
            Prompt => self.take_input(Some(Sender::User)),
            ShellCommand => self.take_input(None),
            Notification => self.take_input(Some(Sender::Machine)),
            LocalCommand if !self.busy => {
                (self.busy, self.transcribed_at) = (true, self.transcribed_at.or(Some(self.now + LAG)));
                self.soon(LAG, Settles);
            }
            ManualClear if !self.busy => self.clear(),
            LocalCommand | ManualClear => {}
            AgentStarts => {
                self.agent = true;
                self.hook(Fact::WorkerStarted("agent".into()), agent());
                self.soon(0, AgentEnds);
            }
            AgentEnds => {
                self.agent = false;
                self.hook(Fact::WorkerStopped, agent());
                self.happen(Notification);
            }
            Picker(open) => self.picker = open,
            CopyMode(on) => self.copy_mode = on,
            PaneReplaced => self.replaced = true,
            Exit => (self.exited, self.replaced) = (true, true),
            Corrupt => self.corrupt = true,
            DiskFull(full) => self.disk_full = full,
            ClockSteps(millis) => self.wall_offset += millis,
            TurnBegins => {
                (self.busy, self.queued) = (true, false);
                self.soon(30, TurnEnds);
            }
            TurnEnds => {
                self.hook(Fact::Stopped(Stop::default()), None);
                self.soon(0, Settles);
            }
            // The registry flickers to idle before a queued turn.
            Settles => {
                self.busy = false;
                if self.queued {
                    let flicker = self.rng.i64(3..51);
                    self.plan(flicker, TurnBegins);
                }
            }
            SessionStarts => {
                self.hook(Fact::Started(Start::Clear), None);
                if self.durable.progress.stage() >= Stage::ClearIntent && self.session == 1 {
                    self.seat.session.successor = Some(HandoffProgress::new(self.durable.id.clone(), 1));
                }
                self.soon(0, Settles);
            }
            Pasted(text) if !self.picker => self.input += &text,
            Pasted(_) => {}
            Entered => self.entered(),
            Acknowledges => self.acknowledged = true,
        }
    }

    fn entered(&mut self) {
        match std::mem::take(&mut self.input).as_str() {
            "/clear" => {
                self.clears += 1;
                self.require(
                    self.clears == 1 && self.session == 0,
                    "a session was cleared twice, or the wrong one was",
                );
                self.require(self.transcribed_at.is_none(), "input that the agent had not seen was erased");
                self.require(!self.busy && !self.agent, "a busy session was cleared");
                self.require(!self.corrupt_at_intent, "a session was cleared without a sound checkpoint");
                self.clear();
            }
            BOOTSTRAP => {
                self.bootstraps += 1;
                self.require(
                    self.bootstraps == 1 && self.session == 1,
                    "a bootstrap went twice, or to the wrong session",
                );
                self.seat.session.successor.iter_mut().for_each(|successor| successor.submitted = true);
                self.take_input(Some(Sender::Own));
                if self.rng.u8(..10) > 0 {
                    self.soon(0, Happening::Acknowledges);
                }
            }
            _ => self.take_input(Some(Sender::Own)),
        }
    }
}
