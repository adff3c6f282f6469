//! The overview, in 80 columns.

use std::fmt::Write;

use ctxswitch_core::limit::Tokens;
use ctxswitch_core::place::Place;
use ctxswitch_core::text::{self, sanitize_line};
use ctxswitch_core::watcher::Attention;
use ctxswitch_supervisor::health::State;
use ctxswitch_supervisor::sessions::{Kind, Unwatched};

use super::overview::Overview;
use super::receipt::style;
use super::session::LiveSession;
use crate::output::{self, BAD, BOLD, GOOD, WARN, cell, paint};

const RECENT: usize = 5;
const BAR: u64 = 8;

/// Such as `███░░░░░ 96k/250k`.
pub fn gauge(tokens: Option<Tokens>, limit: Tokens) -> String {
    let filled = tokens.map_or(0, |tokens| (tokens.0.saturating_mul(BAR) / limit.0.max(1)).min(BAR));
    let bar = "█".repeat(filled as usize) + &"░".repeat((BAR - filled) as usize);
    format!("{bar} {}/{}", tokens.map_or("?".into(), Tokens::brief), limit.brief())
}

fn row(session: &LiveSession) -> String {
    let project = session.project.file_name().unwrap_or_default().to_string_lossy();
    let fullness = if session.tokens >= Some(session.limit) { WARN } else { GOOD };
    let state = if matches!(session.state, State::Dialog | State::ApiError) { BAD } else { anstyle::Style::new() };
    let mut text = format!(
        "{} {} {} {} {} {} {:>6}\n",
        text::head(&format!("{:<8}", session.session_id), 8),
        cell(&project, 17),
        cell(session.pane.as_deref().unwrap_or(if session.kind == Kind::Background { "bg" } else { "-" }), 7),
        backend(session.backend.as_ref().map_or("-", |name| name.as_str())),
        paint(fullness, cell(&gauge(session.tokens, session.limit), 20)),
        paint(state, cell(&session.state.to_string(), 9)),
        session.resets,
    );
    text.extend(session.attention.iter().map(alert));
    text
}

fn backend(name: &str) -> String {
    cell(if name == Place::HEADLESS { "run" } else { name }, 7)
}

fn alert(attention: &Attention) -> String {
    paint(WARN, output::wrapped("  ! ", &sanitize_line(&format!("{}. {}", attention.problem, attention.remedy))))
}

fn unwatched_row(session: &Unwatched) -> String {
    let (id, project) = (format!("{:<8}", session.session_id), session.project.file_name().unwrap_or_default());
    let project = cell(&project.to_string_lossy(), 17);
    format!("{} {project} not watched (pid {})\n{}", text::head(&id, 8), session.pid, alert(&session.attention))
}

pub fn render(overview: &Overview) -> String {
    let mut text = String::new();
    for found in &overview.installations {
        let line = format!("at {} scope, limit {}: {}", found.scope, found.limit, output::path(&found.settings));
        text += &output::wrapped("Installed ", &line);
    }
    let only_runs =
        !overview.sessions.is_empty() && overview.sessions.iter().all(|session| session.kind == Kind::Headless);
    if overview.installations.is_empty() && !only_runs {
        text += "Not installed for this project. Run `ctxswitch install`.\n";
    }
    text.extend(overview.warnings.iter().map(|warning| paint(WARN, output::wrapped("! ", &sanitize_line(warning)))));
    if overview.sessions.is_empty() && overview.unwatched.is_empty() {
        text += "\nNo live sessions.\n";
    } else {
        let heading = "SESSION  PROJECT           PANE    BACKEND CONTEXT              STATE     RESETS";
        let _ = writeln!(text, "\n{}", paint(BOLD, heading));
        text.extend(overview.sessions.iter().map(row));
        text.extend(overview.unwatched.iter().map(unwatched_row));
    }
    if !overview.interrupted.is_empty() {
        let _ = writeln!(text, "\n{}", paint(BOLD, "INTERRUPTED"));
    }
    for cut in &overview.interrupted {
        let (session, project) = (text::head(cut.session_id.as_str(), 8), cut.project.file_name().unwrap_or_default());
        let _ = writeln!(
            text,
            "{session:<8} {} {}",
            cell(&project.to_string_lossy(), 17),
            output::clock(cut.at, "%m-%d %R")
        );
        text += &alert(&Attention::new(format!("it {}", cut.what()), format!("Run `{}`.", cut.command)));
    }
    if !overview.requests.is_empty() {
        let _ = writeln!(text, "\n{}", paint(BOLD, "REQUEST        WHEN        OUTCOME               BACKEND REASON"));
    }
    for request in &overview.requests[overview.requests.len().saturating_sub(RECENT)..] {
        let _ = writeln!(
            text,
            "{} {} {} {} {}",
            cell(request.request_id.as_str(), 14),
            request.stages.first().map_or(cell("", 11), |first| output::clock(first.at, "%m-%d %R")),
            paint(style(request.outcome), cell(&request.state(), 21)),
            backend(request.backend.as_str()),
            request.reason_code.map(|cause| cause.to_string()).unwrap_or_default(),
        );
    }
    if let Some(latest) = overview.requests.last() {
        let passed =
            latest.passed_over.iter().map(|other| sanitize_line(&format!("not {}: {}", other.backend, other.why)));
        text.extend(passed.map(|line| output::wrapped("  ", &line)));
    }
    text
}
