//! Filling in what a worker is told, from its shift's log.

use ctxswitch_config::Program;
use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::shift::{Shift, Stage, TaskKey, Terms};
use ctxswitch_rules::text;
use ctxswitch_rules::texts::worker;
use ctxswitch_store::{Letters, Logs, Store};

use super::site::plan_of;
use crate::handoff::messages;

pub(super) fn list_name(terms: &Terms) -> String {
    let name = terms.list.strip_prefix(&terms.project).ok().or(terms.list.file_name().map(AsRef::as_ref));
    name.unwrap_or(&terms.list).display().to_string()
}

pub(crate) fn brief(store: &Store, seat: &Seat) -> Option<String> {
    let (id, desk) = store.desk_at(&seat.place.project)?;
    let shift = store.shift(&id).ok()?;
    let check = shift.terms.check.clone().map(|words| Program(words).to_string());
    let (id, _) = shift.task_at(&desk)?;
    let earlier = shift.earlier_attempts(id).last().and_then(|task| {
        let Stage::Parked(park) = &task.stage else { return None };
        Some(worker::earlier_attempt(&text::one_line(&task.why_parked(park)), &task.attempt.desk.branch().0))
    });
    Some(worker::brief(id, &list_name(&shift.terms), check.as_deref()) + &earlier.unwrap_or_default())
}

/// What the user has told the earlier workers of a task, besides that task itself.
pub(super) fn said_before(store: &Store, shift: &Shift, id: &TaskKey) -> Vec<String> {
    let chains = shift.earlier_attempts(id).flat_map(|task| task.attempt.chains.iter().enumerate());
    let said = |(index, id): (usize, &ChainId)| {
        let typed = store.chain(id).map(|chain| messages::typed_for(store, &chain)).unwrap_or_default();
        typed.into_iter().skip(usize::from(index == 0)).chain(store.letters(id).into_iter().map(|letter| letter.text))
    };
    chains.flat_map(said).collect()
}

/// Why its task has come back, if it has.
pub(crate) fn rework(store: &Store, seat: &Seat) -> Option<String> {
    let (id, desk) = store.desk_at(&seat.place.project)?;
    let shift = store.shift(&id).ok()?;
    let (id, task) = shift.task_at(&desk)?;
    let reworded = || Some(worker::reworded(&list_name(&shift.terms), plan_of(&shift).ok()?.tasks.get(id)?));
    let setback = task.setbacks.last().map(|last| worker::setback(last, task.setbacks.len()));
    task.is_reworded
        .then(reworded)
        .flatten()
        .into_iter()
        .chain(setback)
        .reduce(|first, second| format!("{first}\n\n{second}"))
}
