//! Fitting text and figures into columns.

use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::text;
use textwrap::{Options, WordSplitter};
use unicode_width::UnicodeWidthStr;

/// Inert lines of at most `width` columns. What is folded stands further in than any line that was indented, so it cannot
/// pass for the start of one that was not.
pub fn fold(content: &str, width: usize) -> Vec<String> {
    let fold_line = |line: &str| {
        let line = text::sanitize_line(&line.replace('\t', "    "));
        let options = Options::new(width.max(4)).subsequent_indent("  ").word_splitter(WordSplitter::NoHyphenation);
        Vec::from_iter(textwrap::wrap(&line, options).into_iter().map(String::from))
    };
    content.lines().flat_map(fold_line).collect()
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
