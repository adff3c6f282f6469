//! What each line of a Markdown file is, by the rules of CommonMark.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It starts a list item, a paragraph or another block.
    Starts,
    /// It carries on the paragraph of the line before.
    Continues,
    /// It is fenced code or a comment.
    Hidden,
}

pub struct Line<'a> {
    pub number: usize,
    pub indent: usize,
    /// Without the indentation and the marks of a quotation.
    pub text: &'a str,
    pub role: Role,
    /// Its level, if it is a heading.
    pub heading: Option<u8>,
    /// Where `text` starts in the file.
    offset: usize,
}

pub struct Document<'a> {
    /// Blank lines are left out.
    pub lines: Vec<Line<'a>>,
    pub warnings: Vec<String>,
}

fn unindented(line: &str) -> &str {
    line.trim_start_matches(|c: char| c.is_whitespace() || c == '>')
}

/// Whether a fenced block ends with a fence that is at least as long as its first.
fn is_closed(block: &str) -> bool {
    let fence = &block[..block.len() - block.trim_start_matches(['`', '~']).len()];
    let last = block.lines().skip(1).last().map(|line| unindented(line).trim_end());
    last.is_some_and(|line| line.starts_with(fence) && line.chars().all(|c| fence.contains(c)))
}

impl<'a> Document<'a> {
    /// Lines must end in `\n` alone.
    pub fn parse(source: &'a str) -> Self {
        let mut end = 0;
        let lines = source.split_inclusive('\n').zip(1..).map(|(whole, number)| {
            end += whole.len();
            let text = unindented(whole);
            let margin = whole[..whole.len() - text.len()].replace("> ", "").replace('>', "");
            let indent = margin.chars().map(|c| if c == '\t' { 4 } else { 1 }).sum();
            Line { number, indent, text: text.trim_end(), role: Role::Starts, heading: None, offset: end - text.len() }
        });
        let mut document = Self { lines: lines.filter(|line| !line.text.is_empty()).collect(), warnings: Vec::new() };
        let mut hidden_until = 0;
        for (event, span) in Parser::new(source).into_offset_iter() {
            match event {
                _ if span.start < hidden_until => {}
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                    hidden_until = document.hide("code fence", span.clone(), is_closed(&source[span]));
                }
                Event::Html(html) | Event::InlineHtml(html) if html.trim_start().starts_with("<!--") => {
                    let start = span.start + source[span].find('<').unwrap_or(0);
                    let close = source[start..].find("-->").map(|length| start + length + "-->".len());
                    hidden_until = document.hide("comment", start..close.unwrap_or(source.len()), close.is_some());
                }
                Event::Start(Tag::Heading { level, .. }) => {
                    document.lines_from(span.start).take(1).for_each(|line| line.heading = Some(level as u8));
                }
                Event::SoftBreak | Event::HardBreak => {
                    document.lines_from(span.end).take(1).for_each(|line| line.role = Role::Continues);
                }
                // These can run over the end of a line with no break of their own.
                Event::Code(_) | Event::InlineHtml(_) => document.mark(span.start + 1..span.end, Role::Continues),
                _ => {}
            }
        }
        document
    }

    fn lines_from(&mut self, offset: usize) -> impl Iterator<Item = &mut Line<'a>> {
        let first = self.lines.partition_point(|line| line.offset < offset);
        self.lines[first..].iter_mut()
    }

    fn mark(&mut self, span: Range<usize>, role: Role) {
        self.lines_from(span.start).take_while(|line| line.offset < span.end).for_each(|line| line.role = role);
    }

    /// Returns the end of what is hidden.
    fn hide(&mut self, what: &str, span: Range<usize>, is_closed: bool) -> usize {
        let opening = self.lines.partition_point(|line| line.offset <= span.start).saturating_sub(1);
        if let Some(Line { number, .. }) = self.lines.get(opening).filter(|_| !is_closed) {
            self.warnings.push(format!("the {what} on line {number} is never closed, so no task in it is read"));
        }
        self.mark(span.clone(), Role::Hidden);
        span.end
    }
}
