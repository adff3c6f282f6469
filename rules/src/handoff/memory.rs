//! What a handoff carries along its chain, and how the log stores that: as the change since the handoff before.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::learnt::{Learnt, Lesson};
use super::messages::{UserMessage, UserMessages};
use crate::RequestId;
use crate::hash::Sha256;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Memory {
    pub words: UserMessages,
    pub learnt: Learnt,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MemoryChange {
    /// The request whose memory this changes.
    pub base: Option<RequestId>,
    /// The places of earlier words that have gone.
    dropped: Vec<usize>,
    /// A text that the log has already is left out, and named by its hash.
    added: Vec<(UserMessage, Option<Sha256>)>,
    /// How many of the words, from the first, belong to finished work.
    finished: usize,
    incomplete: bool,
    pub goal: Option<String>,
    /// The numbers of the lessons that have gone.
    retired: Vec<u32>,
    /// With only the lessons that are new.
    learnt: Learnt,
}

impl MemoryChange {
    /// `heard` has the texts that are in the log.
    pub fn between(base: Option<RequestId>, before: &Memory, after: &Memory, heard: &HashMap<Sha256, &str>) -> Self {
        let mut words = after.words.words.iter().peekable();
        let is_same =
            |old: &UserMessage, new: &UserMessage| (old.at, old.session, &old.text) == (new.at, new.session, &new.text);
        let earlier = before.words.words.iter().enumerate();
        let dropped = earlier
            .filter(|(_, old)| words.next_if(|new| is_same(old, new)).is_none())
            .map(|(place, _)| place)
            .collect();
        let stored = |word: &UserMessage| match Some(Sha256::of(&word.text)).filter(|hash| heard.contains_key(hash)) {
            Some(hash) => (UserMessage { text: String::new(), ..word.clone() }, Some(hash)),
            None => (word.clone(), None),
        };
        let [old, new] =
            [before, after].map(|it| HashSet::<_>::from_iter(it.learnt.lessons.iter().map(|lesson| lesson.number)));
        let mut learnt = after.learnt.clone();
        learnt.lessons.retain(|lesson| !old.contains(&lesson.number));
        Self {
            base,
            dropped,
            added: words.map(stored).collect(),
            finished: after.words.words.iter().take_while(|word| word.finished).count(),
            incomplete: after.words.incomplete,
            goal: after.words.goal.clone(),
            retired: old.difference(&new).copied().collect(),
            learnt,
        }
    }

    pub fn images(&self) -> impl Iterator<Item = &PathBuf> {
        self.added.iter().flat_map(|(word, _)| &word.images)
    }

    /// The hashes of the texts that it needs from the log.
    pub fn heard(&self) -> impl Iterator<Item = &Sha256> {
        self.added.iter().filter_map(|(_, hash)| hash.as_ref())
    }
}

impl Memory {
    /// `changes` are oldest first.
    pub fn after<'a>(changes: impl Iterator<Item = &'a MemoryChange>, heard: &HashMap<Sha256, &str>) -> Self {
        let (mut words, mut lessons, mut last, mut is_lacking) = (Vec::new(), Vec::new(), None, false);
        for change in changes {
            for place in change.dropped.iter().rev() {
                (*place < words.len()).then(|| words.remove(*place));
            }
            for (word, hash) in &change.added {
                let text = hash.as_ref().map_or(Some(&*word.text), |hash| heard.get(hash).copied());
                is_lacking |= text.is_none();
                words.push(UserMessage { text: text.unwrap_or_default().into(), ..word.clone() });
            }
            if !change.retired.is_empty() {
                lessons.retain(|lesson: &Lesson| !change.retired.contains(&lesson.number));
            }
            lessons.extend(change.learnt.lessons.iter().cloned());
            last = Some(change);
        }
        let Some(last) = last else { return Self::default() };
        let earlier = words.len() - last.added.len();
        for (place, word) in words.iter_mut().enumerate() {
            (word.finished, word.is_queued) = (place < last.finished, word.is_queued && place >= earlier);
        }
        let mut learnt = last.learnt.clone();
        learnt.lessons = lessons;
        Self {
            words: UserMessages { words, incomplete: last.incomplete || is_lacking, goal: last.goal.clone() },
            learnt,
        }
    }
}
