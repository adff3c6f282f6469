//! The overview, in 80 columns. What needs the user comes first.

use std::fmt::Write;

use ctxswitch_rules::Time;
use ctxswitch_rules::chain::{Phase, State};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::text::sanitize_line;
use ctxswitch_rules::watcher::{Attention, Concern};
use ctxswitch_supervisor::sessions::{Kind, Unwatched};
use ctxswitch_supervisor::summary::Summary;

use super::overview::{CutShort, Ended, Overview};
use super::receipt::style;
use super::session::LiveSession;
use crate::output::{self, BAD, BOLD, GOOD, WARN, cell, paint};

const COLUMNS: &str = "STATE     SINCE       CONTEXT       COST RESETS PANE";

/// One chain.
struct Row<'a> {
    summary: &'a Summary,
    state: String,
    context: String,
    resets: u32,
    pane: &'a str,
    attention: Option<Attention>,
}

/// The day is left out if it was within the last twenty hours.
fn when(time: Time) -> String {
    output::clock(time, if Time::now().since(time).as_secs() < 20 * 3600 { "%R" } else { "%m-%d %R" })
}

impl<'a> Row<'a> {
    fn ended(Ended { summary, resets, attention, .. }: &'a Ended) -> Self {
        Self { attention: attention.clone(), ..Self::gone(summary, *resets) }
    }

    fn gone(summary: &'a Summary, resets: u32) -> Self {
        Self { summary, state: summary.phase.to_string(), context: "-".into(), resets, pane: "-", attention: None }
    }

    fn cut_short(cut: &'a CutShort) -> Self {
        Self { attention: Some(cut.attention.clone()), ..Self::gone(&cut.summary, cut.resets) }
    }

    fn live(session: &'a LiveSession) -> Self {
        let is_plain = matches!(session.state, State::Idle | State::Working | State::Asked | State::ApiError);
        let is_asked =
            session.summary.question.is_some() && matches!(session.summary.phase, Phase::Dialog | Phase::Question);
        let says_no_more = |attention: &&Attention| is_asked && attention.concern == Concern::Answer;
        let elsewhere = match session.kind {
            Kind::Background => "bg",
            Kind::Headless => "run",
            Kind::Interactive => "-",
        };
        Self {
            summary: &session.summary,
            state: if is_plain { session.summary.phase.to_string() } else { session.state.to_string() },
            context: format!("{}/{}", session.tokens.map_or("?".into(), Tokens::brief), session.limit.brief()),
            resets: session.resets,
            pane: session.pane.as_deref().unwrap_or(elsewhere),
            attention: session.attention.as_ref().filter(|attention| !says_no_more(attention)).cloned(),
        }
    }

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
            cell(&self.context, 9),
            summary.cost.brief().unwrap_or("unknown".into()),
            self.resets,
            cell(self.pane, 7).trim_end(),
        );
        let line = |text: String| format!("  {}\n", cell(&text, 78).trim_end());
        let branch = summary.branch.as_ref().map(|branch| format!("[{}]", cell(branch, 30).trim_end()));
        text.extend(
            branch.into_iter().chain(summary.task.clone()).reduce(|branch, task| format!("{branch} {task}")).map(line),
        );
        text += &match (&summary.question, &summary.last_words) {
            (Some(question), _) => paint(WARN, output::wrapped("  ? ", cell(question, 220).trim_end())),
            (_, Some(words)) => line(format!("> {words}")),
            _ => String::new(),
        };
        text.extend(summary.denied.iter().map(|call| paint(WARN, line(format!("denied, as nobody answered: {call}")))));
        text.extend(self.attention.iter().map(alert));
        text.extend(
            summary.goes_on_at.map(|at| line(format!("It goes on at {}.", ctxswitch_sys::clock::upcoming(at)))),
        );
        text
    }
}

fn alert(attention: &Attention) -> String {
    paint(WARN, output::wrapped("  ! ", &sanitize_line(&format!("{}. {}", attention.problem, attention.remedy))))
}

fn unwatched_row(session: &Unwatched) -> String {
    let project = cell(&session.project.file_name().unwrap_or_default().to_string_lossy(), 24);
    format!("{project} not watched (pid {})\n{}", session.pid, alert(&session.attention))
}

pub fn render(overview: &Overview) -> String {
    let mut text = String::new();
    let only_runs =
        !overview.sessions.is_empty() && overview.sessions.iter().all(|session| session.kind == Kind::Headless);
    let live = |wanted: fn(&LiveSession) -> bool| {
        overview.sessions.iter().filter(move |session| wanted(session)).map(Row::live)
    };
    fn is_over(session: &LiveSession) -> bool {
        !session.needs_user
            && session.summary.shift_task.is_none()
            && matches!(session.summary.phase, Phase::Finished | Phase::Replied | Phase::Stopped)
    }
    let ended = |asks| overview.ended.iter().filter(move |ended| ended.needs_user == asks).map(Row::ended);
    let groups: [(&str, Vec<Row<'_>>); 3] = [
        (
            "NEEDS YOU",
            live(|session| session.needs_user)
                .chain(ended(true))
                .chain(overview.interrupted.iter().map(Row::cut_short))
                .collect(),
        ),
        ("ENDED", live(is_over).chain(ended(false)).collect()),
        // A shift lists its own workers.
        (
            "RUNNING",
            live(|session| !session.needs_user && !is_over(session) && session.summary.shift_task.is_none()).collect(),
        ),
    ];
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
