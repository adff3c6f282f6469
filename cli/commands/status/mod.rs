mod overview;
pub mod receipt;
mod session;
mod table;

use std::io::{IsTerminal, Write};

use std::time::{Duration, Instant};

use clap::Args;
use ctxswitch_claude::process;
use ctxswitch_rules::Time;
use ctxswitch_rules::error::Result;
use ctxswitch_supervisor::replace_lost_supervisors;
use overview::overview;
use receipt::Shown;

use super::args::ProjectArg;
use super::globals::Globals;
use crate::output::Exit;

/// JSON lists this many of the latest requests. Older ones stay within reach of `--request-id`.
const LISTED: usize = 500;
/// How often `--watch` starts the supervisors that have been killed.
const REPAIR_EVERY: Duration = Duration::from_secs(10);
/// How far back the first look goes.
const FIRST_LOOK: Duration = Duration::from_secs(86_400);

/// Show what needs you, and what every session is doing
#[derive(Args)]
#[command(after_help = "Examples:\n  ctxswitch status --watch\n  ctxswitch status --request-id 01m --json")]
pub struct Status {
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

impl Status {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let project = self.project.resolve()?;
        let store = &globals.store_for(&project);
        replace_lost_supervisors(store);
        if let Some(prefix) = &self.request_id {
            let shown = Shown::find(store, &super::chains::request(store, prefix)?)?;
            globals.output.print(&shown, Shown::describe);
            return Ok(shown.exit());
        }
        let now = Time::now();
        let last_look = store.last_look().filter(|at| *at <= now).unwrap_or(now - FIRST_LOOK);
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
