//! Which tasks must come before which: by what they say, by their nesting, and by the phases of a Spec Kit list.

use std::collections::BTreeSet;

use crate::checkbox::given_id;
use crate::list::Task;
use crate::references::{Direction, Ids};

/// For each task, the places of those that must come before it. An error names a line and what is wrong there.
pub fn earlier_tasks(tasks: &[Task]) -> Result<Vec<BTreeSet<usize>>, String> {
    let (ids, mut earlier) = (Ids::of(tasks), by_phases(tasks));
    for (place, task) in tasks.iter().enumerate().filter(|(_, task)| task.is_open()) {
        let wrong = |why| format!("the task on line {} names {why}", task.line);
        for (direction, other) in ids.named_in(&task.text).map_err(wrong)? {
            let (later, first) = if direction == Direction::After { (place, other) } else { (other, place) };
            earlier[later].insert(first);
        }
        for heading in &task.outline.headings {
            let named = ids.named_in(&heading.text).map_err(|why| format!("line {} names {why}", heading.line))?;
            let is_outside = |(direction, other): &(Direction, usize)| {
                *direction == Direction::After && !tasks[*other].outline.headings.contains(heading)
            };
            earlier[place].extend(named.into_iter().filter(is_outside).map(|(_, other)| other));
        }
    }
    // A subtask waits for whatever its parent waits for, and the parent for it.
    let family =
        Vec::from_iter(tasks.iter().enumerate().filter_map(|(place, task)| Some((place, task.outline.parent?))));
    let is_within =
        |place: usize, of: usize| std::iter::successors(Some(place), |it| tasks[*it].outline.parent).any(|it| it == of);
    for &(place, parent) in &family {
        let inherited = Vec::from_iter(earlier[parent].iter().copied().filter(|other| !is_within(*other, parent)));
        earlier[place].extend(inherited);
    }
    family.into_iter().for_each(|(place, parent)| _ = earlier[parent].insert(place));
    Ok(earlier)
}

/// Phases run one after another. In a list of Spec Kit's so do the tasks, except for neighbours that are marked `[P]`.
fn by_phases(tasks: &[Task]) -> Vec<BTreeSet<usize>> {
    let is_phase = |text: &str| {
        text.to_lowercase().split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()) == Some("phase")
    };
    let phase_of =
        |task: &Task| task.outline.headings.iter().find(|heading| is_phase(&heading.text)).map(|heading| heading.line);
    let is_parallel =
        |task: &Task| task.outline.title.split_whitespace().take(3).any(|word| word.eq_ignore_ascii_case("[P]"));
    let has_long_id =
        |task: &Task| given_id(&task.outline.title).is_some_and(|id| id.starts_with("T0") && id.len() == 4);
    let is_spec_kit = tasks.iter().any(|task| (is_parallel(task) || has_long_id(task)) && phase_of(task).is_some())
        || tasks.iter().any(|task| is_parallel(task) && has_long_id(task));
    let is_ordered =
        |task: &Task| task.is_open() && task.outline.parent.is_none() && (is_spec_kit || phase_of(task).is_some());
    let ordered = Vec::from_iter(tasks.iter().enumerate().filter(|(_, task)| is_ordered(task)));
    let run_together = |(_, one): &(usize, &Task), (_, next): &(usize, &Task)| match is_spec_kit {
        true => is_parallel(one) && is_parallel(next) && one.outline.headings == next.outline.headings,
        false => phase_of(one) == phase_of(next),
    };
    let groups = Vec::from_iter(ordered.chunk_by(run_together));
    let mut earlier = vec![BTreeSet::new(); tasks.len()];
    for pair in groups.windows(2) {
        pair[1].iter().for_each(|(place, _)| earlier[*place].extend(pair[0].iter().map(|(place, _)| place)));
    }
    earlier
}
