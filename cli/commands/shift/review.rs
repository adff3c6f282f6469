use anstyle::Style;
use clap::Args;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::shift::{TaskKey, TaskState};
use ctxswitch_rules::text;
use ctxswitch_supervisor::shift::{self, Detail, ShiftReport, TaskReport};
use serde::Serialize;

use super::find;
use crate::commands::args::ProjectArg;
use crate::commands::globals::Globals;
use crate::output::{self, BAD, BOLD, Exit, GOOD, WARN, cell, paint, wrapped};

/// Show what a shift has landed, and what is left and why
#[derive(Args)]
#[command(after_help = "Examples:\n  ctxswitch review\n  ctxswitch review T3")]
pub struct Review {
    /// Show one task in full, with its diff. Give its id, or the start of its text
    task: Option<String>,
    #[command(flatten)]
    project: ProjectArg,
}

#[derive(Serialize)]
struct InFull {
    #[serde(flatten)]
    task: TaskReport,
    #[serde(flatten)]
    detail: Detail,
}

impl Review {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let project = self.project.resolve()?;
        let store = &globals.store_for(&project);
        let by_branch = self.task.as_ref().and_then(|name| find::named(store, &project, name));
        match self.task.filter(|_| by_branch.is_none()) {
            None => {
                let shift =
                    by_branch.map_or_else(|| find::of_project(store, &project).map(|mut all| all.remove(0)), Ok)?;
                globals.done(&ShiftReport::full(store, &shift), render_review)
            }
            Some(name) => {
                let (shift, task) = find::task(store, &project, &name)?;
                globals.done(&InFull { detail: shift::detail(store, &shift, &task.standing.id), task }, render_in_full)
            }
        }
    }
}

fn style(state: TaskState) -> Style {
    match state {
        TaskState::Landed => GOOD,
        TaskState::Parked => BAD,
        TaskState::NeedsYou => WARN,
        _ => Style::new(),
    }
}

fn first_line(task: &TaskReport) -> String {
    let (state, id) = (task.standing.state, &task.standing.id);
    let rest = cell(&format!("{id} {}", task.standing.title), 67);
    format!("  {} {}\n", paint(style(state), cell(&state.to_string(), 10)), rest.trim_end())
}

fn render_task(task: &TaskReport, room_for_words: usize) -> String {
    let line = |lead: &str, text: &str| wrapped(&format!("{:13}{lead}", ""), &text::sanitize_line(text));
    let mut text = first_line(task);
    text.extend(task.standing.why.iter().map(|why| line("", &text::sentence(why))));
    text.extend(Some(task.figures()).filter(|figures| !figures.is_empty()).map(|figures| line("", &figures)));
    text.extend(task.branch.iter().map(|branch| line("", &format!("Its work is on {branch}"))));
    text.extend(task.flags.iter().map(|flag| paint(WARN, line("! ", &format!("It {flag}")))));
    text.extend(task.last_words.iter().map(|words| line("> ", cell(words, room_for_words).trim_end())));
    text
}

/// A few lines, for `status`.
pub fn summary(shift: &ShiftReport) -> String {
    let heading = format!(
        "{} {}: {}",
        paint(BOLD.underline(), "SHIFT"),
        paint(BOLD, text::sanitize_line(&shift.branch.0)),
        shift.state
    );
    let mut text = format!("{heading}\n{}", wrapped("  ", &shift.headline()));
    let mut at_hand = Vec::from_iter(shift.tasks.iter().filter(|task| task.standing.state < TaskState::Landed));
    at_hand.sort_by_key(|task| task.standing.state);
    let is_shown = |(index, task): &(usize, &TaskReport)| task.standing.state != TaskState::Parked || *index < 3;
    text.extend(at_hand.into_iter().enumerate().filter(is_shown).map(|(_, task)| first_line(task)));
    text.extend(shift.advice().map(|advice| paint(WARN, wrapped("  ! ", &text::sanitize_line(&advice)))));
    text
}

pub fn render_review(shift: &ShiftReport) -> String {
    let mut text = format!(
        "{}: {}\n{}\n",
        paint(BOLD, text::sanitize_line(&shift.branch.0)),
        shift.state,
        wrapped("", &shift.headline())
    );
    let mut tasks = Vec::from_iter(&shift.tasks);
    tasks.sort_by_key(|task| task.standing.state);
    text.extend(tasks.into_iter().map(|task| render_task(task, 190)));
    let check = shift
        .check
        .as_ref()
        .map_or("There is no check, so tasks land untested.".into(), |line| format!("The check is `{line}`."));
    text += &format!("\n{}", wrapped("", &text::sanitize_line(&check)));
    text += "`ctxswitch review TASK` shows one in full, and `ctxswitch undo TASK` takes one out.\n";
    text.extend(shift.advice().map(|advice| wrapped("", &text::sanitize_line(&advice))));
    text + &shift
        .merge_command
        .as_ref()
        .map_or("Nothing has landed.".into(), |command| format!("To merge it:\n  {command}"))
}

fn render_in_full(InFull { task, detail }: &InFull) -> String {
    let mut text = render_task(task, 1200);
    let mut section = |heading: &str, body: String| {
        text.extend((!body.is_empty()).then(|| format!("\n{}\n{body}", paint(BOLD, heading))))
    };
    section("Its worktree", detail.worktree.iter().map(|dir| format!("  {}\n", output::path(dir))).collect());
    section(
        "What comes after it",
        Some(TaskKey::list(&detail.dependents))
            .filter(|ids| !ids.is_empty())
            .map(|ids| wrapped("  ", &ids))
            .unwrap_or_default(),
    );
    section("Decisions", detail.decisions.iter().map(|decision| wrapped("  - ", decision)).collect());
    for (number, setback) in (1..).zip(&detail.setbacks) {
        section(
            &text::sanitize_line(&format!("Try {number}: {}", setback.what)),
            text::prefixed("  ", &setback.output),
        );
    }
    let coloured = |line: &str| {
        let style = [('+', GOOD), ('-', BAD)].iter().find(|(mark, _)| line.starts_with(*mark)).map(|(_, style)| *style);
        paint(style.unwrap_or_default(), text::sanitize_line(&line.replace('\t', "    "))) + "\n"
    };
    section("Diff", detail.diff.iter().flat_map(|diff| diff.lines()).map(coloured).collect());
    text
}
