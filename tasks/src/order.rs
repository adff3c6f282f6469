//! Which tasks must come before which: by what they say, by their nesting, and by the phases of a Spec Kit list.

use std::collections::{BTreeSet, HashMap};

use crate::checkbox::given_id;
use crate::list::Task;

const AFTER: [&str; 12] = [
    "after",
    "depends on",
    "depend on",
    "dependent on",
    "depending on",
    "depends",
    "deps",
    "dependencies",
    "blocked by",
    "blocked on",
    "requires",
    "needs",
];
const BEFORE: [&str; 2] = ["before", "blocks"];
const JOINERS: [&str; 6] = ["and", "&", "+", "task", "tasks", "both"];
const RANGE_MARKS: [&str; 6] = ["..", "–", "—", " through ", " to ", "-"];

/// The letters and the number of an id. `T12` and `t012` are the same.
fn parts(id: &str) -> Option<(String, Vec<u64>)> {
    let id = given_id(&id.to_uppercase())?.to_owned();
    let (prefix, number) = id.split_at(id.find(|c: char| c.is_ascii_digit())?);
    Some((prefix.trim_end_matches('-').into(), number.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?))
}

struct Ids<'a> {
    tasks: &'a [Task],
    places: HashMap<(String, Vec<u64>), Vec<usize>>,
}

impl Ids<'_> {
    /// The tasks that the start of `text` names. A word such as "UTF8" is no id unless the list has such ids, or `text`
    /// `is_alone` in its brackets and names nothing else.
    fn named_in(&self, text: &str, is_alone: bool) -> Result<Vec<usize>, String> {
        let text = text.replace(" through ", "..").replace(" to ", "..").replace(" – ", "..");
        let words = text.split([' ', ',', ';', '/']).map(|word| word.trim_matches(['*', '_', '`', ':', '.', '[', ']']));
        let words = Vec::from_iter(words.filter(|word| !word.is_empty() && !JOINERS.contains(word)));
        let range = |word: &'_ str| {
            let ends = |(from, to): (&str, &str)| Some([(from.to_owned(), parts(from)?), (to.to_owned(), parts(to)?)]);
            let mut splits = RANGE_MARKS
                .iter()
                .flat_map(|mark| word.match_indices(mark).map(|(at, it)| (&word[..at], &word[at + it.len()..])));
            splits.find_map(ends).or_else(|| ends((word, word)))
        };
        let ranges = Vec::from_iter(words.iter().map_while(|word| range(word)));
        let is_certain = is_alone && ranges.len() == words.len();
        let place = |(id, key): &(String, (String, Vec<u64>))| match self.places.get(key).map(Vec::as_slice) {
            Some([place]) => Ok(Some(*place)),
            Some(places) => {
                let lines = Vec::from_iter(places.iter().map(|place| self.tasks[*place].line.to_string()));
                Err(format!("{}, which is the id of the tasks on lines {}", id.to_uppercase(), lines.join(" and ")))
            }
            None if is_certain || self.places.keys().any(|(prefix, _)| *prefix == key.0) => {
                Err(format!("{}, and there is no such task", id.to_uppercase()))
            }
            None => Ok(None),
        };
        let mut found = Vec::new();
        for [from, to] in &ranges {
            found.extend(place(from)?.zip(place(to)?).into_iter().flat_map(|(from, to)| from.min(to)..=to.max(from)));
        }
        Ok(found)
    }

    /// The tasks that `text` names after one of these phrases.
    fn after_phrases(&self, text: &str, phrases: &[&str]) -> Result<Vec<usize>, String> {
        let (text, mut found) =
            (text.to_lowercase().replace("depends-on", "depends on").replace("blocked-by", "blocked by"), Vec::new());
        for (at, phrase) in phrases.iter().flat_map(|phrase| text.match_indices(phrase)) {
            let (before, rest) = (&text[..at], &text[at + phrase.len()..]);
            let is_word = !before.ends_with(char::is_alphanumeric) && !rest.starts_with(char::is_alphanumeric);
            let is_denied = ["not ", "n't ", "no longer "].iter().any(|word| before.ends_with(word));
            // "Not before T1" means after it.
            if is_word && (!is_denied || phrase.starts_with("not ")) {
                found.extend(self.named_in(rest.split(')').next().unwrap_or_default(), before.ends_with('('))?);
            }
        }
        Ok(found)
    }
}

/// For each task, the places of those that must come before it. An error names a line and what is wrong there.
pub fn earlier_tasks(tasks: &[Task]) -> Result<Vec<BTreeSet<usize>>, String> {
    let mut ids = Ids { tasks, places: HashMap::new() };
    for (place, task) in tasks.iter().enumerate() {
        given_id(&task.outline.title)
            .and_then(parts)
            .into_iter()
            .for_each(|key| ids.places.entry(key).or_default().push(place));
    }
    let (mut earlier, after) = (by_phases(tasks), [&AFTER[..], &["not before"]].concat());
    for (place, task) in tasks.iter().enumerate().filter(|(_, task)| task.is_open()) {
        let wrong = |why| format!("the task on line {} names {why}", task.line);
        earlier[place].extend(ids.after_phrases(&task.text, &after).map_err(wrong)?);
        ids.after_phrases(&task.text, &BEFORE)
            .map_err(wrong)?
            .into_iter()
            .for_each(|later| _ = earlier[later].insert(place));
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
