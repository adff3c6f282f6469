mod overview;
pub mod receipt;
pub mod session;
pub mod table;

use std::io::{IsTerminal, Write};

use clap::Args;
use ctxswitch_core::error::Result;
use overview::overview;
use receipt::Shown;

use super::args::ProjectArg;
use super::globals::Globals;
use crate::output::Exit;

/// JSON lists this many of the latest requests. Older ones stay within reach of `--request-id`.
const LISTED: usize = 500;

/// Show every live session, and what needs attention
#[derive(Args)]
#[command(after_help = "Examples:\n  ctxswitch status --watch\n  ctxswitch status --request-id 01m --json")]
pub struct Status {
    /// Show one request, by a unique prefix of its id. Exits 4 if it did not succeed
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// Keep it up to date until interrupted
    #[arg(long, conflicts_with = "request_id")]
    watch: bool,
    #[command(flatten)]
    project: ProjectArg,
}

impl Status {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let project = self.project.resolve()?;
        let store = &globals.store_for(&project);
        if let Some(prefix) = &self.request_id {
            let shown = Shown::new(store, &store.receipt(&store.find_request(prefix)?)?);
            globals.output.print(&shown, Shown::describe);
            return Ok(shown.exit());
        }
        let look = || overview(store, &project, if globals.output.json { LISTED } else { 20 });
        if !self.watch {
            return globals.done(&look()?, table::render);
        }
        // A terminal is redrawn in place. A pipe gets each change once, as a table or as one line of JSON.
        let redraws = std::io::stdout().is_terminal() && !globals.output.json;
        let mut last = String::new();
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
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
    }
}
