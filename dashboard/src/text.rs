//! Fitting text and figures into columns.

use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::text;
use textwrap::{Options, WordSplitter};
use unicode_width::UnicodeWidthStr;

fn fold_with(content: &str, width: usize, further_in: usize) -> Vec<String> {
    let fold_line = |line: &str| {
        let line = text::sanitize_line(&line.replace('\t', "    "));
        let indent = " ".repeat((line.len() - line.trim_start().len() + further_in).min(width / 2));
        let options = Options::new(width.max(4)).subsequent_indent(&indent).word_splitter(WordSplitter::NoHyphenation);
        Vec::from_iter(textwrap::wrap(&line, options).into_iter().map(String::from))
    };
    content.lines().flat_map(fold_line).collect()
}

/// Inert lines of at most `width` columns.
pub fn fold(content: &str, width: usize) -> Vec<String> {
    fold_with(content, width, 0)
}

/// What is folded stands further in, so that it cannot pass for a line of its own.
pub fn fold_call(call: &str, width: usize) -> Vec<String> {
    fold_with(call, width, 4)
}

/// Exactly `width` columns of inert text.
pub fn cell(content: &str, width: usize) -> String {
    let mut shown = text::sanitize_line(text::head(content, width * 8));
    if shown.width() > width {
        while shown.width() >= width && shown.pop().is_some() {}
        shown.extend((width > 0).then_some('…'));
    }
    let padding = " ".repeat(width.saturating_sub(shown.width()));
    shown + &padding
}

/// The latest sizes, a column each, with the limit as the full height. `None` if there are too few to show a course.
pub fn sparkline(sizes: &[Tokens], limit: Option<Tokens>, width: usize) -> Option<String> {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let latest = &sizes[sizes.len().saturating_sub(width)..];
    let top = latest.iter().copied().chain(limit).max()?.0.max(1);
    (latest.len() > 1).then(|| latest.iter().map(|size| BARS[(size.0.saturating_mul(7) / top) as usize]).collect())
}
