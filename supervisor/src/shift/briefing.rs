//! Filling in what a worker is told, from its shift's log.

use ctxswitch_config::Program;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::shift::Terms;
use ctxswitch_rules::texts::worker;
use ctxswitch_store::Store;

pub(super) fn list_name(terms: &Terms) -> String {
    let name = terms.list.strip_prefix(&terms.project).ok().or(terms.list.file_name().map(AsRef::as_ref));
    name.unwrap_or(&terms.list).display().to_string()
}

pub(crate) fn brief(store: &Store, seat: &Seat) -> Option<String> {
    let (id, desk) = store.desk_at(&seat.place.project)?;
    let shift = store.shift(&id).ok()?;
    let check = shift.terms.check.clone().map(|words| Program(words).to_string());
    Some(worker::brief(shift.task_at(&desk)?.0, &list_name(&shift.terms), check.as_deref()))
}

/// Why its task has come back, if it has.
pub(crate) fn rework(store: &Store, seat: &Seat) -> Option<String> {
    let (id, desk) = store.desk_at(&seat.place.project)?;
    let shift = store.shift(&id).ok()?;
    let (id, task) = shift.task_at(&desk)?;
    let reworded = || {
        let plan = ctxswitch_tasks::plan(&ctxswitch_tasks::read_list(&shift.terms.list).ok()?).ok()?;
        Some(worker::reworded(&list_name(&shift.terms), shift.recognise(&plan).tasks.get(id)?))
    };
    let setback = task.setbacks.last().map(|last| worker::setback(last, task.setbacks.len()));
    task.is_reworded
        .then(reworded)
        .flatten()
        .into_iter()
        .chain(setback)
        .reduce(|first, second| format!("{first}\n\n{second}"))
}
