use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use ctxswitch_report::{self as report, ChainReport};
use ctxswitch_rules::Time;
use ctxswitch_rules::error::Result;
use ctxswitch_sys::file;
use serde_json::json;

use super::args;
use super::globals::Globals;
use crate::output::{self, BOLD, Exit, WARN, paint, wrapped};

/// The text shows this many of each list. JSON and the page have all.
const LISTED: usize = 10;

/// Show what each session did, what it cost, and what went wrong
#[derive(Args)]
#[command(after_help = "Examples:\n  ctxswitch report --since 12h\n  ctxswitch report --html night.html")]
pub struct Report {
    /// How far back to look, such as 12h or 7d
    #[arg(long, default_value = "24h", value_parser = args::span)]
    since: Duration,
    /// Write it as one page, with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Report {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        ctxswitch_supervisor::replace_lost_supervisors(&globals.store);
        let found = report::Report::gather(&globals.store, Time::now() - self.since)?;
        if let Some(path) = self.html {
            let found = found.with_details(&globals.store)?;
            file::write_private(&path, report::page(&found)?.as_bytes())?;
            let written = json!({"html": path.to_string_lossy(), "chains": found.chains.len()});
            return globals.done(&written, |_| format!("Wrote {}.", output::path(&path)));
        }
        globals.done(&found, |found| match found.chains.is_empty() {
            true => "No session was at work in that time. --since looks further back.".into(),
            false => {
                wrapped("", &found.headline())
                    + &String::from_iter(found.chains.iter().map(describe))
                    + &String::from_iter(found.shifts.iter().map(|shift| format!("\n{}", super::shift::summary(shift))))
            }
        })
    }
}

fn describe(chain: &ChainReport) -> String {
    let summary = &chain.summary;
    let branch = summary.branch.as_ref().map(|branch| format!(" [{branch}]")).unwrap_or_default();
    let since = summary.since.map(|since| output::clock(since, ", %m-%d %R")).unwrap_or_default();
    let mut text = format!("\n{}{branch}: {}{since}\n", paint(BOLD, &summary.name), summary.phase);
    text.extend(summary.task.iter().map(|task| wrapped("  ", task)));
    text.extend(match &summary.question {
        Some(question) => Some(paint(WARN, wrapped("  ? ", question))),
        None => summary.last_words.as_ref().map(|words| wrapped("  > ", words)),
    });
    text += &wrapped("  ", &chain.figures().join(", "));
    for (heading, items) in chain.lists() {
        text += &format!("  {heading}:\n");
        text.extend(items.iter().take(LISTED).map(|item| wrapped("    - ", item)));
        text.extend(
            (items.len() > LISTED)
                .then(|| format!("    and {} more, which --html and --json have\n", items.len() - LISTED)),
        );
    }
    text.extend((!chain.events.is_empty()).then_some("  Errors and stalls:\n"));
    text.extend(chain.events.iter().map(|event| wrapped(&output::clock(event.at, "    %m-%d %R "), &event.text)));
    text
}
