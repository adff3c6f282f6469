use std::collections::HashMap;
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use ctxswitch_config::Program;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::shift::{Branch, ShiftId, TaskKey, TaskStanding, TaskState};
use ctxswitch_rules::{clock, text};
use ctxswitch_store::Store;
use ctxswitch_supervisor::shift::{self, Order, Prepared, ShiftReport, ShiftState};
use serde::Serialize;

use super::review::render_review;
use crate::commands::args;
use crate::commands::globals::{Globals, refuse_agents};
use crate::output::{self, BOLD, Exit, Output, cell, paint, wrapped};

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// For so many looks in a row nothing must move. A driver that was killed is back within that time.
const LOOKS_AT_REST: u8 = 12;

/// Work through a task list with several sessions, into one branch that passes your check
#[derive(Args)]
#[command(after_help = "Examples:
  ctxswitch start --dry-run
  ctxswitch start --workers 5 --usd 100 --check \"cargo test\"
  ctxswitch start specs/001-login/tasks.md --time 8h -- --model sonnet")]
pub struct Start {
    /// The list [default: TODO.md]
    file: Option<PathBuf>,
    /// How many tasks are worked on at once [default: 3]
    #[arg(long, value_name = "N")]
    workers: Option<NonZeroU8>,
    /// The branch that gets the work [default: that of the last start until you merge it, else ctxswitch/DATE]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// A task lands only if this command passes on the merged result [default: that of the last start into this branch, else `keep_going.check`]
    #[arg(long, value_name = "CMD", value_parser = command)]
    check: Option<Program>,
    /// Stop when all workers together have cost about this many dollars
    #[arg(long, value_name = "X", value_parser = dollars)]
    usd: Option<f64>,
    /// Stop after this long, such as 8h
    #[arg(long, value_name = "T", value_parser = args::span)]
    time: Option<Duration>,
    /// Show progress until nothing more happens without you. Exits 4 unless every task has landed
    #[arg(long, conflicts_with = "dry_run")]
    wait: bool,
    /// Show the order of the tasks, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Options for each worker's Claude Code
    #[arg(last = true, value_name = "CLAUDE-OPTIONS")]
    options: Vec<String>,
}

fn command(text: &str) -> Result<Program, &'static str> {
    (!text.trim().is_empty()).then(|| Program::shell_line(text)).ok_or("give a command")
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_matches('$').parse::<f64>().ok();
    number.filter(|usd| usd.is_finite() && *usd > 0.0).ok_or("give an amount above 0, such as 100")
}

/// What a `start` will do.
#[derive(Serialize)]
struct Intent<'a> {
    dry_run: bool,
    branch: &'a Branch,
    list: &'a PathBuf,
    workers: usize,
    /// Each round needs only earlier ones.
    order: Vec<Vec<&'a TaskKey>>,
    tasks: Vec<TaskStanding>,
    warnings: &'a [String],
}

impl Start {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let Self { file: list, workers, into, check, usd, time, wait, dry_run, options } = self;
        let (here, workers) = (ctxswitch_sys::file::canonicalize(".")?, workers.map(|count| count.get().into()));
        let (context, output) = (globals.context_for(&here).checked()?, globals.output);
        (!dry_run)
            .then(|| refuse_agents(&context.store, "start", "give other agents permissions that it lacks"))
            .transpose()?;
        context.config.notices().iter().for_each(output::warn);
        let order = Order { here, list, workers, into: into.map(Branch), check, usd, time, options };
        let prepared = shift::prepare(&context, &order)?;
        let Prepared { shift, warnings, .. } = &prepared;
        let (branch, list, workers) = (&shift.terms.branch, &shift.terms.list, shift.terms.workers);
        let intent =
            Intent { dry_run, branch, list, workers, order: prepared.rounds(), tasks: prepared.standing(), warnings };
        if intent.order.is_empty() {
            globals
                .output
                .print(&intent, |_| format!("No task of {} can be begun.\n{}", output::path(list), intent.not_begun()));
            let is_stuck = intent.tasks.iter().any(|task| task.state == TaskState::Waiting);
            return Ok(if wait && is_stuck { Exit::Unsuccessful } else { Exit::Success });
        }
        warnings.iter().for_each(output::warn);
        if dry_run {
            return globals.done(&intent, |_| describe(&intent, &prepared) + &intent.in_order() + &intent.not_begun());
        }
        output.announce(describe(&intent, &prepared).trim_end());
        shift::start(
            &context,
            &order,
            &prepared,
            |step| output.announce(&text::sanitize_line(step)),
            |what| output::warn(what),
        )?;
        if wait {
            return follow(&context.store, &shift.id, output);
        }
        let next = "It has begun, and goes on without this terminal. `ctxswitch` shows how it is going, and `ctxswitch review` what has come of it.";
        globals.done(&intent, |_| wrapped("", next))
    }
}

fn describe(intent: &Intent<'_>, prepared: &Prepared) -> String {
    let (count, list) = (intent.order.iter().flatten().count(), output::path(intent.list));
    let kind = if prepared.is_new_branch { "the new branch" } else { "the branch" };
    let check = prepared.shift.terms.check.clone().map(|words| format!(" Each lands if `{}` passes.", Program(words)));
    let limits = Vec::from_iter(
        prepared.shift.terms.usd.map(|usd| format!("${usd}")).into_iter().chain(prepared.time.map(clock::brief)),
    );
    let limits = (!limits.is_empty()).then(|| format!(" It stops after {}.", limits.join(" or ")));
    let text = format!("{count} task(s) of {list}, {} at a time, into {kind} {}.", intent.workers, intent.branch);
    wrapped("", &text::sanitize_line(&String::from_iter([Some(text), check, limits].into_iter().flatten())))
}

impl Intent<'_> {
    fn line(&self, task: &TaskStanding) -> String {
        let is_news = |why: &&String| !task.title.contains(why.trim_start_matches("it comes "));
        let why = task.why.as_ref().filter(is_news).map(|why| {
            format!("  ({})", cell(why.trim_start_matches("it comes ").trim_start_matches("it is "), 60).trim_end())
        });
        format!("  {:<9} {}{}\n", task.id, cell(&task.title, 66).trim_end(), why.unwrap_or_default())
    }

    fn in_order(&self) -> String {
        let by_id = HashMap::<_, _>::from_iter(self.tasks.iter().map(|task| (&task.id, task)));
        let round = |(index, round): (usize, &Vec<&TaskKey>)| {
            let lines = String::from_iter(round.iter().filter_map(|id| by_id.get(id)).map(|task| self.line(task)));
            format!("\n{}\n{lines}", paint(BOLD, if index == 0 { "First" } else { "Then" }))
        };
        self.order.iter().enumerate().map(round).collect()
    }

    fn not_begun(&self) -> String {
        let ordered = std::collections::HashSet::<_>::from_iter(self.order.iter().flatten().copied());
        let groups = [
            ("Landed already", TaskState::Landed),
            ("Left out", TaskState::LeftOut),
            ("Waiting for what is left out", TaskState::Waiting),
        ];
        let group = |(heading, state)| {
            let tasks = self.tasks.iter().filter(|task| task.state == state && !ordered.contains(&task.id));
            Some(String::from_iter(tasks.map(|task| self.line(task))))
                .filter(|lines| !lines.is_empty())
                .map(|lines| format!("\n{}\n{lines}", paint(BOLD, heading)))
        };
        groups.into_iter().filter_map(group).collect()
    }
}

fn follow(store: &Store, id: &ShiftId, output: Output) -> Result<Exit> {
    let (mut shown, mut looks_at_rest) = (HashMap::new(), 0);
    loop {
        let shift = store.shift(id)?;
        let report = ShiftReport::brief(store, &shift);
        let begun = report.tasks.iter().map(|task| &task.standing).filter(|task| task.state <= TaskState::Unfinished);
        for task in begun.filter(|task| shown.insert(task.id.clone(), task.state) != Some(task.state)) {
            let (time, what) =
                (output::clock(ctxswitch_rules::Time::now(), "%T"), task.why.as_ref().unwrap_or(&task.title));
            output.announce(format!("{time} {:<9} {:<10} {}", task.id, task.state, cell(what, 50)).trim_end());
        }
        looks_at_rest =
            if matches!(report.state, ShiftState::Waiting | ShiftState::Died) { looks_at_rest + 1 } else { 0 };
        if looks_at_rest >= LOOKS_AT_REST || (shift.ended_at.is_some() && !store.is_driven(id)) {
            let report = ShiftReport::full(store, &shift);
            output.print(&report, |report| format!("\n{}", render_review(report)));
            return Ok(if report.has_all_landed() { Exit::Success } else { Exit::Unsuccessful });
        }
        std::thread::sleep(LOOK_EVERY);
    }
}
