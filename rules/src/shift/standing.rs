//! How each task of a shift stands: all that `status`, `review` and the report say of it.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use super::decide::decide;
use super::due::due;
use super::event::Park;
use super::job::Job;
use super::plan::{Listed, TaskKey};
use super::record::{MAX_SETBACKS, Shift, Stage, TaskRecord};
use super::seen::{Doing, Seen};
use crate::Time;

/// In the order in which they are listed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    NeedsYou,
    Parked,
    Landing,
    Working,
    Landed,
    /// Its worker was stopped with the shift.
    Unfinished,
    Ready,
    Waiting,
    LeftOut,
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NeedsYou => "needs you",
            Self::Parked => "parked",
            Self::Landing => "landing",
            Self::Working => "working",
            Self::Landed => "landed",
            Self::Unfinished => "unfinished",
            Self::Ready => "ready",
            Self::Waiting => "waiting",
            Self::LeftOut => "left out",
        })
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct TaskStanding {
    pub id: TaskKey,
    pub title: String,
    pub state: TaskState,
    pub why: Option<String>,
}

impl TaskRecord {
    pub fn why_parked(&self, park: &Park) -> String {
        match (park, self.setbacks.last()) {
            (Park::SetBackTooOften, Some(last)) => format!("it came back {MAX_SETBACKS} times; last, {}", last.kind),
            (Park::ChangedNothing, Some(last)) => format!("{}, and its worker then changed nothing", last.kind),
            (Park::ChangedNothing | Park::SetBackTooOften, None) => "its worker changed nothing".into(),
            (Park::Unsaved, _) => "its worker died before Claude Code had saved its session".into(),
            (Park::Struck, _) => "you took it off the list while it had a worker".into(),
            (Park::Closed, _) => "its worker was closed in mid-work".into(),
            (Park::Undone, _) => "you took it out again".into(),
            (Park::Fault(why), _) => why.clone(),
        }
    }
}

impl Shift {
    /// Whether nothing moves until the user acts.
    pub fn is_at_rest(&self, seen: &Seen<'_>, now: Time) -> bool {
        let is_moving =
            |(_, task): (_, &TaskRecord)| task.stage == Stage::Working && seen.doing(task) == Some(Doing::Working);
        let is_held = |job: &Job| matches!(job, Job::Move { .. }) && self.held.is_some();
        // A job that has failed is tried again within that time.
        let soon = now + Duration::from_secs(60);
        !self.active().any(is_moving) && decide(self, seen, now).is_empty() && due(self, seen, soon).iter().all(is_held)
    }

    /// In the order of the list. Tasks that were done before the shift's branch began are left out. It `is_driven` while
    /// its process lives.
    pub fn standing(&self, seen: &Seen<'_>, is_driven: bool) -> Vec<TaskStanding> {
        let listed = seen.plan.into_iter().flat_map(|plan| plan.tasks.keys());
        let unlisted = self.tasks.keys().filter(|id| seen.plan.is_none_or(|plan| !plan.tasks.contains_key(*id)));
        let stand = |id: &TaskKey| {
            let (planned, record) = (seen.plan.and_then(|plan| plan.tasks.get(id)), self.tasks.get(id));
            let awaited = Vec::from_iter(seen.plan.into_iter().flat_map(|plan| self.awaited_by(id, plan)));
            let waits =
                || (TaskState::Waiting, Some(format!("it comes after {}", TaskKey::list(awaited.iter().copied()))));
            let (state, why) = match (record, planned.map(|planned| &planned.listed)) {
                (Some(task), _) => match &task.stage {
                    Stage::Landed { branch, .. } if *branch != self.terms.branch => return None,
                    Stage::Landed { .. } => (TaskState::Landed, None),
                    Stage::Parked(Park::Struck) => (TaskState::LeftOut, Some(task.why_parked(&Park::Struck))),
                    Stage::Parked(park) => (TaskState::Parked, Some(task.why_parked(park))),
                    Stage::Offered if !awaited.is_empty() => waits(),
                    Stage::Working if matches!(seen.doing(task), Some(Doing::Asking | Doing::Stuck)) => {
                        (TaskState::NeedsYou, None)
                    }
                    Stage::Working if seen.doing(task) == Some(Doing::Working) => (TaskState::Working, None),
                    _ if !is_driven || self.ended_at.is_some() => (TaskState::Unfinished, None),
                    Stage::Offered => (TaskState::Landing, None),
                    _ if task.is_suspended => (TaskState::Unfinished, None),
                    _ => (TaskState::Working, task.setbacks.last().map(|last| last.kind.to_string())),
                },
                (None, Some(Listed::LeftOut { heading, .. })) => {
                    (TaskState::LeftOut, Some(format!("it is under \"{heading}\"")))
                }
                (None, Some(Listed::Open)) if self.has_landed(id) => (TaskState::Landed, None),
                (None, Some(Listed::Open)) if awaited.is_empty() => (TaskState::Ready, None),
                (None, Some(Listed::Open)) => waits(),
                (None, _) => return None,
            };
            let title = planned.map(|planned| &planned.title).or(record.map(|task| &task.title))?.clone();
            Some(TaskStanding { id: id.clone(), title, state, why })
        };
        listed.chain(unlisted).filter_map(stand).collect()
    }
}
