//! Which jobs follow from a shift's state.

use std::time::Duration;

use super::event::EndCause;
use super::job::Job;
use super::plan::TaskKey;
use super::record::{Shift, Stage, TaskRecord};
use super::seen::{Doing, Seen};
use crate::Time;
use crate::watcher::Errand;

/// At the end of a shift, this is how long a tool call or a check gets to finish.
const GRACE: Duration = Duration::from_secs(30);
/// Before a job that has failed is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// Whether a setup or a check that runs is given up. One that follows the end of a budget costs nothing.
pub fn must_abort(shift: &Shift, now: Time) -> bool {
    shift.ending.as_ref().is_some_and(|(cause, since)| match cause {
        EndCause::Stopped | EndCause::Unable(_) => true,
        EndCause::Time => now.since(*since) >= GRACE,
        EndCause::Done | EndCause::Budget => false,
    })
}

/// Those that are not running yet.
pub fn due(shift: &Shift, seen: &Seen<'_>, now: Time) -> Vec<Job> {
    let is_free =
        |task: &TaskRecord| !seen.is_busy(task) && (task.faults.0 == 0 || now.since(task.faults.1) >= RETRY_AFTER);
    let for_branch =
        (!seen.running.iter().any(|job| job.holds_branch)).then(|| for_branch(shift, seen, now, is_free)).flatten();
    let taken = for_branch.as_ref().map(|job| job.key().desk);
    let is_left =
        |job: &Job| Some(job.key().desk) != taken && seen.running.iter().all(|other| other.desk != job.key().desk);
    // The user's answer can start a worker again just as it is suspended. One that will not end holds nothing up for long.
    let is_winding_down =
        shift.ended_at.is_none() && shift.ending.as_ref().is_some_and(|(_, since)| now.since(*since) < GRACE * 2);
    let is_back = |task: &TaskRecord| seen.workers.get(&task.attempt.desk).is_some_and(|worker| worker.has_process);
    let for_tasks = shift
        .active()
        .filter(|(_, task)| !task.is_suspended || (is_winding_down && is_back(task)))
        .filter_map(|(id, task)| match &shift.ending {
            None => for_worker(id, task, seen).filter(|_| is_free(task)),
            Some((_, since)) => {
                let is_at_work = task.stage == Stage::Working && seen.doing(task) == Some(Doing::Working);
                (!is_at_work || now.since(*since) >= GRACE)
                    .then(|| Job::Suspend { task: id.clone(), attempt: task.attempt.clone() })
            }
        });
    let others = Vec::from_iter(for_tasks.chain(shift.retiring.iter().cloned().map(Job::Retire)).filter(is_left));
    for_branch.into_iter().chain(others).collect()
}

fn for_worker(id: &TaskKey, task: &TaskRecord, seen: &Seen<'_>) -> Option<Job> {
    match task.stage {
        Stage::Starting => Some(Job::Start {
            task: id.clone(),
            desk: task.attempt.desk.clone(),
            planned: seen.plan?.get_open(id)?.clone(),
        }),
        // It is then started again under the new terms.
        Stage::Working if task.is_left_over && seen.doing(task) == Some(Doing::Braked) => {
            Some(Job::Suspend { task: id.clone(), attempt: task.attempt.clone() })
        }
        Stage::Returning { with_news } => {
            let errand = if with_news { Errand::Rework } else { Errand::Resume };
            Some(Job::Wake { task: id.clone(), attempt: task.attempt.clone(), errand })
        }
        _ => None,
    }
}

fn for_branch(shift: &Shift, seen: &Seen<'_>, now: Time, is_free: impl Fn(&TaskRecord) -> bool) -> Option<Job> {
    if let Some((planned, is_stale)) = &shift.moving {
        // A shift that is ending does not wait for its branch to be let go.
        let is_left = shift.held.is_some() && shift.ending.is_some() && shift.wanted_undo().is_none();
        let task = shift.tasks.get(&planned.task).filter(|task| is_free(task) && !is_left)?;
        return Some(Job::Move { planned: planned.clone(), desk: task.attempt.desk.clone(), is_stale: *is_stale });
    } else if let Some((id, task)) = shift.wanted_undo() {
        let Stage::Landed { commit, .. } = &task.stage else { return None };
        return is_free(task).then(|| Job::Revert {
            task: id.clone(),
            desk: task.attempt.desk.clone(),
            commit: commit.clone(),
        });
    }
    let plan = seen.plan.filter(|_| shift.ended_at.is_none() && !must_abort(shift, now))?;
    let can_land = |(id, task): &(&TaskKey, &TaskRecord)| {
        task.stage == Stage::Offered && is_free(task) && shift.awaited_by(id, plan).next().is_none()
    };
    let (id, task) = shift.active().find(can_land)?;
    let (desk, last) = (task.attempt.desk.clone(), task.setbacks.last().cloned());
    Some(Job::Try { task: id.clone(), desk, planned: plan.get_open(id)?.clone(), last })
}
