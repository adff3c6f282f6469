//! Which events follow from the end of a job.

use super::event::{EndCause, Move, Park, ShiftEvent, TaskEvent};
use super::job::{Job, Outcome};
use super::plan::TaskKey;
use super::record::{MAX_SETBACKS, Shift, Stage};
use super::seen::{Doing, Seen};

/// After this many jobs have failed in a row, a task is parked.
const MAX_FAULTS: usize = 3;

pub fn events_after(shift: &Shift, seen: &Seen<'_>, job: &Job, outcome: Outcome) -> Vec<ShiftEvent> {
    let of = |id: &TaskKey, event| ShiftEvent::Task(id.clone(), event);
    let desk = job.key().desk;
    let spent =
        seen.workers.get(&desk).map(|worker| ShiftEvent::Spent(desk.clone(), worker.usd.max(shift.spent_at(&desk))));
    match (job, outcome) {
        (_, Outcome::Aborted) => Vec::new(),
        // What cannot be removed must not keep the shift from ending.
        (Job::Retire(_), _) => spent.into_iter().chain([ShiftEvent::Retired(desk)]).collect(),
        (Job::Suspend { task, .. }, _) => spent.into_iter().chain([of(task, TaskEvent::Suspended)]).collect(),

        (Job::Move { .. }, Outcome::Done) => vec![ShiftEvent::Moved],
        (Job::Move { .. }, Outcome::Outrun) => vec![ShiftEvent::Outrun, ShiftEvent::Held(None)],
        (Job::Move { planned, .. }, Outcome::Held(why) | Outcome::Failed(why)) => match planned.change {
            Some(_) => vec![ShiftEvent::Held(Some(why.clone())), of(&planned.task, TaskEvent::Faulted(why))],
            None => vec![ShiftEvent::Outrun, of(&planned.task, TaskEvent::UndoRefused(why))],
        },

        (Job::Revert { task, .. }, Outcome::Passed { from, to, .. }) => {
            vec![ShiftEvent::Passed(Move { task: task.clone(), from, to, change: None })]
        }
        (Job::Revert { task, .. }, Outcome::SetBack(setback)) => {
            vec![of(task, TaskEvent::UndoRefused(format!("without it, {}:\n{}", setback.kind, setback.output)))]
        }
        (Job::Revert { task, .. }, Outcome::Held(why) | Outcome::Failed(why)) => {
            vec![of(task, TaskEvent::UndoRefused(why))]
        }

        (Job::Start { task, .. }, Outcome::Started(chain, base)) => vec![of(task, TaskEvent::Started(chain, base))],
        (Job::Wake { task, .. }, Outcome::Done) => vec![of(task, TaskEvent::Woken)],
        (Job::Wake { task, .. }, Outcome::Unsaved) => {
            let losses = shift.earlier_attempts(task).filter(|it| it.stage == Stage::Parked(Park::Unsaved)).count() + 1;
            let again = (losses < MAX_FAULTS).then_some(TaskEvent::RetryWanted);
            [TaskEvent::Parked(Park::Unsaved)].into_iter().chain(again).map(|event| of(task, event)).collect()
        }
        (Job::Start { task, .. } | Job::Wake { task, .. } | Job::Try { task, .. }, Outcome::Failed(why)) => {
            after_fault(shift, task, why)
        }
        (Job::Try { task, planned, .. }, outcome) => {
            let Some(record) = shift.tasks.get(task) else { return Vec::new() };
            let is_as_offered = seen.doing(record) == Some(Doing::Offering)
                && seen.plan.is_some_and(|plan| {
                    let is_same = plan.get_open(task).is_some_and(|now| now.wording() == planned.wording());
                    is_same && shift.awaited_by(task, plan).next().is_none()
                });
            match outcome {
                // The user has spoken to its worker, or has changed the list, while the check ran.
                _ if !is_as_offered => Vec::new(),
                Outcome::Passed { from, to, change } => {
                    vec![ShiftEvent::Passed(Move { task: task.clone(), from, to, change: Some(change) })]
                }
                Outcome::SetBack(setback) => {
                    let is_last = record.setbacks.len() + 1 >= MAX_SETBACKS;
                    let parked = is_last.then_some(TaskEvent::Parked(Park::SetBackTooOften));
                    [TaskEvent::SetBack(setback)].into_iter().chain(parked).map(|event| of(task, event)).collect()
                }
                Outcome::Unchanged => vec![of(task, TaskEvent::Parked(Park::ChangedNothing))],
                _ => Vec::new(),
            }
        }
        _ => Vec::new(),
    }
}

fn after_fault(shift: &Shift, id: &TaskKey, why: String) -> Vec<ShiftEvent> {
    let Some(task) = shift.tasks.get(id) else { return Vec::new() };
    // What keeps one worker from starting most likely keeps all, and would park every task in turn.
    let most_failures = if shift.has_had_worker { (shift.terms.workers + 1) * MAX_FAULTS } else { 1 };
    let faulted = ShiftEvent::Task(id.clone(), TaskEvent::Faulted(why.clone()));
    match task.stage {
        Stage::Starting if shift.ending.is_none() && shift.failed_starts + 1 >= most_failures => {
            vec![faulted, ShiftEvent::Ending(EndCause::Unable(why))]
        }
        _ if task.faults.0 + 1 >= MAX_FAULTS => vec![ShiftEvent::Task(id.clone(), TaskEvent::Parked(Park::Fault(why)))],
        _ => vec![faulted],
    }
}
