//! The lines that show the chosen entry. What it asks comes first.

use ctxswitch_rules::shift::TaskState;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use crate::board::{Entry, TaskLine};
use crate::text::{cell, fold, fold_call, sparkline};

/// Of the task and the last words, so that the rest is in sight too. `v` shows all.
const MAX_TASK_LINES: usize = 3;
const MAX_WORD_LINES: usize = 12;

pub struct Detail {
    pub lines: Vec<Line<'static>>,
    /// How many of them it takes to have seen the whole dialog.
    pub dialog_ends: usize,
    width: usize,
}

impl Detail {
    pub fn of(entry: &Entry, width: usize) -> Self {
        let (mut detail, warning) = (Self { lines: Vec::new(), dialog_ends: 0, width }, Style::new().yellow());
        if let Some(dialog) = &entry.dialog {
            detail.add("? ", &dialog.heading(), warning.bold(), usize::MAX);
            let call = fold_call(&dialog.text, width.saturating_sub(2));
            detail.lines.extend(call.iter().map(|line| Line::styled(format!("  {line}"), warning)));
            detail.dialog_ends = detail.lines.len();
        } else if let Some(question) = &entry.question {
            detail.add("? ", question, warning, usize::MAX);
        }
        entry.alerts.iter().for_each(|alert| detail.add("! ", alert, warning, usize::MAX));
        let has_asked = !detail.lines.is_empty();
        detail.lines.extend(has_asked.then(Line::default));

        let label = if entry.tasks.is_empty() { "task    " } else { "" };
        entry.task.iter().for_each(|task| detail.add(label, task, Style::new(), MAX_TASK_LINES));
        let resets =
            (entry.resets > 0).then(|| format!("{} reset{}", entry.resets, if entry.resets == 1 { "" } else { "s" }));
        let figures = Vec::from_iter([entry.context.clone(), resets].into_iter().flatten()).join(", ");
        let chart = sparkline(&entry.sizes, entry.limit, width.saturating_sub(figures.len() + 10));
        let context = Vec::from_iter(chart.into_iter().chain(Some(figures).filter(|it| !it.is_empty()))).join(" ");
        detail.add("context ", &context, Style::new(), 1);
        entry
            .cost
            .iter()
            .filter(|_| entry.tasks.is_empty())
            .for_each(|cost| detail.add("cost    ", cost, Style::new(), 1));
        // A question that closes its words has been shown.
        let asked = entry.question.as_deref().filter(|_| entry.dialog.is_none()).unwrap_or_default();
        let words = entry.last_words.as_deref().unwrap_or_default().trim_end();
        detail.add("said    ", words.strip_suffix(asked).unwrap_or(words).trim(), Style::new(), MAX_WORD_LINES);

        let mut tasks = Vec::from_iter(&entry.tasks);
        tasks.sort_by_key(|task| task.state);
        detail.lines.extend(tasks.into_iter().map(|task| task_line(task, width)));
        detail
    }

    fn add(&mut self, label: &str, text: &str, style: Style, most: usize) {
        let room = self.width.saturating_sub(label.len());
        let mut lines = fold(text, room);
        if lines.len() > most {
            lines.truncate(most);
            lines.last_mut().into_iter().for_each(|last| *last = cell(&format!("{last} …"), room));
        }
        let lead = |index| if index == 0 { label.to_owned() } else { " ".repeat(label.len()) };
        let lead_style = if style == Style::new() { style.dim() } else { style };
        let line = |(index, line): (usize, String)| {
            Line::from_iter([Span::styled(lead(index), lead_style), Span::styled(line, style)])
        };
        self.lines.extend(lines.into_iter().enumerate().map(line));
    }
}

fn task_line(TaskLine { state, text, why }: &TaskLine, width: usize) -> Line<'static> {
    let word = cell(&state.to_string(), 11);
    let word = match state {
        TaskState::Landed => word.green(),
        TaskState::Parked => word.red(),
        TaskState::NeedsYou => word.yellow(),
        _ => word.into(),
    };
    let why = why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
    Line::from_iter([word, cell(&format!("{text}{why}"), width.saturating_sub(11)).into()])
}
