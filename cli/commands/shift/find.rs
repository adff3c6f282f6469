//! Which shift, and which of its tasks, the user means.

use std::path::Path;
use std::sync::Arc;

use ctxswitch_rules::Time;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::shift::{EndCause, Shift};
use ctxswitch_store::Store;
use ctxswitch_supervisor::shift::{ShiftReport, TaskReport};
use ctxswitch_sys::checkout::Checkout;

/// The latest first. Outside any repository that has one, all count.
pub fn of_project(store: &Store, project: &Path) -> Result<Vec<Arc<Shift>>> {
    let main = |folder: &Path| Checkout::of(folder).map(|checkout| checkout.main);
    let mut shifts = store.shifts()?;
    shifts.retain(|shift| main(project).is_none_or(|own| main(&shift.terms.project) == Some(own)));
    let none = || Error::refused("there has been no shift here", "`ctxswitch start` begins one.");
    Some(shifts).filter(|shifts| !shifts.is_empty()).ok_or_else(none)
}

/// By its branch, with or without `ctxswitch/`, or as `shift`. Of several, the one of this project that is at work counts.
pub fn named(store: &Store, project: &Path, name: &str) -> Option<Arc<Shift>> {
    let is_named = |shift: &Arc<Shift>| {
        let branch = &shift.terms.branch.0;
        name == "shift" || branch == name || branch.strip_prefix("ctxswitch/") == Some(name)
    };
    let own = of_project(store, project)
        .unwrap_or_default()
        .into_iter()
        .filter(is_named)
        .min_by_key(|shift| !shift.is_open());
    own.or_else(|| store.shifts().ok()?.into_iter().find(|shift| is_named(shift) && name != "shift"))
}

/// Whether it was cut short, or stopped so lately that `resume` without a name can be meant for it.
pub fn awaits_resume(store: &Store, shift: &Shift) -> bool {
    let is_stopped = matches!(shift.ending, Some((EndCause::Stopped, at)) if Time::now().since(at) < super::SHOWN_FOR);
    is_stopped || (shift.is_open() && !store.is_driven(&shift.id))
}

/// By its id, or else by the start of its id or of its title.
pub fn task(store: &Store, project: &Path, name: &str) -> Result<(Arc<Shift>, TaskReport)> {
    let lower = name.trim().to_lowercase();
    for shift in of_project(store, project)? {
        let mut tasks = ShiftReport::full(store, &shift).tasks;
        let has_id = |task: &TaskReport| task.standing.id.0.to_lowercase() == lower;
        let starts_so = |text: &str| !lower.is_empty() && text.to_lowercase().starts_with(&lower);
        // `T1` does not mean `T12`.
        let is_near = |task: &TaskReport| {
            (lower.starts_with("t-") && starts_so(&task.standing.id.0)) || starts_so(&task.standing.title)
        };
        let is_exact = tasks.iter().any(has_id);
        tasks.retain(|task| if is_exact { has_id(task) } else { is_near(task) });
        match (tasks.pop(), tasks.is_empty()) {
            (None, _) => {}
            (Some(task), true) => return Ok((shift, task)),
            (Some(_), false) => {
                return Err(Error::refused(
                    format!("several tasks begin with {name:?}"),
                    "Give an id from `ctxswitch review`.",
                ));
            }
        }
    }
    Err(Error::refused(format!("the shift has no task {name:?}"), "`ctxswitch review` lists the tasks."))
}
