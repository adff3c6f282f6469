//! What a session has cost, and each reply that it paid for.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::{Time, texts};
use serde::Deserialize;

use super::lines;
use super::row::{Kind, Row};
use crate::lossy;
use crate::price::{Billed, CacheLife};

/// The row with a session's totals is among its last.
const TAIL: u64 = 64 << 10;

/// Claude Code's own totals, which it writes when a session ends. They include its subagents.
pub struct Totals {
    pub usd: f64,
    pub tokens: u64,
}

pub fn totals(path: &Path) -> Option<Totals> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct OfModel {
        input_tokens: u64,
        output_tokens: u64,
        cache_read_input_tokens: u64,
        cache_creation_input_tokens: u64,
    }
    let read = |row: Row<'_>| {
        let models: BTreeMap<String, OfModel> = lossy::field(row.model_usage).unwrap_or_default();
        let counts = models.values().flat_map(|of| {
            [of.input_tokens, of.output_tokens, of.cache_read_input_tokens, of.cache_creation_input_tokens]
        });
        // A reply after it means that the session was resumed.
        let totals = row.total_cost_usd.map(|usd| Totals { usd, tokens: counts.fold(0, u64::saturating_add) });
        (totals.is_some() || row.is_from_model()).then_some(totals)
    };
    lines::find_last(path, TAIL, |line| Row::parse(line, &["\"cost-state\"", "\"assistant\""]).and_then(read))?
}

#[derive(Debug, Clone)]
pub struct Reply {
    pub at: Option<Time>,
    pub context: u64,
    pub model: Option<String>,
    pub billed: Billed,
    /// At list prices. `None` if its model's price is not known.
    pub usd: Option<f64>,
    /// `None` if it wrote nothing to the cache, or does not say for how long.
    pub cache_life: Option<CacheLife>,
    /// The files that it reads, and those that it writes whole.
    pub reads: Vec<PathBuf>,
    pub writes: Vec<PathBuf>,
    pub calls: usize,
    /// Whether a checkpoint was asked for since the reply before it.
    pub was_asked: bool,
    /// The sizes before and after a compaction that came just before it.
    pub after_compaction: Option<(Option<Tokens>, Option<Tokens>)>,
    id: Option<String>,
}

/// The replies that have been counted. A fork's transcript begins with copies, and one transcript can repeat its own rows.
#[derive(Default)]
pub struct Counted {
    ids: HashSet<String>,
    /// Whether the last transcript began with a copy.
    pub was_copy: bool,
}

/// The main conversation's that have not been counted, oldest first. One reply can take several rows.
pub fn replies(path: &Path, counted: &mut Counted) -> Vec<Reply> {
    counted.was_copy = false;
    #[derive(Deserialize)]
    struct Input {
        file_path: PathBuf,
    }
    let (mut all, mut was_asked, mut compaction) = (Vec::<Reply>::new(), false, None);
    lines::forwards(path, 0, |line, _| {
        let Some(row) = Row::parse(line, &["\"assistant\"", "\"compact_boundary\"", texts::ASK_MARK]) else {
            return true;
        };
        was_asked |= row.kind == Kind::Attachment
            && row.attachment.content.is_some_and(|said| said.get().contains(texts::ASK_MARK));
        compaction = row.compact_metadata.as_ref().map(|sizes| (sizes.pre_tokens, sizes.post_tokens)).or(compaction);
        let Some(usage) = row.message.usage.as_ref().filter(|_| row.is_from_model()) else { return true };
        let Some(Tokens(context)) = usage.context() else { return true };
        let id = row.message.id.map(String::from);
        let begun = all.pop_if(|last| id.is_some() && last.id == id);
        if begun.is_none() && id.as_ref().is_some_and(|id| !counted.ids.insert(id.clone())) {
            (was_asked, compaction, counted.was_copy) = (false, None, counted.was_copy || all.is_empty());
            return true;
        }
        let mut reply = begun.unwrap_or_else(|| {
            let (was_asked, after_compaction) = (std::mem::take(&mut was_asked), compaction.take());
            Reply {
                at: row.at(),
                context,
                model: row.message.model.map(String::from),
                billed: Billed::default(),
                usd: None,
                cache_life: None,
                reads: Vec::new(),
                writes: Vec::new(),
                calls: 0,
                was_asked,
                after_compaction,
                id,
            }
        });
        // A row that was written while the reply still streamed has only a part of its output.
        let billed = usage.billed();
        if billed.output >= reply.billed.output {
            reply.billed = billed;
            reply.usd = row.message.model.and_then(|model| usage.usd(model));
        }
        reply.cache_life = usage.cache_life().or(reply.cache_life);
        for call in row.blocks().into_iter().filter(|block| block.kind == "tool_use") {
            let file = || lossy::field::<Input>(call.input).map(|input| input.file_path);
            reply.calls += 1;
            reply.reads.extend((call.name == "Read").then(file).flatten());
            reply.writes.extend((call.name == "Write").then(file).flatten());
        }
        all.push(reply);
        true
    });
    all
}
