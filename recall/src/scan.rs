//! The first pass: which lines of each file hold which words.

use std::collections::BTreeMap;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};

use ctxswitch_claude::transcript::content;
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};

use crate::corpus::{Document, Shape};
use crate::escapes;
use crate::query::{Query, Words};

/// Each holds the longest line of its file in memory.
const MAX_THREADS: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Class {
    pub words: Words,
    /// Whether it may be the user's words or a checkpoint, which are parsed before the others.
    pub is_weighty: bool,
}

/// The offsets of a file's lines that hold a word, in their order.
pub(crate) type Candidates = BTreeMap<Class, Vec<u64>>;

struct Collector<'a> {
    query: &'a Query,
    document: &'a Document,
    found: Candidates,
}

impl Collector<'_> {
    /// For a line that has a word or an escape sequence. It may name too many, which the second pass finds out.
    fn words_in(&self, line: &[u8]) -> Words {
        let is_json = self.document.is_json();
        if !escapes::is_in(line, is_json) {
            return if self.query.len() == 1 { 1 } else { self.query.words_in(line) };
        }
        let text = String::from_utf8_lossy(line);
        let shown = if is_json { escapes::strip_from_json(&text) } else { escapes::strip(&text) };
        // A sequence that is never closed can hide the row's next field, so the raw line counts too.
        self.query.words_in(shown.as_bytes()) | self.query.words_in(line)
    }
}

impl Sink for Collector<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, line: &SinkMatch<'_>) -> io::Result<bool> {
        let mut words = self.words_in(line.bytes());
        if words == 0 {
            return Ok(true);
        }
        let is_weighty = match self.document.shape {
            Shape::Transcript => content::may_be_users(line.bytes()),
            Shape::Prompts | Shape::Checkpoint => true,
            Shape::Output(_) => false,
        };
        let mut offset = line.absolute_byte_offset();
        if self.document.is_one_entry() {
            (words, offset) = (words | self.found.pop_first().map_or(0, |(class, _)| class.words), 0);
        }
        self.found.entry(Class { words, is_weighty }).or_default().push(offset);
        Ok(true)
    }
}

/// In the order of `documents`. A file that cannot be read to its end gives what it has.
pub(crate) fn scan(documents: &[Document], query: &Query) -> Vec<Candidates> {
    let next = AtomicUsize::new(0);
    let work = || {
        let (query, mut searcher) =
            (&query.clone(), SearcherBuilder::new().line_number(false).bom_sniffing(false).build());
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        let search = |index: usize| {
            let mut collector = Collector { query, document: documents.get(index)?, found: Candidates::new() };
            let _ = searcher.search_path(
                query.candidates(collector.document.is_json()),
                &collector.document.path,
                &mut collector,
            );
            Some((index, collector.found))
        };
        Vec::from_iter(indices.map_while(search))
    };
    let helpers = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS) - 1;
    let all = std::thread::scope(|scope| {
        let threads =
            Vec::from_iter((0..helpers).filter_map(|_| std::thread::Builder::new().spawn_scoped(scope, work).ok()));
        BTreeMap::from_iter(
            work().into_iter().chain(threads.into_iter().flat_map(|thread| thread.join().unwrap_or_default())),
        )
    });
    all.into_values().collect()
}
