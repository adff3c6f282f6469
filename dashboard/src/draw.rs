//! Laying the screen out: a heading, the list, the chosen entry, and at the foot a message or a box, and the keys.

use ctxswitch_rules::answer::DialogKind;
use ctxswitch_rules::shift::TaskState;
use ctxswitch_rules::text;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Paragraph;
use tui_input::Input;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::board::{Entry, Rank, Target};
use crate::detail::Detail;
use crate::screen::{Mode, Screen};
use crate::text::{cell, fold};

const MAX_FOOT_LINES: usize = 4;
/// Below this many columns the list has no time, context or cost.
const NARROW: usize = 70;
const EMPTY: &str = "No sessions. Start `claude`, or `ctxswitch start` for a task list.";

impl Screen {
    pub fn draw(&mut self, frame: &mut Frame<'_>, has_colour: bool) {
        let width = usize::from(frame.area().width);
        let (foot, cursor) = self.foot(width);
        let [head, body, foot_area, keys] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Fill(1),
            Constraint::Length(foot.len() as u16),
            Constraint::Length(1),
        ])
        .areas(frame.area());
        frame.render_widget(self.heading(), head);
        match &self.mode {
            Mode::Page(page) => {
                let lines = fold(page, width).into_iter().map(Line::from).collect();
                self.draw_scrolled(frame, body, lines);
            }
            _ => self.draw_board(frame, body),
        }
        frame.render_widget(Paragraph::new(foot), foot_area);
        frame.render_widget(self.keys(width).dim(), keys);
        cursor.into_iter().for_each(|(x, y)| frame.set_cursor_position((x, foot_area.y + y)));
        if !has_colour {
            frame.buffer_mut().content.iter_mut().for_each(|cell| _ = cell.set_fg(Color::Reset));
        }
    }

    fn heading(&self) -> Line<'static> {
        let count = |rank| self.entries().iter().filter(|entry| entry.rank == rank).count();
        let needs = match count(Rank::NeedsYou) {
            _ if self.board.is_none() => return "ctxswitch".bold().into(),
            0 => "nothing needs you".green(),
            1 => "1 needs you".yellow().bold(),
            many => format!("{many} need you").yellow().bold(),
        };
        let tasks = self.entries().iter().flat_map(|entry| &entry.tasks);
        let parked = tasks.filter(|task| task.state == TaskState::Parked).count();
        let others = [(parked, "parked"), (count(Rank::AtRest), "ended"), (count(Rank::Running), "running")];
        let others = String::from_iter(
            others.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!(", {count} {word}")),
        );
        Line::from_iter(["ctxswitch  ".bold(), needs, others.into()])
    }

    fn draw_board(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let (width, count) = (usize::from(area.width), self.entries().len());
        let notes = self.board.iter().flat_map(|board| &board.notes).flat_map(|note| fold(&format!("! {note}"), width));
        let notes =
            Vec::from_iter(notes.take(if count == 0 { usize::MAX } else { 2 }).map(|line| Line::from(line).yellow()));
        let rows = count.min(usize::from(area.height / 2).max(1));
        let heights = [notes.len(), rows, 1].map(|height| Constraint::Length(height as u16));
        let [top, list, rule, detail] =
            Layout::vertical([heights[0], heights[1], heights[2], Constraint::Fill(1)]).areas(area);
        frame.render_widget(Paragraph::new(notes), top);

        let index = self.index();
        let in_sight = index.map_or(self.top_row, |index| self.top_row.clamp((index + 1).saturating_sub(rows), index));
        self.top_row = in_sight.min(count - rows);
        let name_width =
            self.entries().iter().map(|entry| entry.name.width()).max().unwrap_or(0).clamp(4, (width / 4).max(4));
        let shown = self.entries().iter().enumerate().skip(self.top_row).take(rows);
        let lines = Vec::from_iter(shown.map(|(at, entry)| row(entry, Some(at) == index, name_width, width)));
        frame.render_widget(Paragraph::new(lines), list);

        let Some(entry) = self.entry().cloned() else {
            let text = if count == 0 { EMPTY } else { "The row that you had chosen has gone." };
            let lines = fold(text, width).into_iter().filter(|_| self.board.is_some()).map(Line::from);
            return frame.render_widget(Paragraph::new(Vec::from_iter(lines)), detail);
        };
        let place = if rows < count { format!("{}/{count} ", index.unwrap_or(0) + 1) } else { String::new() };
        let branch = entry.branch.as_ref().map(|branch| format!(" [{branch}]")).unwrap_or_default();
        let title = cell(&format!("{place}{}{branch}", entry.name), width.saturating_sub(6));
        frame.render_widget(
            Line::from_iter(["── ".dim(), title.trim_end().to_owned().bold(), format!(" {}", "─".repeat(width)).dim()]),
            rule,
        );
        let Detail { lines, dialog_ends, .. } = Detail::of(&entry, width);
        let seen = self.draw_scrolled(frame, detail, lines);
        if let Some(dialog) = entry.dialog.filter(|_| seen >= dialog_ends) {
            self.read_dialog = Some(dialog.id);
        }
    }

    /// Returns how many lines are on the screen or above it.
    fn draw_scrolled(&mut self, frame: &mut Frame<'_>, area: Rect, lines: Vec<Line<'static>>) -> usize {
        let (height, count) = (usize::from(area.height), lines.len());
        self.scroll = self.scroll.min(count.saturating_sub(height));
        let has_more = self.scroll + height < count;
        self.page_height = height.saturating_sub(has_more.into());
        let more = has_more
            .then(|| Line::from(format!("… {} more lines: Space", count - self.scroll - self.page_height)).reversed());
        let shown = lines.into_iter().skip(self.scroll).take(self.page_height).chain(more);
        frame.render_widget(Paragraph::new(Vec::from_iter(shown)), area);
        if self.page_height == 0 { 0 } else { self.scroll + self.page_height }
    }

    /// With the place of the cursor, if there is a box.
    fn foot(&self, width: usize) -> (Vec<Line<'static>>, Option<(u16, u16)>) {
        if let Mode::Typing { label, input, .. } = &self.mode {
            let (rows, (x, y)) = typed_rows(input, width);
            let first = (y + 1).saturating_sub(MAX_FOOT_LINES);
            let rows = rows.into_iter().skip(first).take(MAX_FOOT_LINES).map(Line::from);
            let label = Line::from(cell(label, width)).reversed();
            return ([label].into_iter().chain(rows).collect(), Some((x as u16, (y - first + 1) as u16)));
        }
        let Some((message, has_failed)) = &self.message else { return (Vec::new(), None) };
        let style = if *has_failed { Style::new().red().bold() } else { Style::new().green() };
        let most = if *has_failed { MAX_FOOT_LINES } else { 2 };
        (fold(message, width).into_iter().take(most).map(|line| Line::styled(line, style)).collect(), None)
    }

    /// Those that make sense here, as far as there is room.
    fn keys(&self, width: usize) -> Line<'static> {
        let entry = self.entry();
        let (own, last): (&[&str], _) = match (&self.mode, entry.and_then(|it| it.dialog.as_ref()).map(|it| it.kind)) {
            (Mode::Typing { .. }, _) => (&["Enter send", "Esc back", "Alt-Enter new line"], ""),
            (Mode::Page(_), _) => (&["Space more", "b back"], "q close"),
            (_, Some(DialogKind::Permission)) => {
                (&["a approve", "d deny", "n next", "Enter attach", "r reply", "s stop"], "? help")
            }
            (_, Some(DialogKind::Plan)) => {
                (&["a approve", "r reply", "n next", "d deny", "Enter attach", "s stop"], "? help")
            }
            _ if entry.is_some_and(|it| matches!(it.target, Target::Shift { .. })) => {
                (&["v review", "s stop", "g go on", "n next", "q quit"], "? help")
            }
            _ if entry.is_some_and(|it| matches!(it.state.as_str(), "stopped" | "died")) => {
                (&["g go on", "r reply", "n next", "Enter attach", "v view", "q quit"], "? help")
            }
            _ if entry.is_some() => (&["r reply", "n next", "Enter attach", "s stop", "v view", "q quit"], "? help"),
            _ => (&["q quit"], "? help"),
        };
        let mut room = width.saturating_sub(last.len());
        let fits = |key: &&&str| room.checked_sub(key.len() + 2).map(|left| room = left).is_some();
        Vec::from_iter(own.iter().take_while(fits).copied().chain([last])).join("  ").into()
    }
}

fn row(entry: &Entry, is_chosen: bool, name_width: usize, width: usize) -> Line<'static> {
    let marks =
        format!("{}{} ", if is_chosen { '>' } else { ' ' }, if entry.rank == Rank::NeedsYou { '!' } else { ' ' });
    let state = cell(&entry.state, 10);
    let state = match entry.rank {
        Rank::NeedsYou => state.yellow(),
        Rank::AtRest => state.green(),
        Rank::Running => state.into(),
    };
    let [context, cost] = [&entry.context, &entry.cost].map(|figure| figure.as_deref().unwrap_or_default());
    let figures =
        if width >= NARROW { format!("{} {context:>9} {cost:>7}  ", cell(&entry.since, 5)) } else { String::new() };
    let call = entry.dialog.as_ref().map(|dialog| match dialog.kind {
        DialogKind::Permission => format!("Allow {}?", dialog.tool),
        DialogKind::Plan => dialog.heading(),
        DialogKind::Question => dialog.text.clone(),
    });
    let gist = text::one_line(text::head(
        call.as_ref().or(entry.question.as_ref()).or(entry.task.as_ref()).map_or("", |it| it),
        width * 8,
    ));
    let gist = cell(&gist, width.saturating_sub(marks.len() + name_width + 11 + figures.width()));
    let line = Line::from_iter([
        marks.yellow().bold(),
        cell(&entry.name, name_width).bold(),
        " ".into(),
        state,
        figures.into(),
        gist.into(),
    ]);
    if is_chosen { line.reversed() } else { line }
}

/// Broken at the edge and not at words, so that the cursor's place is plain. Also returns that, as column and row.
fn typed_rows(input: &Input, width: usize) -> (Vec<String>, (usize, usize)) {
    let (mut rows, mut row, mut cursor) = (Vec::new(), String::new(), (0, 0));
    for (index, c) in input.value().chars().chain(['\n']).enumerate() {
        if row.width() + c.width().unwrap_or(1) > width {
            rows.push(std::mem::take(&mut row));
        }
        cursor = if index == input.cursor() { (row.width(), rows.len()) } else { cursor };
        match c {
            '\n' => rows.push(std::mem::take(&mut row)),
            c => row += &text::sanitize_line(&c.to_string()),
        }
    }
    (rows, cursor)
}
