//! What the dashboard remembers: the board, the chosen entry, and what the user is in the middle of.

use std::time::{Duration, Instant};

use ctxswitch_rules::seat::DialogId;
use tui_input::Input;

use crate::board::{Board, Entry, Target};
use crate::order::{Done, Order, Showing};

/// A key that comes this soon after the chosen entry has changed by itself was meant for what was there before.
const SETTLE: Duration = Duration::from_millis(700);
/// The exit code of a command that has changed nothing.
const REFUSED: i32 = 3;

#[derive(Default)]
pub struct Screen {
    pub(crate) board: Option<Board>,
    /// The cursor is on an entry, not on a row. If that entry goes, it is on none.
    pub(crate) chosen: Option<Target>,
    pub(crate) changed_at: Option<Instant>,
    pub(crate) mode: Mode,
    /// The first row of the list, and the first line of the detail or of a page.
    pub(crate) top_row: usize,
    pub(crate) scroll: usize,
    /// How many lines of those the last drawing had room for.
    pub(crate) page_height: usize,
    /// The dialog whose last line has been on the screen.
    pub(crate) read_dialog: Option<DialogId>,
    /// With whether it tells of a failure.
    pub(crate) message: Option<(String, bool)>,
    /// What was typed for an entry, and not sent.
    pub(crate) drafts: Vec<(Target, String)>,
    pub has_quit: bool,
}

#[derive(Default)]
pub(crate) enum Mode {
    #[default]
    List,
    /// The order is fixed when the box opens.
    Typing {
        label: String,
        order: Box<Order>,
        input: Input,
    },
    Page(String),
}

impl Screen {
    pub fn show(&mut self, mut board: Board, now: Instant) {
        board.entries.sort_by_key(|entry| entry.rank);
        let asks = |screen: &Self| {
            screen.entry().map(|it| (it.target.name().to_owned(), it.dialog.clone(), it.question.clone()))
        };
        let (before, is_first) = (asks(self), self.board.is_none());
        self.chosen = self.chosen.take().or_else(|| board.entries.first().map(|entry| entry.target.clone()));
        self.board = Some(board);
        if asks(self) != before && !is_first {
            self.changed_at = Some(now);
            self.scroll = if matches!(self.mode, Mode::Page(_)) { self.scroll } else { 0 };
        }
    }

    pub fn finish(&mut self, Done { order, code, output }: Done) {
        if order.showing == Showing::Page && code == Some(0) && matches!(self.mode, Mode::List) {
            (self.mode, self.scroll, self.message) = (Mode::Page(output), 0, None);
            return;
        }
        let is_sent = code.is_some_and(|code| code == 0 || code > REFUSED);
        self.drafts.extend(order.input.filter(|_| !is_sent).map(|text| (order.target, text)));
        let said = ctxswitch_rules::text::one_line(output.trim().trim_start_matches("ctxswitch: "));
        self.message =
            (!said.is_empty() && order.showing != Showing::Page || code != Some(0)).then_some((said, code != Some(0)));
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        self.board.as_ref().map_or(&[], |board| &board.entries)
    }

    pub(crate) fn index(&self) -> Option<usize> {
        self.entries().iter().position(|entry| self.chosen.as_ref().is_some_and(|chosen| chosen.is(&entry.target)))
    }

    pub(crate) fn entry(&self) -> Option<&Entry> {
        self.entries().get(self.index()?)
    }

    pub(crate) fn has_just_changed(&self, now: Instant) -> bool {
        self.changed_at.is_some_and(|at| now < at + SETTLE)
    }
}
