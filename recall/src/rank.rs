//! The second pass: parsing the most promising lines, and putting what they say in order.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use ctxswitch_rules::{Time, text};

use crate::corpus::Corpus;
use crate::entry::{Entry, Source};
use crate::query::{Query, Words};
use crate::scan::{Candidates, scan};

/// Once so many entries are as good as any that is left can be, no more are parsed. The latest are parsed first.
const ENOUGH: usize = 200;
/// How much of the best line is shown, and of the line on each side of it.
const MAX_LINE: usize = 320;
const MAX_BESIDE: usize = 110;

pub struct Hit {
    /// Its text is only a few lines round the match.
    pub entry: Entry,
    /// The page of the whole text that the match is on is found from this offset.
    pub position: usize,
    rank: Rank,
}

/// The greater comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    weight: u32,
    weight_in_one_line: u32,
    is_phrase: bool,
    /// What the user said and the agent decided, before what tools printed.
    standing: u8,
    at: Option<Time>,
}

pub struct Found {
    pub hits: Vec<Hit>,
    pub has_more: bool,
    /// Whether no entry has all of the words, so that these have only some.
    pub is_partial: bool,
}

struct Scales<'a> {
    query: &'a Query,
    /// For each word. A rare one weighs more.
    weights: Vec<u32>,
}

impl<'a> Scales<'a> {
    fn new(query: &'a Query, candidates: &[Candidates]) -> Self {
        let lines_with = |words: Words| {
            candidates
                .iter()
                .flatten()
                .filter(|(class, _)| class.words & words != 0)
                .map(|(_, offsets)| offsets.len())
                .sum::<usize>() as f64
        };
        let weight =
            |index: usize| ((1.0 + lines_with(Words::MAX) / lines_with(1 << index).max(1.0)).ln() * 1000.0) as u32 + 1;
        Self { query, weights: (0..query.len()).map(weight).collect() }
    }

    fn of(&self, words: Words) -> u32 {
        self.weights.iter().enumerate().filter(|(index, _)| (words >> index) & 1 == 1).map(|(_, weight)| weight).sum()
    }

    fn of_text(&self, text: &str) -> u32 {
        self.of(self.query.words_in(text.as_bytes()))
    }

    /// Also returns the line that has matched best.
    fn judge(&self, mut entry: Entry) -> Option<(Hit, String)> {
        let whole = std::mem::take(&mut entry.text);
        let weight = Some(self.of_text(&whole)).filter(|weight| *weight > 0)?;
        let (mut start, mut best) = (0, (0, false, 0..0));
        for line in whole.split_inclusive('\n') {
            let in_line = self.of_text(line);
            let is_phrase = in_line == weight && self.query.is_phrase_in(line);
            if (in_line, is_phrase) > (best.0, best.1) {
                best = (in_line, is_phrase, start..start + line.len());
            }
            start += line.len();
            if is_phrase {
                break;
            }
        }
        let (weight_in_one_line, is_phrase, line) = best;
        let mut by_rarity = Vec::from_iter(0..self.weights.len());
        by_rarity.sort_by_key(|index| Reverse(self.weights[*index]));
        let position = line.start + self.query.position_in(&whole[line.clone()], &by_rarity);
        let (before, from_match) = (text::head(&whole, position), &whole[text::head(&whole, position).len()..line.end]);
        let lead = text::tail(&before[line.start..], MAX_LINE / 3);
        let cut = if lead.len() < before.len() - line.start { "…" } else { "" };
        let shown = format!("{cut}{lead}{}", text::clip(from_match.trim_end(), MAX_LINE - lead.len()));
        let beside = |line: Option<&str>| {
            line.filter(|line| !line.trim().is_empty()).map(|line| text::clip(line, MAX_BESIDE).into_owned())
        };
        let lines = [
            beside(whole[..line.start].lines().next_back()),
            Some(shown.clone()),
            beside(whole[line.end..].lines().next()),
        ];
        entry.text = Vec::from_iter(lines.into_iter().flatten()).join("\n");
        let standing = match entry.source {
            Source::User => 3,
            Source::Checkpoint | Source::Agent | Source::Input => 2,
            Source::Subagent | Source::Output(_) => 1,
            Source::Call(_) => 0,
        };
        Some((
            Hit { rank: Rank { weight, weight_in_one_line, is_phrase, standing, at: entry.at }, entry, position },
            shown,
        ))
    }
}

/// The best `count` entries, without repeats.
pub fn search(corpus: &Corpus, query: &Query, count: usize) -> Found {
    let candidates = scan(&corpus.documents, query);
    let scales = Scales::new(query, &candidates);
    let classes =
        candidates.iter().flat_map(Candidates::keys).map(|class| (scales.of(class.words), class.is_weighty, *class));
    let (mut hits, mut seen, all) = (Vec::<Hit>::new(), HashSet::new(), scales.of(Words::MAX));
    let keep_best = |hits: &mut Vec<Hit>, count| {
        hits.sort_by_key(|hit| Reverse(hit.rank));
        hits.truncate(count);
    };
    for (weight, _, class) in BTreeSet::from_iter(classes).into_iter().rev() {
        if weight < all && hits.iter().any(|hit| hit.rank.weight == all) {
            break;
        }
        let mut as_good = hits.iter().filter(|hit| hit.rank.weight >= weight).count();
        let lines = candidates
            .iter()
            .enumerate()
            .flat_map(|(index, found)| found.get(&class).into_iter().flatten().map(move |offset| (index, *offset)));
        for (index, offset) in lines.rev() {
            if as_good >= ENOUGH {
                break;
            }
            let entries = corpus.entries_at(index, offset, |text| scales.of_text(text) > 0);
            for (hit, line) in entries.into_iter().filter_map(|entry| scales.judge(entry)) {
                as_good += usize::from(hit.rank.weight >= weight);
                // Said twice, a word of the user's may have been taken back only once.
                let is_new = hit.entry.source == Source::User || seen.insert((hit.rank.standing, line));
                hits.extend(is_new.then_some(hit));
            }
            if hits.len() > ENOUGH * 4 {
                keep_best(&mut hits, ENOUGH);
                seen.clear();
            }
        }
    }
    let is_partial = hits.iter().all(|hit| hit.rank.weight < all);
    hits.retain(|hit| is_partial || hit.rank.weight == all);
    let has_more = hits.len() > count;
    keep_best(&mut hits, count);
    corpus.complete(hits.iter_mut().map(|hit| &mut hit.entry));
    Found { is_partial: is_partial && !hits.is_empty(), hits, has_more }
}
