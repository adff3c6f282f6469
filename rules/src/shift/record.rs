//! The fold of a shift's log.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::event::{
    Branch, Change, Commit, Desk, EndCause, Move, Park, Setback, ShiftEvent, ShiftId, TaskEvent, Terms,
};
use super::plan::{Listed, Plan, TaskKey};
use crate::Time;
use crate::hash::Sha256;
use crate::place::ChainId;

/// At this many, a task is parked.
pub const MAX_SETBACKS: usize = 3;

#[derive(Debug, Clone, Default)]
pub struct Shift {
    pub id: ShiftId,
    pub terms: Terms,
    /// When the latest `start` was.
    pub began_at: Time,
    /// Those that have had a worker, in the order in which they got it.
    pub tasks: IndexMap<TaskKey, TaskRecord>,
    /// With whether it was decided under earlier terms or has gone stale, and so must not be made now.
    pub moving: Option<(Move, bool)>,
    pub retiring: Vec<Retiring>,
    /// The attempts at each task that ended in its being parked, oldest first. The next worker is told of them.
    pub parked_before: HashMap<TaskKey, Vec<TaskRecord>>,
    pub(super) spent: HashMap<Desk, f64>,
    /// The part of that from before the latest `start`.
    pub(super) spent_before: f64,
    /// Whether a worker has come up since then.
    pub has_had_worker: bool,
    /// How many starts have failed in a row.
    pub(super) failed_starts: usize,
    pub held: Option<String>,
    pub ending: Option<(EndCause, Time)>,
    pub ended_at: Option<Time>,
    pub damaged_lines: usize,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TaskRecord {
    pub title: String,
    pub(super) title_hash: Sha256,
    pub(super) section: Sha256,
    /// That which its worker has been given.
    pub(super) wording: Sha256,
    pub stage: Stage,
    pub attempt: Attempt,
    pub setbacks: Vec<Setback>,
    /// Whether the user has changed it since its worker began.
    pub is_reworded: bool,
    pub is_suspended: bool,
    pub is_retry_wanted: bool,
    /// Whether its worker has been left over from before the latest `start`, and so may stand at the old budget.
    pub(super) is_left_over: bool,
    pub undo: Option<Undo>,
    /// How often its worker has been started again since the latest `start` or offer.
    pub(super) restarts: usize,
    /// How many jobs have failed in a row, and when the last did.
    pub(super) faults: (usize, Time),
}

/// One worker's go at a task.
#[derive(Debug, Clone, PartialEq)]
pub struct Attempt {
    pub desk: Desk,
    /// The commit that its worktree began at.
    pub base: Option<Commit>,
    pub chains: Vec<ChainId>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Stage {
    Starting,
    Working,
    Offered,
    /// Its worker is owed a line: that the task has not landed, or else that it is to carry on.
    Returning {
        with_news: bool,
    },
    Landed {
        commit: Commit,
        branch: Branch,
        change: Change,
    },
    Parked(Park),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Undo {
    Wanted,
    Refused(String),
}

/// A worker whose process and worktree have still to go.
#[derive(Debug, Clone, PartialEq)]
pub struct Retiring {
    pub attempt: Attempt,
    /// Its branch goes too, if that holds no more than this commit.
    pub landed: Option<Commit>,
}

impl TaskRecord {
    pub fn is_active(&self) -> bool {
        !matches!(self.stage, Stage::Landed { .. } | Stage::Parked(_))
    }
}

impl Shift {
    pub fn new(id: ShiftId) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn apply(&mut self, at: Time, event: ShiftEvent) {
        match event {
            ShiftEvent::Began(terms, forgotten) => self.begin(*terms, &forgotten, at),
            ShiftEvent::Task(id, event) => self.apply_to_task(id, event, at),
            ShiftEvent::Passed(planned) => self.moving = Some((planned, false)),
            ShiftEvent::Moved => self.moving.take().into_iter().for_each(|(made, _)| self.moved(made)),
            ShiftEvent::Stale => self.moving.iter_mut().for_each(|(_, is_stale)| *is_stale = true),
            ShiftEvent::Outrun => self.moving = None,
            ShiftEvent::Retired(desk) => self.retiring.retain(|one| one.attempt.desk != desk),
            ShiftEvent::Spent(desk, usd) => _ = self.spent.insert(desk, usd),
            ShiftEvent::Held(why) => self.held = why,
            ShiftEvent::Ending(cause) => self.ending = Some((cause, at)),
            ShiftEvent::Ended => (self.ended_at, self.held) = (Some(at), None),
            ShiftEvent::Resumed => (self.ending, self.ended_at, self.failed_starts) = (None, None, 0),
        }
    }

    fn begin(&mut self, terms: Terms, forgotten: &[TaskKey], at: Time) {
        forgotten.iter().for_each(|id| self.remember_if_parked(id));
        for task in forgotten.iter().filter_map(|id| self.tasks.shift_remove(id)).filter(TaskRecord::is_active) {
            self.retiring.push(Retiring { attempt: task.attempt, landed: None });
        }
        for task in self.tasks.values_mut() {
            (task.restarts, task.faults, task.undo) = (0, Default::default(), None);
            task.is_left_over = !task.is_suspended;
        }
        self.moving = self.moving.take().filter(|(it, _)| self.tasks.contains_key(&it.task)).map(|(it, _)| (it, true));
        (self.terms, self.began_at, self.spent_before) = (terms, at, self.spent.values().sum());
        (self.has_had_worker, self.failed_starts, self.held, self.ending, self.ended_at) = (false, 0, None, None, None);
    }

    fn remember_if_parked(&mut self, id: &TaskKey) {
        match self.tasks.get(id) {
            Some(task) if matches!(task.stage, Stage::Parked(_)) => {
                self.parked_before.entry(id.clone()).or_default().push(task.clone())
            }
            Some(task) if !task.is_active() => drop(self.parked_before.remove(id)),
            _ => {}
        }
    }

    /// Those of this very task, since a new list can use an old id.
    pub fn earlier_attempts(&self, id: &TaskKey) -> impl Iterator<Item = &TaskRecord> {
        let title = self.tasks.get(id).map(|now| &now.title_hash);
        self.parked_before.get(id).into_iter().flatten().filter(move |then| Some(&then.title_hash) == title)
    }

    fn moved(&mut self, Move { task: id, to, change, .. }: Move) {
        let Some(task) = self.tasks.get_mut(&id) else { return };
        (task.undo, task.faults, self.held) = (None, Default::default(), None);
        task.stage = match change {
            Some(change) => {
                self.retiring.push(Retiring { attempt: task.attempt.clone(), landed: Some(change.offered.clone()) });
                Stage::Landed { commit: to, branch: self.terms.branch.clone(), change }
            }
            None => {
                self.terms.ticked.retain(|ticked| *ticked != id);
                Stage::Parked(Park::Undone)
            }
        };
    }

    fn apply_to_task(&mut self, id: TaskKey, event: TaskEvent, at: Time) {
        if let TaskEvent::Assigned { desk, section, title, title_hash, wording } = event {
            self.remember_if_parked(&id);
            let attempt = Attempt { desk, base: None, chains: Vec::new() };
            let (setbacks, is_reworded, is_suspended, undo, restarts, faults) = Default::default();
            let stage = Stage::Starting;
            let task = TaskRecord {
                title,
                title_hash,
                section,
                wording,
                stage,
                attempt,
                setbacks,
                is_reworded,
                is_suspended,
                is_retry_wanted: false,
                is_left_over: false,
                undo,
                restarts,
                faults,
            };
            return drop(self.tasks.insert(id, task));
        }
        let Some(task) = self.tasks.get_mut(&id) else { return };
        let faults = std::mem::take(&mut task.faults);
        match event {
            TaskEvent::Assigned { .. } => {}
            TaskEvent::Started(chain, base) => {
                (task.stage, task.attempt.base, task.attempt.chains) = (Stage::Working, Some(base), vec![chain]);
                (self.has_had_worker, self.failed_starts) = (true, 0);
            }
            TaskEvent::Joined(chain) => task.attempt.chains.push(chain),
            TaskEvent::Offered => (task.stage, task.restarts) = (Stage::Offered, 0),
            TaskEvent::Recalled { must_wake } => {
                task.is_suspended = false;
                task.restarts += usize::from(must_wake);
                if matches!(task.stage, Stage::Working | Stage::Offered) {
                    task.stage = if must_wake { Stage::Returning { with_news: false } } else { Stage::Working };
                }
            }
            TaskEvent::Reworded { title, title_hash, wording } => {
                (task.title, task.title_hash) = (title, title_hash);
                (task.stage, task.wording, task.is_reworded) = (Stage::Returning { with_news: true }, wording, true);
                task.setbacks.clear();
            }
            TaskEvent::SetBack(setback) => {
                task.setbacks.push(setback);
                task.stage = Stage::Returning { with_news: true };
            }
            TaskEvent::Woken => (task.stage, self.has_had_worker) = (Stage::Working, true),
            TaskEvent::Faulted(_) => {
                task.faults = (faults.0 + 1, at);
                self.failed_starts += usize::from(task.stage == Stage::Starting);
            }
            TaskEvent::Parked(why) => {
                task.stage = Stage::Parked(why);
                self.retiring.push(Retiring { attempt: task.attempt.clone(), landed: None });
            }
            TaskEvent::Suspended => (task.is_suspended, task.is_left_over) = (true, false),
            TaskEvent::RetryWanted => task.is_retry_wanted = true,
            TaskEvent::UndoWanted => task.undo = Some(Undo::Wanted),
            TaskEvent::UndoRefused(why) => task.undo = Some(Undo::Refused(why)),
        }
    }

    pub fn active(&self) -> impl Iterator<Item = (&TaskKey, &TaskRecord)> {
        self.tasks.iter().filter(|(_, task)| task.is_active())
    }

    pub fn task_at(&self, desk: &Desk) -> Option<(&TaskKey, &TaskRecord)> {
        self.tasks.iter().find(|(_, task)| task.attempt.desk == *desk)
    }

    /// Whether it has landed, here or before this log began.
    pub fn has_landed(&self, id: &TaskKey) -> bool {
        self.tasks
            .get(id)
            .map_or_else(|| self.terms.ticked.contains(id), |task| matches!(task.stage, Stage::Landed { .. }))
    }

    /// The tasks that keep this one from beginning, or from landing.
    pub fn awaited_by<'a>(&self, id: &TaskKey, plan: &'a Plan) -> impl Iterator<Item = &'a TaskKey> {
        let is_settled = |id: &TaskKey| {
            let listed = plan.tasks.get(id).map(|task| &task.listed);
            matches!(listed, Some(Listed::Settled | Listed::LeftOut { is_settled: true, .. })) || self.has_landed(id)
        };
        plan.tasks.get(id).into_iter().flat_map(|task| &task.after).filter(move |earlier| !is_settled(earlier))
    }

    /// Whether a driver has anything to do.
    pub fn is_open(&self) -> bool {
        self.ended_at.is_none()
            || self.moving.as_ref().is_some_and(|(it, _)| it.change.is_none())
            || self.wanted_undo().is_some()
    }

    pub(super) fn wanted_undo(&self) -> Option<(&TaskKey, &TaskRecord)> {
        self.tasks.iter().find(|(_, task)| task.undo == Some(Undo::Wanted))
    }

    /// What a worker had cost when its process was last ended.
    pub fn spent_at(&self, desk: &Desk) -> f64 {
        self.spent.get(desk).copied().unwrap_or(0.0)
    }

    /// What has been spent since the latest `start`. `live` has what the workers that are left have cost by now.
    pub fn spent<'a>(&self, live: impl IntoIterator<Item = (&'a Desk, f64)>) -> f64 {
        let since = live.into_iter().map(|(desk, usd)| (usd - self.spent_at(desk)).max(0.0));
        (self.spent.values().copied().chain(since).sum::<f64>() - self.spent_before).max(0.0)
    }
}
