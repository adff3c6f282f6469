//! A pretend repository, list and workers for a shift. Its driver can be killed at any call, with all of its jobs.

use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ctxswitch_rules::Time;
use ctxswitch_rules::drive::Site;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::notice::Topic;
use ctxswitch_rules::place::ChainId;
use ctxswitch_rules::shift::*;

use crate::machine::Killed;

/// What is hidden from the shift, to show that the invariants can fail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Blind {
    Check,
    Order,
    /// That a move is on record before it is made.
    Intent,
    Cost,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Nature {
    Easy,
    Conflicts,
    /// It passes alone, and fails beside this task until its worker has mended that.
    Clashes(usize),
    NeverPasses,
    DoesNothing,
    Asks,
}

pub struct Task {
    pub nature: Nature,
    pub after: Vec<usize>,
    pub is_struck: bool,
    pub version: u32,
}

pub struct Agent {
    pub task: usize,
    pub doing: Doing,
    pub is_alive: bool,
    pub steps_left: u32,
    pub usd: f64,
    /// How often it has been sent back.
    pub mends: u32,
    pub has_asked: bool,
}

/// The tasks that a commit holds, each with whether its worker has mended it.
pub type Tree = BTreeMap<usize, bool>;

#[derive(Default)]
pub struct Ground {
    pub now: i64,
    pub blind: Option<Blind>,
    pub shift: Arc<Shift>,
    pub tasks: Vec<Task>,
    pub is_list_broken: bool,
    pub agents: BTreeMap<Desk, Agent>,
    pub worktrees: BTreeSet<Desk>,
    /// Each commit's name is its place here.
    pub commits: Vec<Tree>,
    /// The commits that the branch has pointed at.
    pub history: Vec<usize>,
    pub is_checked_out: bool,
    pub allowance: Option<Allowance>,
    /// Each job with when it is done, and its outcome once it is. The driver can die between the two.
    pub jobs: Vec<(i64, Job, Option<Outcome>)>,
    pub calls: u32,
    pub kill_at: Option<u32>,
    pub is_flaky: bool,
    pub seen: BTreeSet<&'static str>,
    pub violation: Option<&'static str>,
    pub rng: fastrand::Rng,
}

pub fn key(task: usize) -> TaskKey {
    TaskKey(task.to_string())
}

fn commit(place: usize) -> Commit {
    Commit(place.to_string())
}

impl Ground {
    pub fn time(&self) -> Time {
        Time::from_millis(self.now)
    }

    pub fn require(&mut self, holds: bool, invariant: &'static str) {
        self.violation = self.violation.or((!holds).then_some(invariant));
    }

    pub fn log(&mut self, event: ShiftEvent) {
        // As on disk.
        let (at, event) = (self.time(), serde_json::from_str(&serde_json::to_string(&event).unwrap()).unwrap());
        Arc::make_mut(&mut self.shift).apply(at, event);
    }

    pub fn tip(&self) -> usize {
        *self.history.last().unwrap()
    }

    fn passes(&self, tree: &Tree) -> bool {
        tree.iter().all(|(task, is_mended)| match self.tasks[*task].nature {
            Nature::NeverPasses => false,
            Nature::Clashes(other) => *is_mended || tree.get(&other).is_none_or(|is_mended| *is_mended),
            _ => true,
        })
    }

    pub fn plan(&self) -> Plan {
        let planned = |(number, task): (usize, &Task)| {
            let after = task.after.iter().copied().map(key).filter(|_| self.blind != Some(Blind::Order)).collect();
            let listed = if task.is_struck { Listed::Settled } else { Listed::Open };
            let (title, text, context) = (String::new(), task.version.to_string(), String::new());
            (key(number), Planned { title, text, context, section: Sha256::of(""), after, listed, has_parts: false })
        };
        Plan { tasks: self.tasks.iter().enumerate().map(planned).collect() }
    }

    fn check(&mut self, tree: Tree, work: Sha256) -> Outcome {
        if !self.passes(&tree) && self.blind != Some(Blind::Check) {
            self.seen.insert("check failed");
            return Outcome::SetBack(Setback { kind: SetbackKind::Check, output: String::new(), work });
        }
        self.commits.push(tree);
        Outcome::Passed { from: commit(self.tip()), to: commit(self.commits.len() - 1), change: Change::default() }
    }

    /// Does what the real job does.
    pub fn perform(&mut self, job: &Job) -> Outcome {
        let (desk, mut tree) = (job.key().desk, self.commits[self.tip()].clone());
        let number = |task: &TaskKey| task.0.parse::<usize>().unwrap();
        if self.is_flaky && self.rng.u8(..8) == 0 && !matches!(job, Job::Suspend { .. } | Job::Retire(_)) {
            return Outcome::Failed("bad luck".into());
        }
        match job {
            Job::Start { task, .. } => {
                let task = number(task);
                let has_other = self
                    .agents
                    .iter()
                    .any(|(other, it)| it.task == task && it.is_alive && *other != desk && it.doing == Doing::Working);
                let is_retiring = self
                    .shift
                    .retiring
                    .iter()
                    .any(|it| self.agents.get(&it.attempt.desk).is_some_and(|it| it.task == task));
                self.require(!has_other || is_retiring, "one worker: a task has two");
                let steps_left = self.rng.u32(1..12);
                let fresh = Agent {
                    task,
                    doing: Doing::Working,
                    is_alive: true,
                    steps_left,
                    usd: 0.0,
                    mends: 0,
                    has_asked: false,
                };
                self.agents.entry(desk.clone()).or_insert(fresh);
                self.worktrees.insert(desk.clone());
                Outcome::Started(ChainId(desk.0.parse().unwrap()), commit(self.tip()))
            }
            Job::Wake { errand, .. } => {
                let agent = self.agents.get_mut(&desk).unwrap();
                let is_first = !self.shift.parked_before.keys().any(|task| number(task) == agent.task);
                if !agent.is_alive && agent.usd == 0.0 && is_first {
                    self.seen.insert("unsaved");
                    return Outcome::Unsaved;
                }
                agent.mends += u32::from(*errand == ctxswitch_rules::watcher::Errand::Rework);
                (agent.is_alive, agent.doing, agent.steps_left) = (true, Doing::Working, agent.steps_left.max(1));
                Outcome::Done
            }
            Job::Try { task, last, .. } => {
                let (task, mends) = (number(task), self.agents[&desk].mends);
                let work = Sha256::of(mends.to_le_bytes());
                match self.tasks[task].nature {
                    _ if last.as_ref().is_some_and(|last| last.work == work) => Outcome::Unchanged,
                    Nature::DoesNothing => Outcome::Unchanged,
                    Nature::Conflicts if mends == 0 && !tree.is_empty() => {
                        self.seen.insert("conflict");
                        Outcome::SetBack(Setback {
                            kind: SetbackKind::Conflict(Vec::new()),
                            output: String::new(),
                            work,
                        })
                    }
                    _ => {
                        let was_there = tree.insert(task, mends > 0).is_some();
                        self.require(!was_there, "the branch passes: a task lands twice");
                        self.check(tree, work)
                    }
                }
            }
            Job::Revert { task, .. } => {
                tree.remove(&number(task));
                self.check(tree, Sha256::of(""))
            }
            Job::Move { planned, is_stale, .. } => {
                let [from, to] = [&planned.from, &planned.to].map(|commit| commit.0.parse::<usize>().unwrap());
                if self.history.contains(&to) && self.blind != Some(Blind::Intent) {
                    return Outcome::Done;
                } else if from != self.tip() || *is_stale {
                    return Outcome::Outrun;
                } else if self.is_checked_out {
                    self.seen.insert("held");
                    return Outcome::Held("it is checked out".into());
                }
                self.history.push(to);
                let (task, new) = (number(&planned.task), self.commits[to].clone());
                let is_in_order =
                    self.tasks[task].after.iter().all(|it| tree.contains_key(it) || self.tasks[*it].is_struck);
                self.require(self.passes(&new), "the branch passes: a commit fails the check");
                self.require(
                    is_in_order || planned.change.is_none(),
                    "the branch passes: a task lands before one that it needs",
                );
                self.seen.insert(if planned.change.is_some() { "landed" } else { "undone" });
                Outcome::Done
            }
            Job::Suspend { .. } | Job::Retire(_) => {
                matches!(job, Job::Retire(_)).then(|| self.worktrees.remove(&desk));
                self.agents.get_mut(&desk).into_iter().for_each(Agent::end);
                Outcome::Done
            }
        }
    }
}

impl Agent {
    /// What it said last still stands.
    pub fn end(&mut self) {
        self.is_alive = false;
        self.doing = if matches!(self.doing, Doing::Offering | Doing::Asking) { self.doing } else { Doing::Died };
    }
}

pub struct SimSite<'a>(pub RefCell<&'a mut Ground>);

impl<'a> SimSite<'a> {
    /// One call, before which the driver can die.
    fn step(&self) -> RefMut<'_, &'a mut Ground> {
        let mut ground = self.0.borrow_mut();
        ground.calls += 1;
        if ground.kill_at == Some(ground.calls) {
            drop(ground);
            std::panic::resume_unwind(Box::new(Killed));
        }
        ground
    }
}

impl Site for SimSite<'_> {
    fn now(&self) -> Time {
        self.0.borrow().time()
    }

    fn shift(&self) -> Result<Arc<Shift>> {
        Ok(self.0.borrow().shift.clone())
    }

    /// A kill can tear the last lines off.
    fn append(&self, decide: &dyn Fn(&Shift) -> Vec<ShiftEvent>) -> Result<Vec<ShiftEvent>> {
        let events = decide(&self.0.borrow().shift);
        events.iter().for_each(|event| self.step().log(event.clone()));
        Ok(events)
    }

    fn plan(&self) -> Result<Arc<Plan>> {
        let ground = self.step();
        if ground.is_list_broken { Err(Error::refused("it has a cycle", "")) } else { Ok(ground.plan().into()) }
    }

    fn keep_prompts(&self) -> bool {
        true
    }

    fn worker(&self, attempt: &Attempt) -> Option<Worker> {
        let ground = self.0.borrow();
        let (agent, chain) = (ground.agents.get(&attempt.desk)?, attempt.chains.last()?.clone());
        let usd = if ground.blind == Some(Blind::Cost) { 0.0 } else { agent.usd };
        Some(Worker { chain, doing: agent.doing, has_process: agent.is_alive, chain_usd: usd, usd })
    }

    fn allow(&self, allowance: &Allowance) {
        self.step().allowance = Some(allowance.clone());
    }

    fn begin(&self, job: Job) {
        let mut ground = self.step();
        let is_alone = ground
            .jobs
            .iter()
            .map(|(_, other, _)| other.key())
            .all(|other| other.desk != job.key().desk && !(other.holds_branch && job.key().holds_branch));
        ground.require(is_alone, "two jobs are at one worktree, or at the branch");
        let done_at = ground.now + Duration::from_secs(ground.rng.u64(..4)).as_millis() as i64;
        ground.jobs.push((done_at, job, None));
    }

    fn ended_jobs(&self) -> Vec<(Job, Outcome)> {
        self.step()
            .jobs
            .extract_if(.., |(.., outcome)| outcome.is_some())
            .map(|(_, job, outcome)| (job, outcome.unwrap()))
            .collect()
    }

    fn set_aborting(&self, _: bool) {}

    fn announce(&self, _: Topic, _: Option<&TaskKey>, text: String) {
        text.contains("has ended").then(|| self.step().seen.insert("announced"));
    }
}
