//! The user's past transcripts, as pieces of work that know nothing of any limit.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_claude::transcript::{self, spending};
use ctxswitch_rules::{SessionId, Time};
use ctxswitch_store::Store;
use serde::Serialize;

use super::tariff::{Pricing, Tariff};

/// One reply that did some of the work.
pub(super) struct Step {
    /// What it and its tools' results added to the context.
    pub growth: f64,
    pub output: f64,
    /// Since the reply before it.
    pub gap: Duration,
    pub tariff: Tariff,
}

/// One piece of work, through all of its resets and compactions.
pub(super) struct Work {
    /// The context of its first reply: the system prompt, the tools and the first prompt.
    pub base: f64,
    pub steps: Vec<Step>,
}

/// What one reset or compaction takes, on average.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Overhead {
    /// How many resets that is measured from. With none, it is assumed.
    pub measured_resets: usize,
    /// Those that finish what is in flight, between the ask and the checkpoint.
    pub replies_after_ask: f64,
    pub checkpoint_replies: f64,
    pub checkpoint_output: f64,
    /// Of the context, from the first of those replies to the last.
    pub checkpoint_growth: f64,
    /// The handoff, and the files that an earlier session had read already.
    pub reading_replies: f64,
    pub reading_tokens: f64,
    /// Those of the reading replies that read only the handoff. A compaction has no need of them.
    pub handoff_replies: f64,
    pub summary_tokens: f64,
}

/// How a new session gets its handoff.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HandoffRoute {
    /// The mod puts it into the first request.
    Preloaded,
    /// The agent spends a request on reading it.
    Read,
}

impl Overhead {
    /// For a history with no reset. The turn ends at the Write of the checkpoint, so that takes one reply.
    fn assumed(route: HandoffRoute) -> Self {
        let handoff_replies = if route == HandoffRoute::Read { 1.0 } else { 0.0 };
        Self {
            measured_resets: 0,
            replies_after_ask: 0.0,
            checkpoint_replies: 1.0,
            checkpoint_output: 1000.0,
            checkpoint_growth: 0.0,
            reading_replies: handoff_replies,
            reading_tokens: 20_000.0,
            handoff_replies,
            summary_tokens: 8000.0,
        }
    }
}

pub struct History {
    pub(super) works: Vec<Work>,
    pub sessions: usize,
    pub overhead: Overhead,
    pub pricing: Pricing,
    /// The largest context that was seen, and the largest that was compacted.
    pub largest: u64,
    pub compacted_at: Option<u64>,
}

/// The measured parts of one reset.
#[derive(Default)]
struct Measured {
    after_ask: usize,
    checkpoint_replies: usize,
    checkpoint_output: u64,
    checkpoint_growth: u64,
    reading_replies: usize,
    reading_tokens: u64,
    handoff_replies: usize,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// The sessions in the order of their chains.
fn chains(store: &Store, paths: Vec<PathBuf>) -> Vec<Vec<PathBuf>> {
    let id_of = |path: &Path| path.file_stem()?.to_str()?.parse::<SessionId>().ok();
    let (known, mut by_chain) = (store.chains().unwrap_or_default(), BTreeMap::<_, Vec<_>>::new());
    let places =
        known.iter().flat_map(|chain| chain.sessions.keys().zip(0..).map(|(id, number)| (id, (&chain.id.0, number))));
    let places = HashMap::<_, _>::from_iter(places);
    for path in paths {
        let Some(id) = id_of(&path) else { continue };
        let (chain, number) = places.get(&id).copied().unwrap_or((&id, 0));
        by_chain.entry(chain.clone()).or_default().push((number, path));
    }
    let in_order = |mut sessions: Vec<(u32, PathBuf)>| {
        sessions.sort();
        sessions.into_iter().map(|(_, path)| path).collect()
    };
    by_chain.into_values().map(in_order).collect()
}

impl History {
    pub fn read(store: &Store, claude_dir: &Path, since: Time, route: HandoffRoute) -> Self {
        let is_recent = |path: &PathBuf| {
            path.metadata().and_then(|file| file.modified()).is_ok_and(|time| Time::from(time) >= since)
        };
        let assumed = Overhead::assumed(route);
        let mut this = Self {
            works: Vec::new(),
            sessions: 0,
            overhead: assumed,
            pricing: Pricing::default(),
            largest: 0,
            compacted_at: None,
        };
        let (mut resets, mut summaries) = (Vec::<Measured>::new(), Vec::new());
        let mut counted = spending::Counted::default();
        for chain in chains(store, transcript::all(claude_dir).into_iter().filter(is_recent).collect()) {
            let (mut work, mut known, mut last_at, mut reset) = (None::<Work>, HashSet::new(), None, None::<Measured>);
            for (index, path) in chain.iter().enumerate() {
                let replies = spending::replies(path, &mut counted);
                let Some(first) = replies.first() else { continue };
                let tariffs = this.pricing.add_session(&replies);
                let work = work.get_or_insert_with(|| Work { base: first.context as f64, steps: Vec::new() });
                // A fork goes on where its original stopped, with no reset.
                reset.take_if(|_| counted.was_copy);
                let is_old = |file: &PathBuf| known.contains(file) || file.starts_with(store.requests_dir());
                let rereads = |reply: &&spending::Reply| {
                    reply.calls > 0 && reply.reads.len() == reply.calls && reply.reads.iter().all(is_old)
                };
                let start = if reset.is_some() { replies.iter().take_while(rereads).count() } else { 0 };
                if let Some(measured) = reset.take() {
                    // A preloaded handoff is part of the first request already, so the chain's start is the measure.
                    let empty = first.context.min(work.base as u64);
                    let reading_tokens = replies[start.min(replies.len() - 1)].context.saturating_sub(empty);
                    let reads_handoff = |reply: &&spending::Reply| {
                        reply.reads.iter().all(|file| file.starts_with(store.requests_dir()))
                    };
                    let handoff_replies = replies[..start].iter().filter(reads_handoff).count();
                    resets.push(Measured { reading_replies: start, reading_tokens, handoff_replies, ..measured });
                }
                let writes_checkpoint =
                    |reply: &spending::Reply| reply.writes.iter().any(|file| file.starts_with(store.inbox_dir()));
                // A checkpoint that the agent worked on after has led to no reset.
                let last_work = replies
                    .iter()
                    .rposition(|reply| reply.calls > 0 && !writes_checkpoint(reply))
                    .map_or(0, |at| at + 1);
                let checkpoint = (last_work.max(start)..replies.len()).find(|at| writes_checkpoint(&replies[*at]));
                let end = checkpoint.filter(|_| index + 1 < chain.len()).unwrap_or(replies.len());
                reset = Some(Measured {
                    after_ask: replies[..end]
                        .iter()
                        .rev()
                        .position(|reply| reply.was_asked)
                        .filter(|_| replies.get(end).is_some_and(|reply| !reply.was_asked))
                        .map_or(0, |back| back + 1),
                    checkpoint_replies: replies.len() - end,
                    checkpoint_output: replies[end..]
                        .iter()
                        .map(|reply| reply.billed.output)
                        .fold(0, u64::saturating_add),
                    checkpoint_growth: replies
                        .get(end)
                        .zip(replies.last())
                        .map_or(0, |(first, last)| last.context.saturating_sub(first.context)),
                    ..Measured::default()
                });
                for (at, (reply, tariff)) in replies.iter().zip(tariffs).enumerate().take(end).skip(start) {
                    let growth = replies
                        .get(at + 1)
                        .filter(|next| next.after_compaction.is_none())
                        .map(|next| next.context as f64 - reply.context as f64);
                    let gap = reply.at.zip(last_at).map_or(Duration::ZERO, |(now, before)| now.since(before));
                    let output = reply.billed.output as f64;
                    work.steps.push(Step { growth: growth.unwrap_or(output), output, gap, tariff });
                    last_at = reply.at;
                    summaries.extend(reply.after_compaction);
                }
                this.largest = replies.iter().map(|reply| reply.context).fold(this.largest, u64::max);
                this.sessions += 1;
                known.extend(replies.into_iter().flat_map(|reply| reply.reads));
            }
            this.works.extend(work);
        }
        let of_resets = |part: fn(&Measured) -> f64, otherwise| mean(resets.iter().map(part)).unwrap_or(otherwise);
        this.compacted_at = summaries.iter().filter_map(|(before, _)| Some(before.as_ref()?.0)).max();
        this.overhead = Overhead {
            measured_resets: resets.len(),
            replies_after_ask: of_resets(|reset| reset.after_ask as f64, assumed.replies_after_ask),
            checkpoint_replies: of_resets(|reset| reset.checkpoint_replies as f64, assumed.checkpoint_replies),
            checkpoint_output: of_resets(|reset| reset.checkpoint_output as f64, assumed.checkpoint_output),
            checkpoint_growth: of_resets(|reset| reset.checkpoint_growth as f64, assumed.checkpoint_growth),
            reading_replies: of_resets(|reset| reset.reading_replies as f64, assumed.reading_replies),
            reading_tokens: of_resets(|reset| reset.reading_tokens as f64, assumed.reading_tokens),
            handoff_replies: of_resets(|reset| reset.handoff_replies as f64, assumed.handoff_replies),
            summary_tokens: mean(summaries.iter().filter_map(|(_, after)| Some(after.as_ref()?.0 as f64)))
                .unwrap_or(assumed.summary_tokens),
        };
        this
    }
}
