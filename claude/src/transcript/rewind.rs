//! A transcript is a tree. `/rewind` leaves the branch that it abandons in the file, and the next row begins another.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use ctxswitch_rules::Time;

use super::lines;
use super::row::{Kind, Row};

struct Node {
    start: u64,
    at: Time,
    parent: Parent,
    is_users_prompt: bool,
    /// What a summary replaces was not taken back.
    is_summary: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Parent {
    None,
    At(usize),
    Unknown,
}

/// The parts of a transcript that the user has taken back.
#[derive(Default)]
pub struct Rewound(Vec<(Range<u64>, Range<Time>)>);

impl Rewound {
    /// Reads from the offset `from` on. In doubt, nothing counts as taken back.
    pub fn find(path: &Path, from: u64) -> Self {
        Self::find_within(path, from..u64::MAX)
    }

    /// As things stood after so many bytes.
    pub fn find_at_start(path: &Path, bytes: u64) -> Self {
        Self::find_within(path, 0..bytes)
    }

    fn find_within(path: &Path, Range { start: from, end: until }: Range<u64>) -> Self {
        let (mut nodes, mut index_of, mut leaf) = (Vec::new(), HashMap::new(), None);
        lines::forwards(path, from, |line, end| {
            let Some((uuid, row)) = Row::parse(line, &["\"parentUuid\""]).and_then(|row| Some((row.uuid?, row))) else {
                return true;
            };
            let known = |id| index_of.get(id).map_or(Parent::Unknown, |index| Parent::At(*index));
            let parent = row.parent_uuid.or(row.logical_parent_uuid).map_or(Parent::None, known);
            if !index_of.contains_key(uuid) {
                leaf = row.is_of_a_turn().then_some(nodes.len()).or(leaf);
                index_of.insert(uuid.to_owned(), nodes.len());
                nodes.push(Node {
                    start: end - line.len() as u64,
                    at: row.at().unwrap_or_default(),
                    parent,
                    is_users_prompt: row.kind == Kind::User
                        && row.origin.as_ref().is_some_and(|origin| origin.kind() == "human"),
                    is_summary: row.is_compact_summary || row.subtype == Some("compact_boundary"),
                });
            }
            end < until
        });
        let parent_of = |index: &usize| if let Parent::At(parent) = nodes[*index].parent { Some(parent) } else { None };
        let abandoned_before = |index: usize| {
            let live = &nodes[index];
            let passed = &nodes[parent_of(&index).map_or(0, |parent| parent + 1)..index];
            let first = passed.first().filter(|first| first.parent == live.parent && live.parent != Parent::Unknown)?;
            (!live.is_summary && passed.iter().any(|node| node.is_users_prompt))
                .then_some((first.start..live.start, first.at..live.at))
        };
        Self(std::iter::successors(leaf, parent_of).filter_map(abandoned_before).collect())
    }

    /// Whether the row that has a byte at `offset` is taken back.
    pub fn holds(&self, offset: u64) -> bool {
        self.0.iter().any(|(bytes, _)| bytes.contains(&offset))
    }

    /// Whether the prompt whose hook ran at this time is taken back. Its row is stamped a moment before or after.
    pub fn has_prompt(&self, hook_ran: Time) -> bool {
        self.covers(hook_ran + std::time::Duration::from_millis(100))
    }

    pub fn covers(&self, time: Time) -> bool {
        self.0.iter().any(|(_, times)| times.contains(&time))
    }
}
