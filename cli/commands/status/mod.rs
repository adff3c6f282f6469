mod board;
mod in_full;
mod overview;
pub mod receipt;
mod rows;
mod session;
mod table;

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use clap::Args;
use ctxswitch_claude::process;
use ctxswitch_rules::Time;
use ctxswitch_rules::error::Result;
use ctxswitch_store::Store;
use ctxswitch_supervisor::replace_lost_supervisors;
use ctxswitch_supervisor::shift::ShiftReport;
use ctxswitch_sys::env;
use overview::overview;
use receipt::Shown;

use self::in_full::InFull;
use super::args::ProjectArg;
use super::globals::Globals;
use super::{chains, shift};
use crate::output::Exit;

/// JSON lists this many of the latest requests. Older ones stay within reach of `--request-id`.
const LISTED: usize = 500;
/// How often `--watch` starts the supervisors that have been killed.
const REPAIR_EVERY: Duration = Duration::from_secs(10);
/// How far back the first look goes.
const FIRST_LOOK: Duration = Duration::from_secs(86_400);

/// Show what needs you, and what every session is doing
#[derive(Args, Default)]
#[command(after_help = "Examples:\n  ctxswitch status api\n  ctxswitch status --check --json")]
pub struct Status {
    /// Show this session or shift in full
    #[arg(conflicts_with_all = ["request_id", "watch"], add = chains::completer())]
    name: Option<String>,
    /// Show one request, by a unique prefix of its id or its chain's name. Exits 4 if it did not succeed
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// Keep it up to date until interrupted
    #[arg(long, conflicts_with = "request_id")]
    watch: bool,
    /// Exit 4 if something needs you
    #[arg(long, conflicts_with_all = ["request_id", "watch"])]
    check: bool,
    #[command(flatten)]
    project: ProjectArg,
}

fn last_look(store: &Store, now: Time) -> Time {
    store.last_look().filter(|at| *at <= now).unwrap_or(now - FIRST_LOOK)
}

/// `ctxswitch` alone.
pub fn dashboard(globals: &Globals) -> Result<Exit> {
    let has_screen = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    if !has_screen || globals.output.json || env::text("TERM").as_deref() == Some("dumb") {
        return Status::default().run(globals);
    }
    let (project, now) = (ProjectArg::default().resolve()?, Time::now());
    let store = globals.store_for(&project);
    let mut lookout = board::Lookout::new(store.clone(), project, last_look(&store, now));
    let state_dir = store.root().to_owned();
    let program = move || {
        let mut command = std::process::Command::new(ctxswitch_supervisor::binary());
        command.arg("--state-dir").arg(&state_dir);
        command
    };
    ctxswitch_dashboard::run(move || lookout.look(), program)?;
    store.root().exists().then(|| store.note_look(now));
    Ok(Exit::Success)
}

impl Status {
    fn show_one(&self, globals: &Globals, store: &Store, project: &Path, name: &str) -> Result<Exit> {
        let needs_user = match shift::named(store, project, name) {
            Some(shift) => {
                let report = ShiftReport::full(store, &shift);
                globals.output.print(&report, shift::render_review);
                report.needs_user
            }
            None => {
                let one = InFull::of(store, &*chains::named(store, name, chains::is_at_hand)?);
                globals.output.print(&one.as_json(), |_| one.describe());
                one.needs_user()
            }
        };
        Ok(if self.check && needs_user { Exit::Unsuccessful } else { Exit::Success })
    }

    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let project = self.project.resolve()?;
        let store = &globals.store_for(&project);
        replace_lost_supervisors(store);
        if let Some(prefix) = &self.request_id {
            let shown = Shown::find(store, &super::chains::request(store, prefix)?)?;
            globals.output.print(&shown, Shown::describe);
            return Ok(shown.exit());
        } else if let Some(name) = &self.name {
            return self.show_one(globals, store, &project, name);
        }
        let now = Time::now();
        let last_look = last_look(store, now);
        let look = || overview(store, &project, if globals.output.json { LISTED } else { 1 }, last_look);
        if !self.watch {
            let overview = look()?;
            globals.output.print(&overview, table::render);
            // A script or an agent does not look for the user.
            if !((overview.ended.is_empty() && overview.shifts.is_empty())
                || globals.output.json
                || self.check
                || process::named_pid().is_some())
            {
                let _ = store.note_look(now);
            }
            return Ok(if self.check && overview.needs_user { Exit::Unsuccessful } else { Exit::Success });
        }
        // A terminal is redrawn in place. A pipe gets each change once, as a table or as one line of JSON.
        let redraws = std::io::stdout().is_terminal() && !globals.output.json;
        let (mut last, mut repaired_at) = (String::new(), Instant::now());
        loop {
            let now = look()?;
            let frame =
                if globals.output.json { serde_json::to_string(&now).unwrap_or_default() } else { table::render(&now) };
            if frame != last {
                let cleared = write!(std::io::stdout(), "{}", if redraws { "\x1b[H\x1b[2J" } else { "" });
                if cleared.and_then(|()| writeln!(anstream::stdout(), "{frame}")).is_err() {
                    return Ok(Exit::Success);
                }
                last = frame;
            }
            std::thread::sleep(Duration::from_millis(500));
            if repaired_at.elapsed() > REPAIR_EVERY {
                replace_lost_supervisors(store);
                repaired_at = Instant::now();
            }
        }
    }
}
