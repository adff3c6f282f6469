//! The overview, in 80 columns. What needs the user comes first.

use std::fmt::Write;

use ctxswitch_rules::answer::{DialogKind, OpenDialog};
use ctxswitch_rules::chain::Phase;
use ctxswitch_rules::text::{self, sanitize_line};
use ctxswitch_supervisor::sessions::{Kind, Unwatched};

use super::overview::Overview;
use super::receipt::style;
use super::rows::{Group, Row, when};
use crate::output::{self, BAD, BOLD, GOOD, WARN, cell, paint};

const COLUMNS: &str = "STATE     SINCE       CONTEXT       COST RESETS PANE";
/// A longer dialog is left to `status NAME`, since a part of a call could mislead.
const MAX_DIALOG_LINES: usize = 8;

pub fn how_to_answer(dialog: &OpenDialog, name: &str) -> String {
    let name = text::shell_word(name);
    match dialog.kind {
        DialogKind::Permission => format!("`ctxswitch approve {name}` or `ctxswitch deny {name}`"),
        DialogKind::Question => format!("`ctxswitch reply {name} TEXT`"),
        DialogKind::Plan => format!("`ctxswitch approve {name}`, or `ctxswitch reply {name} TEXT` for changes"),
    }
}

fn dialog_in_brief(dialog: &OpenDialog, name: &str) -> String {
    let (lines, heading) = (ctxswitch_dashboard::fold_call(&dialog.text, 76), dialog.heading());
    match lines.len() {
        ..=MAX_DIALOG_LINES => {
            let whole = String::from_iter(lines.iter().map(|line| format!("    {line}\n")));
            paint(WARN, format!("  ? {heading}\n{whole}")) + &output::wrapped("  ", &how_to_answer(dialog, name))
        }
        count => {
            let pointer =
                format!("{heading} It has {count} lines, which `ctxswitch status {}` shows.", text::shell_word(name));
            paint(WARN, output::wrapped("  ? ", &pointer))
        }
    }
}

impl Row<'_> {
    fn render(self) -> String {
        let summary = self.summary;
        let colour = match summary.phase {
            Phase::Finished => GOOD,
            Phase::Died | Phase::Stopped => BAD,
            phase if phase.is_stall() => WARN,
            _ => anstyle::Style::new(),
        };
        // A name is for typing, so it is never cut.
        let name = match cell(&summary.name, 24) {
            fitted if fitted.trim_end() == summary.name => fitted,
            _ => format!("{}\n{}", summary.name, cell("", 24)),
        };
        let mut text = format!(
            "{} {} {} {} {:>8} {:>6} {}\n",
            paint(BOLD, name),
            paint(colour, cell(&self.state, 9)),
            cell(&summary.since.map(when).unwrap_or_default(), 11),
            cell(&self.context_brief().unwrap_or("-".into()), 9),
            summary.cost.brief().unwrap_or("unknown".into()),
            self.resets,
            cell(self.pane, 7).trim_end(),
        );
        let line = |text: String| format!("  {}\n", cell(&text, 78).trim_end());
        let branch = summary.branch.as_ref().map(|branch| format!("[{}]", cell(branch, 30).trim_end()));
        text.extend(
            branch.into_iter().chain(summary.task.clone()).reduce(|branch, task| format!("{branch} {task}")).map(line),
        );
        text += &match (self.dialog, &summary.question, &summary.last_words) {
            (Some(dialog), ..) => dialog_in_brief(dialog, &summary.name),
            (_, Some(question), _) => paint(WARN, output::wrapped("  ? ", cell(question, 220).trim_end())),
            (.., Some(words)) => line(format!("> {words}")),
            _ => String::new(),
        };
        text.extend(self.alert.iter().map(alert));
        text.extend(self.remarks().into_iter().map(line));
        text
    }
}

fn alert(what: impl ToString) -> String {
    paint(WARN, output::wrapped("  ! ", &sanitize_line(&what.to_string())))
}

fn unwatched_row(session: &Unwatched) -> String {
    let project = cell(&session.project.file_name().unwrap_or_default().to_string_lossy(), 24);
    format!("{project} not watched (pid {})\n{}", session.pid, alert(&session.attention))
}

pub fn render(overview: &Overview) -> String {
    let mut text = String::new();
    let only_runs =
        !overview.sessions.is_empty() && overview.sessions.iter().all(|session| session.kind == Kind::Headless);
    // A shift lists its own workers.
    let is_listed = |row: &Row<'_>| row.group != Group::Running || row.summary.shift_task.is_none();
    let groups =
        [("NEEDS YOU", Group::NeedsYou), ("ENDED", Group::Ended), ("RUNNING", Group::Running)].map(|(title, group)| {
            (title, Vec::from_iter(overview.rows().filter(|row| row.group == group && is_listed(row))))
        });
    for (index, (title, rows)) in groups.into_iter().filter(|(_, rows)| !rows.is_empty()).enumerate() {
        let heading = if index == 0 { format!("{title:<25}{COLUMNS}") } else { format!("\n{title}") };
        let _ = writeln!(text, "{}", paint(BOLD.underline(), heading));
        text.extend(rows.into_iter().map(Row::render));
    }
    text.extend(overview.unwatched.iter().map(unwatched_row));
    for shift in &overview.shifts {
        text += if text.is_empty() { "" } else { "\n" };
        text += &crate::commands::shift::summary(shift);
    }
    text += if text.is_empty() { "No live sessions.\n\n" } else { "\n" };
    text.extend(overview.warnings.iter().map(|warning| paint(WARN, output::wrapped("! ", &sanitize_line(warning)))));
    if overview.installations.is_empty() && !only_runs {
        text += "Not installed for this project. Run `ctxswitch install`.\n";
    }
    for found in &overview.installations {
        let line = format!("at {} scope, limit {}: {}", found.scope, found.limit, output::path(&found.settings));
        text += &output::wrapped("Installed ", &line);
    }
    if let Some(latest) = overview.requests.last() {
        let at = latest.stages.first().map(|first| when(first.at)).unwrap_or_default();
        let _ = writeln!(
            text,
            "Last reset: {} at {at}. See `ctxswitch report`.",
            paint(style(latest.outcome), latest.state())
        );
    }
    text
}
