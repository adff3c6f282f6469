//! Which events follow from a shift's log and from what is seen.

use super::due::due;
use super::event::{Commit, Desk, EndCause, Move, Park, ShiftEvent, TaskEvent};
use super::plan::{Plan, Planned, TaskKey};
use super::record::{Shift, Stage, TaskRecord};
use super::seen::{Doing, Seen};
use crate::hash::Sha256;
use crate::{Time, text};

/// A worker that dies this often with no offer in between is given up.
const MAX_RESTARTS: usize = 5;
/// Each has a process, and they may all be waiting for the same permission. At this many no further worker is started.
const MAX_ASKING: usize = 20;
const MAX_TITLE: usize = 200;

pub fn decide(shift: &Shift, seen: &Seen<'_>, now: Time) -> Vec<ShiftEvent> {
    if shift.ended_at.is_some() {
        return Vec::new();
    } else if let Some(cause) = limit_reached(shift, seen, now).filter(|_| shift.ending.is_none()) {
        return vec![ShiftEvent::Ending(cause)];
    }
    let is_moving = |id: &TaskKey| shift.moving.as_ref().is_some_and(|(planned, _)| planned.task == *id);
    let at_hand = shift.active().filter(|(id, task)| !seen.is_busy(task) && !is_moving(id));
    let mut events =
        Vec::from_iter(at_hand.filter_map(|(id, task)| Some(ShiftEvent::Task(id.clone(), follow(id, task, seen)?))));
    // A move can be held up for hours.
    if let Some((Move { task: id, change: Some(_), .. }, false)) = &shift.moving {
        events.extend(shift.tasks.get(id).and_then(|task| follow(id, task, seen)).map(|_| ShiftEvent::Stale));
    }
    if let Some(plan) = seen.plan.filter(|_| events.is_empty() && shift.ending.is_none()) {
        events = fill_places(shift, plan, seen, now);
        // What it waits for is parked or left out, or that would have a worker by now.
        let is_stranded = |(id, task): (_, &TaskRecord)| {
            task.stage == Stage::Offered && !is_moving(id) && shift.awaited_by(id, plan).next().is_some()
        };
        let is_done = events.is_empty() && shift.active().all(is_stranded) && shift.retiring.is_empty();
        events.extend(is_done.then_some(ShiftEvent::Ending(EndCause::Done)));
    }
    let has_wound_down = shift.ending.is_some()
        && shift.active().all(|(_, task)| task.is_suspended)
        && seen.running.is_empty()
        && due(shift, seen, now).is_empty();
    events.extend((events.is_empty() && has_wound_down).then_some(ShiftEvent::Ended));
    events
}

fn limit_reached(shift: &Shift, seen: &Seen<'_>, now: Time) -> Option<EndCause> {
    let is_current = |task: &TaskRecord| !task.is_suspended && !task.is_left_over;
    let is_braked = shift.active().any(|(_, task)| is_current(task) && seen.doing(task) == Some(Doing::Braked));
    let is_spent = shift.terms.usd.is_some_and(|most| is_braked || shift.spent(seen.costs()) >= most);
    shift.terms.ends_at.filter(|end| now >= *end).map(|_| EndCause::Time).or(is_spent.then_some(EndCause::Budget))
}

/// What its worker or the user's list means for a task that no job is at.
fn follow(id: &TaskKey, task: &TaskRecord, seen: &Seen<'_>) -> Option<TaskEvent> {
    let (planned, worker) = (seen.plan.map(|plan| plan.get_open(id)), seen.workers.get(&task.attempt.desk));
    if planned == Some(None) {
        return Some(TaskEvent::Parked(Park::Struck));
    } else if !matches!(task.stage, Stage::Working | Stage::Offered) {
        return None;
    } else if let Some(worker) = worker.filter(|worker| !task.attempt.chains.contains(&worker.chain)) {
        return Some(TaskEvent::Joined(worker.chain.clone()));
    }
    let reworded = planned.flatten().filter(|planned| planned.wording() != task.wording).map(|planned| {
        let (title, title_hash, wording) = as_recorded(planned, seen);
        TaskEvent::Reworded { title, title_hash, wording }
    });
    let (doing, is_offered) = (worker.map_or(Doing::Closed, |worker| worker.doing), task.stage == Stage::Offered);
    match doing {
        Doing::Offering if reworded.is_some() => reworded,
        Doing::Offering => (!is_offered).then_some(TaskEvent::Offered),
        // The user has spoken to it.
        _ if is_offered || (task.is_suspended && doing == Doing::Working) => {
            Some(TaskEvent::Recalled { must_wake: false })
        }
        _ if task.is_suspended => None,
        Doing::Closed => Some(TaskEvent::Parked(Park::Closed)),
        Doing::Died if task.restarts >= MAX_RESTARTS => {
            Some(TaskEvent::Parked(Park::Fault("its worker keeps dying".into())))
        }
        Doing::Died => Some(TaskEvent::Recalled { must_wake: true }),
        Doing::Working | Doing::Asking | Doing::Stuck | Doing::Braked => None,
    }
}

/// Its title, with the hashes of that and of all its words.
fn as_recorded(planned: &Planned, seen: &Seen<'_>) -> (String, Sha256, Sha256) {
    let title = if seen.keep_prompts { text::clip(&planned.title, MAX_TITLE).into() } else { String::new() };
    (title, Sha256::of(&planned.title), planned.wording())
}

/// Work that was begun comes before new work.
fn fill_places(shift: &Shift, plan: &Plan, seen: &Seen<'_>, now: Time) -> Vec<ShiftEvent> {
    let is_asking = |task: &TaskRecord| task.stage == Stage::Working && seen.doing(task) == Some(Doing::Asking);
    let can_begin = |id: &TaskKey| shift.awaited_by(id, plan).next().is_none();
    let holds_place = |(id, task): &(&TaskKey, &TaskRecord)| match task.stage {
        Stage::Offered => can_begin(id),
        _ => !task.is_suspended && !is_asking(task),
    };
    let free = shift.terms.workers.saturating_sub(shift.active().filter(holds_place).count());
    let suspended =
        shift.active().filter(|(_, task)| task.is_suspended && task.stage != Stage::Offered && !is_asking(task));
    let recalled = suspended.map(|(id, task)| (id, TaskEvent::Recalled { must_wake: task.stage == Stage::Working }));

    let is_wanted = |id: &TaskKey, planned: &Planned| match shift.tasks.get(id) {
        None => !shift.has_landed(id),
        Some(task) => match &task.stage {
            _ if shift.retiring.iter().any(|one| one.attempt.desk == task.attempt.desk) => false,
            Stage::Parked(why) => *why == Park::Struck || task.is_retry_wanted || planned.wording() != task.wording,
            _ => false,
        },
    };
    let has_room = free > 0 && shift.active().filter(|(_, task)| is_asking(task)).count() < MAX_ASKING;
    let ready = plan.open().take_while(|_| has_room).filter(|(id, planned)| is_wanted(id, planned) && can_begin(id));
    let assigned = ready.map(|(id, planned)| {
        let (title, title_hash, wording) = as_recorded(planned, seen);
        (
            id,
            TaskEvent::Assigned {
                desk: Desk::new(id, now),
                section: planned.section.clone(),
                title,
                title_hash,
                wording,
            },
        )
    });
    recalled.chain(assigned).take(free).map(|(id, event)| ShiftEvent::Task(id.clone(), event)).collect()
}

/// The tasks whose past a new `start` drops. What was parked is tried again, and a new list can use an old id.
pub fn forgotten_at_start(
    shift: &Shift,
    plan: &Plan,
    is_on_branch: impl Fn(&Commit) -> bool,
    is_in_checkout: impl Fn(&Commit) -> bool,
) -> Vec<TaskKey> {
    let is_forgotten = |id: &TaskKey, task: &TaskRecord| {
        let listed = plan.tasks.get(id).map(|planned| Sha256::of(&planned.title));
        let is_another = listed.as_ref().is_some_and(|title| *title != task.title_hash);
        match &task.stage {
            Stage::Parked(_) => true,
            // Once its tick is in the user's file, that file alone says whether it is done.
            Stage::Landed { commit, change, .. } => {
                is_another || !is_on_branch(commit) || ((change.ticks || listed.is_none()) && is_in_checkout(commit))
            }
            _ => task.attempt.base.as_ref().is_some_and(|base| !is_on_branch(base)),
        }
    };
    shift.tasks.iter().filter(|(id, task)| is_forgotten(id, task)).map(|(id, _)| id.clone()).collect()
}
