//! The user's list as a shift sees it: tasks, and what each must come after.

use std::collections::HashMap;
use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::hash::Sha256;

/// The id that the list gives a task, or one made from its first line.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TaskKey(pub String);

impl fmt::Display for TaskKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl TaskKey {
    /// Whether the list gives the task no id, so that this one changes with its title.
    pub fn is_made_up(&self) -> bool {
        self.0.starts_with("t-")
    }

    pub fn list<'a>(ids: impl IntoIterator<Item = &'a Self>) -> String {
        Vec::from_iter(ids.into_iter().map(|id| id.0.as_str())).join(", ")
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Listed {
    Open,
    /// Ticked, struck, or under a heading such as "Done". What comes after it can begin.
    Settled,
    /// Under this heading, such as "Someday".
    LeftOut {
        heading: String,
        is_settled: bool,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Planned {
    /// Its first line, without its id.
    pub title: String,
    /// All that is written at and beneath its checkbox, verbatim.
    pub text: String,
    /// The headings, prose and parent tasks that it stands under.
    pub context: String,
    /// Tells it from tasks of the same title under other headings or parents.
    pub section: Sha256,
    pub after: Vec<TaskKey>,
    pub listed: Listed,
    /// Its subtasks may have left nothing to do.
    pub has_parts: bool,
}

impl Planned {
    /// Changes when the user changes the task, but not with a box or with the wrapping of its lines.
    pub fn wording(&self) -> Sha256 {
        let words =
            self.text.lines().flat_map(|line| line.split_once(']').map_or(line, |(_, rest)| rest).split_whitespace());
        Sha256::of(Vec::from_iter(words).join(" "))
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Plan {
    /// In the order of the file.
    pub tasks: IndexMap<TaskKey, Planned>,
}

impl Plan {
    pub fn open(&self) -> impl Iterator<Item = (&TaskKey, &Planned)> {
        self.tasks.iter().filter(|(_, task)| task.listed == Listed::Open)
    }

    pub fn get_open(&self, id: &TaskKey) -> Option<&Planned> {
        self.tasks.get(id).filter(|task| task.listed == Listed::Open)
    }

    /// The open tasks in rounds, of which each needs only earlier ones. An error has a cycle, with its first task again
    /// at the end.
    pub fn rounds(&self) -> Result<Vec<Vec<&TaskKey>>, Vec<&TaskKey>> {
        let needs = |id: &TaskKey| self.tasks[id].after.iter().filter(|earlier| self.get_open(earlier).is_some());
        let mut missing = HashMap::<_, _>::from_iter(self.open().map(|(id, _)| (id, needs(id).count())));
        let mut followers = HashMap::<_, Vec<_>>::new();
        for (id, _) in self.open() {
            needs(id).for_each(|earlier| followers.entry(earlier).or_default().push(id));
        }
        let (mut rounds, mut round) =
            (Vec::new(), Vec::from_iter(self.open().map(|(id, _)| id).filter(|id| missing[id] == 0)));
        while !round.is_empty() {
            let mut next = Vec::new();
            for follower in round.iter().filter_map(|id| followers.get(id)).flatten() {
                let left = missing.entry(follower).and_modify(|left| *left -= 1).or_default();
                next.extend((*left == 0).then_some(*follower));
            }
            next.sort_by_key(|id| self.tasks.get_index_of(*id));
            rounds.push(std::mem::replace(&mut round, next));
        }
        let mut path = Vec::from_iter(self.open().map(|(id, _)| id).find(|id| missing[id] > 0));
        while let Some(next) = path.last().and_then(|id| needs(id).find(|earlier| missing[earlier] > 0)) {
            let repeats = path.iter().position(|id| *id == next);
            path.push(next);
            if let Some(start) = repeats {
                return Err(path.split_off(start));
            }
        }
        Ok(rounds)
    }

    /// The tasks that come after this one, directly or through others.
    pub fn dependents(&self, id: &TaskKey) -> Vec<&TaskKey> {
        let mut found = vec![false; self.tasks.len()];
        let mut front = vec![id];
        while let Some(earlier) = front.pop() {
            for (index, (later, task)) in self.tasks.iter().enumerate() {
                if !found[index] && task.after.contains(earlier) {
                    found[index] = true;
                    front.push(later);
                }
            }
        }
        self.tasks.keys().zip(found).filter_map(|(id, is_found)| is_found.then_some(id)).collect()
    }
}
