//! Reads Claude Code's input box from a styled capture.
//!
//! The box is two full-width rules round a row that opens with `❯` and a no-break space. Past prompts, menus and
//! dialogs use an ordinary space, and anything that the model draws is indented. What cannot be decided is unknown.

use ctxswitch_rules::screen::Draft;
pub use ctxswitch_rules::screen::{InputBox, Screen};
use ctxswitch_rules::{Cursor, Obstacle};
use unicode_width::UnicodeWidthStr;
use vt100::Color;

/// Where text starts in the box.
const MARGIN: usize = 2;
const MAX_ROWS: usize = 500;
const MAX_COLUMNS: usize = 2000;

#[derive(Clone, Copy)]
struct Cell<'a> {
    text: &'a str,
    inverse: bool,
    dim: bool,
    colour: Color,
}

impl Cell<'_> {
    fn is_blank(&self) -> bool {
        matches!(self.text, "" | " ")
    }

    /// Neither near black nor near white, which themes use for ordinary text.
    fn is_grey(&self) -> bool {
        match self.colour {
            Color::Idx(index) => matches!(index, 8 | 59 | 102 | 145 | 239..=249),
            Color::Rgb(r, g, b) => r == g && g == b && (0x48..=0xb8).contains(&r),
            Color::Default => false,
        }
    }
}

struct Row<'a> {
    /// One for each column; the second half of a wide character has no text.
    cells: Vec<Cell<'a>>,
    text: String,
}

fn text_of(cells: &[Cell<'_>]) -> String {
    let text: String = cells.iter().map(|cell| cell.text).collect();
    text.trim_end_matches(' ').to_owned()
}

impl Row<'_> {
    fn is_indented(&self) -> bool {
        self.text.is_empty() || self.text.starts_with("  ")
    }

    fn content(&self) -> &[Cell<'_>] {
        self.cells.get(MARGIN..).unwrap_or_default()
    }

    fn inverse_column(&self) -> Option<usize> {
        self.cells.iter().position(|cell| cell.inverse)
    }
}

/// Plays the capture into a terminal, because a style can carry from one row to the next.
fn play(lines: &[&str]) -> vt100::Parser {
    let width = |line: &&str| {
        let mut pieces = line.split('\x1b');
        let first = pieces.next().unwrap_or_default().width();
        first + pieces.map(|piece| piece.split_once('m').map_or(piece, |(_, text)| text).width()).sum::<usize>()
    };
    let columns = (lines.iter().map(width).max().unwrap_or(0) + 4).min(MAX_COLUMNS);
    let size = |cells: usize| std::num::NonZeroU16::MIN.saturating_add(cells as u16);
    let mut terminal = vt100::Parser::new(size(lines.len() + 1), size(columns), 0);
    for line in lines {
        terminal.process(line.as_bytes());
        // tmux trims a trailing space but keeps its style, and that space can be the caret.
        terminal.process(b" \r\n");
    }
    terminal
}

/// Only what is below the last rule counts, since the conversation above it can quote anything.
fn shows_limit_menu(rows: &[Row<'_>]) -> bool {
    let Some(rule) = rows.iter().rposition(|row| row.text.starts_with(['─', '▔'])) else { return false };
    let mut texts = rows[rule + 1..].iter().map(|row| row.text.trim()).filter(|text| !text.is_empty());
    texts.next() == Some("What do you want to do?") && texts.any(|text| text.contains("wait for limit to reset"))
}

pub fn is_trust_dialog(capture: &str) -> bool {
    let text = play(&capture.lines().take(MAX_ROWS).collect::<Vec<_>>()).screen().contents();
    text.contains("trust this folder") || text.contains("Do you trust the files")
}

/// Whether a capture has kept the style that marks a suggestion.
pub fn has_dim_text(capture: &str) -> bool {
    let terminal = play(&capture.lines().take(MAX_ROWS).collect::<Vec<_>>());
    (0..MAX_ROWS as u16).any(|y| terminal.screen().cell(y, 0).is_some_and(|cell| cell.dim() && cell.has_contents()))
}

pub fn read(capture: &str, cursor: Option<Cursor>) -> Screen {
    let unknown = Screen { input: InputBox::Unknown, hint: None };
    let lines: Vec<&str> = capture.lines().take(MAX_ROWS + 1).collect();
    if lines.len() > MAX_ROWS {
        return unknown;
    }
    let terminal = play(&lines);
    let grid = terminal.screen();
    let row = |y: u16| {
        let cells = (0..).map_while(|x| grid.cell(y, x));
        let cells: Vec<_> = cells
            .map(|c| Cell { text: c.contents(), inverse: c.inverse(), dim: c.dim(), colour: c.fgcolor() })
            .collect();
        Row { text: text_of(&cells), cells }
    };
    let rows: Vec<Row<'_>> = (0..lines.len() as u16).map(row).collect();
    let Some((top, bottom)) = find_box(&rows) else {
        let menu = shows_limit_menu(&rows).then_some(Screen { input: InputBox::LimitMenu, hint: None });
        return cursor.and_then(|cursor| flat_prompt(&rows, cursor)).or(menu).unwrap_or(unknown);
    };
    let (inside, below) = (&rows[top + 1..bottom], &rows[bottom + 1..]);

    let caret = match cursor {
        Some(Cursor { x, y }) => match usize::from(y).checked_sub(top + 1).filter(|y| *y < inside.len()) {
            Some(y) => Caret::At(x.into(), y),
            None => Caret::Elsewhere,
        },
        None => match inside.iter().enumerate().find_map(|(y, row)| Some(Caret::At(row.inverse_column()?, y))) {
            Some(caret) => caret,
            None if below.iter().any(|row| row.inverse_column().is_some()) => Caret::Elsewhere,
            // An unfocused terminal has no drawn caret.
            None => Caret::NotShown,
        },
    };
    let input = classify(inside, rows[bottom].text.width(), caret);
    let mut around = rows[top.saturating_sub(1)..top].iter().chain(below);
    let scrolled = |row: &Row<'_>| {
        row.text.contains("Jump to bottom") || (row.text.contains(" new message") && row.text.contains('↓'))
    };
    let hint = if input == InputBox::Empty && inside[0].text.contains("to edit queued") {
        Some(Obstacle::Queued)
    } else if around.any(|row| row.text.contains("draft stashed") || row.text.contains("› stashed")) {
        Some(Obstacle::Stash)
    } else {
        rows[top.saturating_sub(2)..top].iter().any(scrolled).then_some(Obstacle::Scrolled)
    };
    Screen { input, hint }
}

/// Screen-reader mode draws no box: the footer comes first, and the input is last, after `$`. Only the footer and
/// the cursor tell that from a shell, which leaves its cursor one column further on.
fn flat_prompt(rows: &[Row<'_>], cursor: Cursor) -> Option<Screen> {
    let is_menu = |row: &Row<'_>| row.text.starts_with('[') && row.text.contains(" suggestion");
    let last = rows.iter().rposition(|row| !row.text.is_empty() && !is_menu(row))?;
    let first = rows.iter().rposition(|row| row.text == "$" || row.text.starts_with("$\u{a0}"))?;
    let footer = &rows[first.saturating_sub(4)..first];
    let has_footer = footer.iter().any(|row| row.text.contains(" mode on") || row.text.contains(" edits on"));
    let caret = (usize::from(cursor.x), usize::from(cursor.y));
    let mut typed: Vec<String> = rows[first..=last].iter().map(|row| row.text.clone()).collect();
    typed[0] = typed[0].trim_start_matches('$').trim_start().into();
    let input = match typed.as_slice() {
        [only] if only.is_empty() => (has_footer && caret == (1, first)).then_some(InputBox::Empty)?,
        _ => InputBox::Draft(Draft { rows: typed, caret_at_end: caret == (rows[last].text.width(), last) }),
    };
    Some(Screen { input, hint: footer.iter().any(|row| row.text.contains("stashed")).then_some(Obstacle::Stash) })
}

/// The rows of the two rules. Only a footer may follow them, or the box is a leftover above something else.
fn find_box(rows: &[Row<'_>]) -> Option<(usize, usize)> {
    let bottom = rows.iter().rposition(|row| row.text.starts_with('─'))?;
    let first = rows[..bottom].iter().rposition(|row| !row.is_indented())?;
    let top = first.checked_sub(1)?;
    let width = rows[bottom].text.width();
    // A session's name sits in the top rule.
    let is_box = rows[first].text.starts_with("❯\u{a0}")
        && rows[bottom].text.chars().all(|c| c == '─')
        && rows[top].text.ends_with('─')
        && rows[top].text.width() == width
        && rows[first..bottom].iter().all(|row| row.text.width() <= width)
        && rows[bottom + 1..].iter().all(|row| row.is_indented() || row.text.starts_with("❯ "))
        && !rows[bottom + 1..].iter().any(|row| row.text.trim_start().starts_with("❯ 1."));
    is_box.then_some((top, bottom))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Caret {
    /// A column of the screen, and a row of the box.
    At(usize, usize),
    Elsewhere,
    NotShown,
}

fn classify(inside: &[Row<'_>], width: usize, caret: Caret) -> InputBox {
    let at_start = caret == Caret::At(MARGIN, 0);
    let written: Vec<&Cell<'_>> = inside.iter().flat_map(Row::content).filter(|cell| !cell.is_blank()).collect();
    // The caret hides the style of the character under it.
    let under_caret = inside[0].content().first().filter(|cell| cell.inverse && !cell.is_blank());
    let styled = &written[usize::from(under_caret.is_some())..];
    let starts_at_margin = inside[0].content().first().is_some_and(|cell| !cell.is_blank());
    let all =
        |style: &dyn Fn(&Cell<'_>) -> bool| starts_at_margin && !styled.is_empty() && styled.iter().all(|c| style(c));
    // Typed text is coloured too when it is a command, a mention or a chip, so grey needs the caret's word as well.
    let plain_words = written.first().is_some_and(|cell| cell.text.starts_with(char::is_alphanumeric));
    let is_hint = all(&|cell| cell.dim)
        || (at_start && plain_words && all(&|cell| cell.is_grey()) && under_caret.is_none_or(|c| !c.is_grey()));
    let nothing_typed = if written.is_empty() { inside.len() == 1 } else { is_hint };
    match caret {
        Caret::Elsewhere if nothing_typed => InputBox::Unknown,
        _ if nothing_typed && (at_start || caret == Caret::NotShown) => InputBox::Empty,
        _ => {
            let mut rows: Vec<String> = inside.iter().map(|row| text_of(row.content())).collect();
            let last = rows.len() - 1;
            let end = Caret::At(MARGIN + rows[last].width(), last);
            // Text that fills its last row pushes the caret on to the next.
            if last > 0 && rows[last].is_empty() && inside[last - 1].text.width() + MARGIN + 1 >= width {
                rows.pop();
            }
            InputBox::Draft(Draft { rows, caret_at_end: caret == end || caret == Caret::NotShown })
        }
    }
}
