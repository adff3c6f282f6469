//! Knowing a task again that has no id of its own, after the user has edited the list.

use std::collections::HashMap;

use super::plan::{Plan, Planned, TaskKey};
use super::record::{Shift, TaskRecord};
use crate::hash::Sha256;

/// How alike two titles must be, from 0 to 1, for one to be a rewording of the other.
const ALIKE: f64 = 0.6;

impl Shift {
    /// The list, with each task that has had a worker under the id that it had then. Only one that still has its worker is
    /// known by a like title: that is told of the change, whereas a new task that passed for a landed one would be lost.
    pub fn recognise(&self, plan: &Plan) -> Plan {
        let made_up = plan.tasks.iter().filter(|(id, _)| id.is_made_up());
        let mut listed = Vec::from_iter(made_up.map(|(id, planned)| (id, planned, Sha256::of(&planned.title))));
        let mut known = Vec::from_iter(self.tasks.iter().filter(|(id, _)| id.is_made_up()));
        let mut names = HashMap::new();
        type Test = fn(&TaskRecord, &Planned, bool) -> bool;
        let tests: [Test; 3] = [
            |task, planned, has_title| has_title && task.section == planned.section,
            |_, _, has_title| has_title,
            |task, planned, _| {
                task.is_active() && task.section == planned.section && is_alike(&task.title, &planned.title)
            },
        ];
        for is_it in tests {
            known.retain(|(then, task)| {
                let found =
                    listed.iter().position(|(_, planned, title)| is_it(task, planned, *title == task.title_hash));
                found.map(|index| names.insert(listed.remove(index).0, (*then).clone())).is_none()
            });
        }
        for (id, ..) in listed.into_iter().filter(|(id, ..)| self.tasks.contains_key(*id)) {
            let is_free = |other: &TaskKey| !self.tasks.contains_key(other) && !plan.tasks.contains_key(other);
            names.extend((2..).map(|number| TaskKey(format!("{id}~{number}"))).find(is_free).map(|free| (id, free)));
        }
        let name = |id: &TaskKey| names.get(id).unwrap_or(id).clone();
        let renamed =
            |planned: &Planned| Planned { after: planned.after.iter().map(name).collect(), ..planned.clone() };
        Plan { tasks: plan.tasks.iter().map(|(id, planned)| (name(id), renamed(planned))).collect() }
    }
}

fn is_alike(old: &str, new: &str) -> bool {
    !old.is_empty() && (new.starts_with(old) || strsim::sorensen_dice(old, new) >= ALIKE)
}
