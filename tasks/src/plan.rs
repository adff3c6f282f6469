//! A list as the plan of a shift, and the tick that a task gets when it lands.

use std::path::Path;

use ctxswitch_rules::error::{Error, Result, optional};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::shift::{Listed, Plan, Planned, TaskKey};
use ctxswitch_rules::text;
use ctxswitch_sys::file;

use crate::checkbox::given_id;
use crate::heading::Exclusion;
use crate::list::{self, MAX_BYTES, Task};
use crate::order;
use crate::references::Ids;

/// How much a worker is given of the prose under each heading above its task.
const MAX_PROSE: usize = 6000;

pub fn read_list(path: &Path) -> Result<String> {
    let missing =
        || Error::refused(format!("there is no {}", path.display()), "Write one, with a `- [ ]` line for each task.");
    optional(file::read_text(path, MAX_BYTES))?.ok_or_else(missing)
}

fn title_of(task: &Task) -> String {
    let title = &task.outline.title;
    let rest = given_id(title).map_or(&**title, |_| title.split_once(char::is_whitespace).unwrap_or_default().1);
    text::one_line(rest.trim_start_matches([' ', '-', '–', '—', ':']))
}

fn section_of(task: &Task, all: &[Task]) -> Sha256 {
    let parent = task.outline.parent.map(|parent| &all[parent].outline.title);
    Sha256::of(format!("{:?}", Vec::from_iter(task.outline.headings.iter().map(|it| &it.text).chain(parent))))
}

/// An error says why the tasks have no order.
pub fn plan(source: &str) -> Result<Plan, String> {
    let (tasks, source) = (list::parse(source), list::normalized(source));
    let (lines, earlier) = (Vec::from_iter(source.lines()), order::earlier_tasks(&tasks)?);
    let between = |from: usize, to: usize| lines[from - 1..(to - 1).min(lines.len())].join("\n").trim_end().to_owned();
    let first_task_after =
        |line: usize| tasks.get(tasks.partition_point(|task| task.line < line)).map_or(usize::MAX, |it| it.line);
    let headings = Vec::from_iter((1..=lines.len()).filter(|number| lines[number - 1].starts_with('#')));
    let next_heading =
        |line: usize| headings.get(headings.partition_point(|it| *it <= line)).copied().unwrap_or(usize::MAX);
    let prose_from = |line: usize| {
        text::clip(&between(line, first_task_after(line).min(next_heading(line))), MAX_PROSE).into_owned()
    };
    let remark_after = |task: &Task| {
        let next = tasks.get(tasks.partition_point(|other| other.line < task.outline.end));
        let labels = next.into_iter().flat_map(|next| &next.outline.headings).map(|heading| heading.line);
        let end = labels
            .filter(|line| *line > task.line)
            .chain(next.map(|it| it.line))
            .chain([next_heading(task.line)])
            .min()?;
        (task.outline.parent.is_none() && task.outline.end < end.min(lines.len() + 1))
            .then(|| between(task.outline.end, end))
    };
    // Prose between the tasks of a section can be about any of them.
    let remarks = Vec::from_iter(tasks.iter().filter_map(|task| Some((&task.outline.headings, remark_after(task)?))));
    let planned = |(place, task): (usize, &Task)| {
        let own =
            remarks.iter().filter(|(headings, _)| **headings == task.outline.headings).map(|(_, text)| text.as_str());
        let remarks = text::clip(&Vec::from_iter(own).join("\n\n"), MAX_PROSE).into_owned();
        let has_preamble =
            task.outline.headings.first().is_none_or(|first| first.line > 1) && !lines[0].starts_with('#');
        let sections =
            has_preamble.then_some(1).into_iter().chain(task.outline.headings.iter().map(|heading| heading.line));
        let parents =
            Vec::from_iter(std::iter::successors(task.outline.parent, |parent| tasks[*parent].outline.parent));
        let parents = parents.into_iter().rev().map(|parent| between(tasks[parent].line, tasks[parent + 1].line));
        let mut context = Vec::<String>::new();
        for part in sections.map(prose_from).chain([remarks]).chain(parents).filter(|_| task.is_open()) {
            context.extend(
                (!part.is_empty() && !context.last().is_some_and(|last| last.ends_with(&part))).then_some(part),
            );
        }
        let listed = match (&task.left_out, task.outline.exclusion) {
            (Some(heading), exclusion) => {
                Listed::LeftOut { heading: heading.clone(), is_settled: exclusion == Some(Exclusion::Settled) }
            }
            _ if task.done => Listed::Settled,
            _ => Listed::Open,
        };
        let planned = Planned {
            title: title_of(task),
            text: between(task.line, task.outline.end),
            context: context.join("\n\n"),
            section: section_of(task, &tasks),
            after: earlier[place].iter().map(|other| TaskKey(tasks[*other].id.to_string())).collect(),
            listed,
            has_parts: tasks.get(place + 1).is_some_and(|next| next.outline.parent == Some(place)),
        };
        (TaskKey(task.id.to_string()), planned)
    };
    let plan = Plan { tasks: tasks.iter().enumerate().map(planned).collect() };
    if let Err(cycle) = plan.rounds() {
        return Err(format!(
            "it has a cycle: {}",
            Vec::from_iter(cycle.iter().map(|id| id.0.as_str())).join(" comes after ")
        ));
    }
    Ok(plan)
}

/// For each open task that names another with no order between them. The user may have meant one.
pub fn loose_mentions(source: &str, plan: &Plan) -> Vec<String> {
    let (tasks, key) = (list::parse(source), |task: &Task| TaskKey(task.id.to_string()));
    let ids = Ids::of(&tasks);
    let comes_after = |later: &Task, first: &Task| {
        plan.tasks.get(&key(later)).is_some_and(|it| it.after.contains(&key(first)))
            || plan.dependents(&key(first)).contains(&&key(later))
    };
    let is_loose = |task: &Task, other: &Task| {
        other.is_open() && other != task && !comes_after(task, other) && !comes_after(other, task)
    };
    let warning = |task: &Task| {
        let other = &ids.mentioned_in(&task.text).map(|place| &tasks[place]).find(|other| is_loose(task, other))?.id;
        Some(format!(
            "The task on line {} names {other}, and does not wait for it. `(after {other})` makes it.",
            task.line
        ))
    };
    tasks.iter().filter(|task| task.is_open()).filter_map(warning).take(10).collect()
}

/// The tasks that are done in this copy of a list, each with its title.
pub fn done_in(source: &str) -> Vec<(TaskKey, String)> {
    list::parse(source)
        .iter()
        .filter(|task| task.done)
        .map(|task| (TaskKey(task.id.to_string()), title_of(task)))
        .collect()
}

/// The list with this task ticked or opened, and every other byte as it was. `None` if that changes nothing, as when this
/// copy lacks the task. `planned` is the task in the user's copy, where its id can stand for another task.
pub fn with_mark(source: &str, id: &TaskKey, planned: Option<&Planned>, is_done: bool) -> Option<String> {
    let (tasks, title) = (list::parse(source), planned.map(|planned| planned.title.as_str()));
    let is_alike = |task: &Task| {
        let words = |text: &str| {
            let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
            Vec::from_iter(words.map(str::to_lowercase))
        };
        let own = title_of(task);
        title.is_none_or(|title| words(&own).is_empty() || words(&own).iter().any(|word| words(title).contains(word)))
    };
    // Tasks with the same title and no id are numbered in their order, which the user's edits can change.
    let namesakes = Vec::from_iter(tasks.iter().filter(|task| id.is_made_up() && Some(&*title_of(task)) == title));
    let task = match planned.filter(|_| !namesakes.is_empty()) {
        Some(planned) => namesakes
            .into_iter()
            .filter(|task| task.done != is_done && section_of(task, &tasks) == planned.section)
            .min_by_key(|task| !task.id.is(&id.0)),
        None => tasks.iter().find(|task| task.id.is(&id.0) && task.done != is_done && is_alike(task)),
    }?;
    let ends =
        source.char_indices().filter(|(at, c)| *c == '\n' || (*c == '\r' && !source[at + 1..].starts_with('\n')));
    let start = [0].into_iter().chain(ends.map(|(at, _)| at + 1)).nth(task.line - 1)?;
    let open = start + source[start..].find('[')? + 1;
    let close = open + source[open..].find([']', '\\'])?;
    Some([&source[..open], if is_done { "x" } else { " " }, &source[close..]].concat())
}
