//! The pretend machine that the driver is given. Its process can die at any call, and a guard can be blinded.

use std::cell::{Cell, RefCell, RefMut};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use ctxswitch_rules::answer::{Answer, OpenDialog};
use ctxswitch_rules::budget::{Budget, Percent, QuotaWindow};
use ctxswitch_rules::chain::{Chain, Labels, RequestEvent};
use ctxswitch_rules::checkpoint::{Checkpoint, Faults, Status};
use ctxswitch_rules::clock::{Clock, Steady};
use ctxswitch_rules::drive::{
    self, CheckpointAt, Collected, Job, Logs, Need, Opening, Original, Registered, Seats, Settings, Wait, Waker,
};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::handoff::{Memory, MessageKind, UserMessage};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::limit::{Limit, Tokens};
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::place::{Nomination, Place, SeatId};
use ctxswitch_rules::reset::{
    self, Cause, Deadline, FirstPrompt, Launch, OldSession, Reason, Records, Request, TabRoute,
};
use ctxswitch_rules::seat::{ContextSize, Ending, Fact, Seat, Session, Spending, Survey, Threshold};
use ctxswitch_rules::watcher::{Attention, RetryPolicy, Review, UsageLimit};
use ctxswitch_rules::*;
use serde_json::json;

use super::play::Supervisor;
use super::script::{AtLimit, Guard, Happening, Route};
use super::world::{DEADLINE, HARD_LIMIT, LAG, LIMIT, NO_PROGRESS, TAB, Tab, World};

/// A process is ended after so many calls, so that a schedule which would go on for ever fails.
const MAX_STEPS: u32 = 400_000;

/// What a process's death unwinds with.
pub struct Killed;

#[derive(Clone, Copy)]
pub enum Actor<'a> {
    /// A hook or a command. No time passes within it.
    Brief,
    /// It only judges what `status` would say, and cannot die.
    Observer,
    Supervisor,
    /// The supervisor's thread that runs a request.
    Request(&'a Supervisor),
}

pub struct Sim<'a> {
    pub world: RefCell<&'a mut World>,
    pub actor: Actor<'a>,
    /// How long a brief process thinks that it has waited.
    waited: Cell<Duration>,
}

impl<'a> Sim<'a> {
    pub fn new(world: &'a mut World, actor: Actor<'a>) -> Self {
        Self { world: world.into(), actor, waited: Cell::default() }
    }

    /// One call, before which the process can die.
    pub fn step(&self) -> RefMut<'_, &'a mut World> {
        let mut world = self.world.borrow_mut();
        let dies = match self.actor {
            Actor::Observer => false,
            Actor::Brief => {
                world.hook_dies_in.take_if(|calls| std::mem::replace(calls, calls.saturating_sub(1)) == 0).is_some()
            }
            Actor::Supervisor | Actor::Request(_) => {
                world.steps += 1;
                let is_restless = world.steps > MAX_STEPS;
                world.require(!is_restless, "the supervisor never sleeps");
                let is_due = world
                    .supervisor_dies_in
                    .take_if(|calls| std::mem::replace(calls, calls.saturating_sub(1)) == 0)
                    .is_some();
                is_due || world.kill_due || Some(world.steps - 1) == world.kill_at || is_restless
            }
        };
        if dies {
            drop(world);
            std::panic::resume_unwind(Box::new(Killed));
        }
        world
    }
}

impl Clock for Sim<'_> {
    fn now(&self) -> Time {
        self.world.borrow().wall()
    }

    fn steady(&self) -> Steady {
        Steady(Duration::from_millis(self.world.borrow().now as u64) + self.waited.get())
    }

    fn sleep(&self, duration: Duration) {
        let (mut world, millis) = (self.step(), duration.as_micros().div_ceil(1000) as i64);
        match self.actor {
            Actor::Brief | Actor::Observer => self.waited.set(self.waited.get() + Duration::from_secs(60)),
            Actor::Supervisor => world.pass(millis),
            Actor::Request(supervisor) => {
                world.pass(millis);
                supervisor.meanwhile(&mut world);
            }
        }
    }
}

fn checkpoint(status: Status) -> Checkpoint {
    static ALL: LazyLock<[Checkpoint; 3]> = LazyLock::new(|| {
        ["continue", "waiting", "done"].map(|status| {
            let preparation = json!({"quiescent": true, "active_tools": [], "workers": [], "waits": []});
            let json = json!({"task": "a", "next_action": "b", "status": status, "preparation": preparation});
            Checkpoint::parse(&json.to_string()).unwrap()
        })
    });
    ALL.iter().find(|checkpoint| checkpoint.status == status).unwrap().clone()
}

impl drive::World for Sim<'_> {
    type Store = Self;

    fn store(&self) -> &Self {
        self
    }

    fn settings(&self) -> Settings {
        let (world, deadline) = (self.world.borrow(), Deadline::new(DEADLINE).unwrap());
        let setup = world.setup;
        Settings {
            limit: Threshold { rearm: setup.rearm && !world.breaks(Guard::Rearm), ..LIMIT },
            hard_limit: (setup.has_hard_limit && !world.breaks(Guard::HardLimit))
                .then_some(Limit::Tokens(Tokens(HARD_LIMIT))),
            budget: Budget {
                usd: setup.budget.map(f64::from),
                time: None,
                resets: None,
                share: None,
                no_progress: Some(NO_PROGRESS),
                quota: world.ledger.quota_ends_at.filter(|_| !world.breaks(Guard::Quota)).map(|_| Percent(80.0)),
            },
            reset: reset::Policy {
                idle_deadline: deadline,
                clear_deadline: deadline,
                ack_deadline: deadline,
                ..Default::default()
            },
            retry: RetryPolicy {
                enabled: !world.breaks(Guard::Retry),
                first_wait: DEADLINE / 8,
                give_up: DEADLINE * 40,
            },
            in_place: !setup.launches,
            keep_going: setup.keep_going,
            fresh_tasks: false,
            keep_prompts: true,
            revive: setup.revive,
            deny_after: (setup.denies && !world.breaks(Guard::Denial)).then_some(DEADLINE / 2),
            is_sound: true,
        }
    }

    fn check_config(&self) -> Result<()> {
        Ok(())
    }

    fn config_notices(&self) -> Vec<(String, bool)> {
        Vec::new()
    }

    fn uptime(&self) -> Uptime {
        let world = self.world.borrow();
        Uptime::default() + Duration::from_millis((world.now - world.booted_at) as u64)
    }

    fn registered(&self, seat: &Seat) -> Option<Registered> {
        let world = self.step();
        let session = if world.breaks(Guard::SameSession) { seat.session.id.clone() } else { world.session() };
        world.is_alive(seat.id).then(|| Registered { session, activity: world.activity() })
    }

    fn is_abandoned(&self, _: &Seat) -> bool {
        false
    }

    fn is_spare(&self, _: &Seat) -> bool {
        false
    }

    fn is_background(&self, _: &Seat) -> bool {
        false
    }

    fn original_of(&self, fork: &SessionId, seat: SeatId, _: &Place) -> Option<Original> {
        let original = drive::recall_seat(self, seat, self.now()).ok();
        original.filter(|it| it.session.id != *fork && it.session.has_past()).map(|seat| Original::Moved(seat.into()))
    }

    fn labels(&self, _: &Seat) -> Labels {
        Labels { terminal: Some("tty".into()), ..Labels::default() }
    }

    fn ending_of(&self, _: &Seat) -> Option<Ending> {
        None
    }

    fn last_input_at(&self, _: &Path) -> Option<Time> {
        let world = self.step();
        Some(if world.breaks(Guard::ModeChange) { Time::default() } else { world.claude.keyed_at_wall })
    }

    fn open_in(&self, _: &Chain) -> Option<Pid> {
        let world = self.step();
        (!world.claude.exited || world.is_starting).then_some(Pid(1))
    }

    fn restorer_of(&self, _: &Chain) -> Option<String> {
        None
    }

    fn check_access(&self, _: &Seat, need: Need) -> Result<(), Attention> {
        let mut world = self.step();
        (need == Need::ReadHandoff && matches!(self.actor, Actor::Brief))
            .then(|| world.ledger.forced_at = world.agent.tokens);
        Ok(())
    }

    fn survey(&self, _: &Seat) -> Survey {
        let world = self.step();
        // Only the mod gives a cost. Elsewhere it comes from the transcripts.
        let cost_usd = world.metered_cost().filter(|_| world.setup.route == Route::Native);
        let quota =
            Vec::from_iter(world.ledger.quota_ends_at.map(|ends_at| QuotaWindow { used: Percent(81.0), ends_at }));
        Survey { cost_usd, quota, compacts_at: Some(Tokens(10_000_000)), ..Survey::default() }
    }

    fn spending(&self, session: &Session) -> Spending {
        let world = self.step();
        let usd = world.metered_cost().filter(|_| session.id == world.session());
        Spending { usd: usd.unwrap_or(session.spending.usd), files: Vec::new() }
    }

    fn open_dialog(&self, seat: &Seat) -> Option<OpenDialog> {
        self.step().dialog_as_seen(seat)
    }

    fn answer(&self, seat: &Seat, dialog: &OpenDialog, answer: &Answer) -> bool {
        self.step().take_answer(seat, dialog, answer)
    }

    fn is_under_agent(&self) -> bool {
        let world = self.step();
        world.speaker.as_ref().is_some_and(|speaker| speaker.is_agent) && !world.breaks(Guard::Agents)
    }

    fn reach_by_keys(&self, _: &Seat) -> Result<(reset::Route, Probe, Box<dyn Backend + '_>)> {
        Err(Error::refused("it has no pane", ""))
    }

    fn end_commands_of(&self, _: SeatId) -> usize {
        0
    }

    fn has_met_goal(&self, _: &Session) -> bool {
        self.step().breaks(Guard::Evidence)
    }

    fn show_wait(&self, _: &Seat, _: Option<Wait>) {}

    fn measure(&self, session: &mut Session) {
        let world = self.step();
        session.transcript_read = 1;
        (world.agent.tokens > 0)
            .then(|| session.measure(ContextSize { tokens: Tokens(world.agent.tokens), at: world.wall() }));
    }

    fn skip_transcript(&self, _: &mut Session) {}

    fn baseline(&self, _: &Session) -> Option<Tokens> {
        None
    }

    /// A position in the transcript is kept as a time. For the supervisor, only hooks are a sign of life.
    fn transcript_length(&self, _: &Session) -> Option<u64> {
        Some(self.step().now as u64).filter(|_| matches!(self.actor, Actor::Brief))
    }

    fn unanswered(&self, _: &Place, _: &SessionId) -> Option<Option<PathBuf>> {
        (self.step().agent.tokens == 0).then_some(None)
    }

    fn is_copy(&self, _: &SessionId, of: &Session) -> bool {
        self.step().agent.copy_of.as_ref() == Some(&of.id)
    }

    fn is_clear_queued(&self, request: &Request) -> bool {
        let world = self.step();
        // The old session's transcript goes on showing one that has run.
        let has_run = world.ledger.was_clear_queued && world.ledger.cleared_from.as_ref() == Some(&request.session);
        let waits = request.session == world.session() && world.queued_clear_as_seen().is_some_and(QueuedClear::stands);
        let is_latest = world.requests.last().is_some_and(|latest| latest.made.id == request.id);
        is_latest && (waits || (has_run && !world.breaks(Guard::QueuedClear)))
    }

    fn opening(&self, _: &Session) -> Option<Opening> {
        Some(Opening::Other)
    }

    fn has_tool_result_since(&self, _: &Session, _: Time) -> bool {
        !self.step().agent.has_unread_handoff
    }

    fn has_prompt(&self, _: &Session, _: &Line) -> bool {
        self.step().agent.has_bootstrap
    }

    fn preloaded(&self, _: &Session) -> Option<drive::Reading> {
        let mut world = self.step();
        let is_proved = world.agent.has_seen_note && !world.by_mischance(8);
        super::hooks::whole_read().filter(|_| is_proved || world.breaks(Guard::NoteProof))
    }

    fn end_of_turn(&self, _: &Session) -> Option<Fact> {
        let world = self.step();
        let is_interrupted =
            world.claude.interrupted_at.is_some_and(|at| at + LAG <= world.now) && !world.breaks(Guard::Esc);

        is_interrupted.then_some(Fact::Interrupted).or(world.claude.failure.clone().map(Fact::Failed))
    }

    fn usage_limit(&self, _: &Session) -> Option<UsageLimit> {
        let world = self.step();
        let left = world.claude.limit_ends_at.filter(|_| !world.breaks(Guard::UsageLimit)).map(|at| at - world.now);
        let is_awaited = left.is_some() && world.setup.at_limit != AtLimit::OpensMenu;
        let [resets_in, reset_ago] =
            [1, -1].map(|sign| Duration::from_millis((left.unwrap_or(0) * sign).max(0) as u64));
        Some(UsageLimit { is_awaited, resets_in, reset_ago })
    }

    fn last_words(&self, _: &Session) -> Option<String> {
        None
    }

    fn final_cost(&self, _: &Seat, ended: &SessionId) -> Option<f64> {
        let world = self.step();
        Some(f64::from(
            world.saved.get(ended).filter(|_| world.setup.budget.is_some() && !world.breaks(Guard::Budget))?.cost,
        ))
    }

    fn head_commit(&self, _: &Seat) -> Option<String> {
        None
    }

    fn fingerprint(&self, _: &Place, _: Option<&Path>, _: &Checkpoint) -> Sha256 {
        let world = self.step();
        Sha256::of(
            if world.breaks(Guard::Fingerprint) { world.now } else { world.agent.steps_left.into() }.to_le_bytes(),
        )
    }

    fn has_done_more(&self, _: &Seat, _: &Checkpoint, _: &[&Request]) -> bool {
        false
    }

    fn has_open_tasks(&self, _: &Seat) -> bool {
        true
    }

    fn has_claimed_tasks(&self, _: &Seat) -> bool {
        true
    }

    fn held_tasks(&self, _: &Seat) -> Result<Vec<String>> {
        Ok(vec!["T1".into()])
    }

    fn set_tasks_aside(&self, _: &Seat, _: &[String]) -> Result<()> {
        self.step().ledger.states.insert("question kept");
        Ok(())
    }

    fn take_tasks_up(&self, _: &Seat, _: &[String]) {}

    fn has_ticked_tasks(&self, _: &Seat) -> Result<bool> {
        Ok(false)
    }

    fn review_tasks(&self, _: &Seat) -> Result<Review> {
        unreachable!("no task is ticked")
    }

    fn finished_tasks(&self, _: &Seat) -> Result<Option<usize>> {
        let world = self.step();
        let finished =
            if world.breaks(Guard::Progress) { world.now as usize } else { 20 - world.agent.steps_left as usize };
        Ok((world.setup.keep_going && world.agent.steps_left > 0).then_some(finished))
    }

    fn task_warnings(&self, _: &Seat) -> Vec<String> {
        Vec::new()
    }

    fn next_task_message(&self, _: &Seat) -> String {
        "next".into()
    }

    fn pass_tasks(&self, _: &Path, _: SeatId, _: SeatId) -> Result<Option<String>> {
        Ok(None)
    }

    fn nominate(&self) -> Vec<Nomination> {
        Vec::new()
    }

    fn reach(&self, seat: &Seat) -> Result<(reset::Route, Probe, Box<dyn Backend + '_>)> {
        let (mut backend, is_typed) = (self.backend(seat.id), self.world.borrow().setup.route != Route::Native);
        let probe = match self.actor {
            Actor::Brief => self.step().probe_at_once(),
            _ => backend.probe(reset::CALL_BUDGET).ok(),
        };
        let pane = is_typed.then(|| Pane { socket: String::new(), id: String::new() });
        let route = reset::Route { backend: BackendName::builtin("sim"), pane, passed_over: Vec::new() };
        Ok((route, probe.ok_or_else(|| Error::refused("it cannot be reached", ""))?, backend))
    }

    fn plan_launch(&self, _: &Seat) -> Result<Launch> {
        Ok(Launch {
            opens_nothing: false,
            left_project: None,
            asker: reset::Asker::Session,
            is_foreign: false,
            project: "/".into(),
            session: format!("launched-{}", self.step().now).parse().unwrap(),
            claude: "claude".into(),
            config_dir: None,
            prompt: FirstPrompt::Bootstrap,
            route: TabRoute { launcher: BackendName::builtin("sim"), beside: None },
            timeout: Deadline::new(DEADLINE).unwrap(),
            old: OldSession::End,
        })
    }

    fn read_checkpoint(&self, at: CheckpointAt<'_>) -> Result<Checkpoint, Faults> {
        let status = match at {
            CheckpointAt::Inbox(_) => self.step().inbox.as_ref().and_then(|written| written.status),
            CheckpointAt::Request(_) => Some(Status::Continue),
        };
        status.map(checkpoint).ok_or_else(|| Faults(vec!["invalid".into()]))
    }

    fn offer(&self, id: &RequestId, _: &Checkpoint, _: Waker) -> io::Result<Rc<()>> {
        let disk = &mut self.step().disk;
        if disk.is_full { Err(io::ErrorKind::StorageFull.into()) } else { Ok(disk.hold(id.as_str())) }
    }

    fn await_supervisor(&self, request: &Request, _: Waker) -> Result<(), String> {
        let mut world = self.step();
        let offer = world.disk.hold(request.id.as_str());
        (world.disk.offered, world.rung) = (Some((request.id.clone(), offer)), true);
        Ok(())
    }

    fn job(&self, request: &Request) -> Box<dyn Job + '_> {
        Box::new(SimJob { sim: self, request: request.clone() })
    }

    fn wake(&self, _: SeatId, _: Waker) -> io::Result<()> {
        self.step().rung = true;
        Ok(())
    }

    fn is_installed(&self, _: &Place) -> bool {
        true
    }

    fn announce(&self, notice: &Notice) {
        let mut world = self.step();
        world.trace(|| format!("    notice: {}", notice.detail));
        world.ledger.reported |= notice.needs_user && !world.breaks(Guard::Notices);
        world.ledger.was_ever_reported |= world.ledger.reported;
    }
}

struct SimJob<'a, 'w> {
    sim: &'a Sim<'w>,
    request: Request,
}

impl Job for SimJob<'_, '_> {
    fn backend(&self) -> Box<dyn Backend + '_> {
        self.sim.backend(self.request.seat)
    }

    fn read_transcript(&self) {}

    fn add_transcript(&self, _: &Seat, seen: &mut Telemetry) {
        let (mut world, request) = (self.sim.step(), &self.request);
        let (clear_entered, since) =
            (world.tracked(&request.id).clear_entered, request.transcript_length.unwrap() as i64);
        let claude = &world.claude;
        let is_written = |at: &i64| at + LAG <= world.now;
        let mut inputs =
            claude.heard_at.filter(|at| *at >= since).into_iter().chain(claude.queue.iter().map(|queued| queued.at));
        seen.unseen_input = inputs.any(|at| is_written(&at)).then_some(Sender::User);
        seen.may_run_hooks &= claude.busy;
        seen.queued_clear = world.queued_clear_as_seen().filter(|_| clear_entered);
        match world.setup.broken {
            Some(Guard::LaterInput) => (seen.counts, seen.unseen_input) = (request.snapshot.counts, None),
            Some(Guard::TranscriptInput) => seen.unseen_input = None,
            Some(Guard::Idleness) => seen.activity = Some(Activity::Idle),
            Some(Guard::Workers) if !claude.busy => (seen.workers, seen.activity) = (Vec::new(), Some(Activity::Idle)),
            Some(Guard::Esc) => {}
            _ if claude.interrupted_at.filter(is_written).is_some_and(|at| at >= since) => {
                seen.turn = Turn::Interrupted
            }
            _ => {}
        }
    }

    /// The session's own words are in its transcript. Those of earlier sessions must come from the log.
    fn collect(&self, _: &Chain, before: &Memory, is_late: bool) -> Result<Collected> {
        let work = drive::World::fingerprint(self.sim, &self.request.place, None, &checkpoint(Status::Continue));
        let (world, request) = (self.sim.step(), &self.request);
        let mut memory = if world.breaks(Guard::Memory) { Memory::default() } else { before.clone() };
        let agent = if request.session == world.session() { &world.agent } else { &world.saved[&request.session] };
        let word = |text: &String| UserMessage::new(Time::default(), MessageKind::Prompt, request.number, text.clone());
        memory.words.words.extend(agent.own_words.iter().map(word));
        let text = if is_late && !world.breaks(Guard::LateWork) { "with the late work" } else { "" };
        Ok(Collected { memory, files: vec![("h".into(), text.into())], work, unlisted: None, warning: None })
    }

    fn after_handoff(&self) -> Result<Option<String>> {
        Ok(None)
    }

    fn start_successor(&self, request: &mut Request, records: &mut dyn Records) -> Result<SeatId, Reason> {
        let failed = |why: &str| Reason::new(Cause::LaunchFailed, why);
        request.progress.handoff_sha256 = Some(records.write_handoff(request).map_err(|why| failed(&why))?);
        // The tab's own process logs this, and so a supervisor's death does not keep it out.
        let mut world = self.sim.step();
        let logged =
            Sim::new(&mut world, Actor::Observer).log_of_request(&request.id, RequestEvent::TabStarted(Ok(TAB)));
        logged.map_err(|error| failed(&error.to_string()))?;
        world.tab = Tab::Starting;
        world.soon(0, Happening::TabWorks);
        let deadline = world.now + DEADLINE.as_millis() as i64;
        world.pass_until(deadline, |world| world.tab != Tab::Starting || world.kill_due);
        drop(world);
        self.successor_behind(TAB).1.then_some(TAB).ok_or_else(|| failed("the new session did not answer"))
    }

    fn successor_behind(&self, started: SeatId) -> (SeatId, bool) {
        (started, matches!(self.sim.step().tab, Tab::WorksSince(_)))
    }

    fn end_successor(&self, _: SeatId) -> bool {
        self.sim.step().tab = Tab::None;
        true
    }

    fn keep_old_tab(&self) {}

    fn end_old_process(&self) -> Delivery {
        if !self.sim.is_alive(self.request.seat) {
            return Delivery::Refused("it has ended".into());
        }
        let mut world = self.sim.step();
        world.note_send(true);
        world.check_clear();
        let has_draft = !world.claude.input.is_empty() && !World::is_our_text(&world.claude.input);
        world.require(!has_draft, "a draft was lost with its process");
        world.exit(Some(Ending::Signal));
        Delivery::Sent
    }

    fn close_old_tab(&self) -> Result<(), String> {
        Ok(())
    }
}
