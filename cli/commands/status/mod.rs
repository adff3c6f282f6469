pub mod receipt;
pub mod session;
pub mod table;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use ctxswitch_claude::settings::{self, Scope};
use ctxswitch_claude::{process, transcript};
use ctxswitch_config::Config;
use ctxswitch_core::error::Result;
use ctxswitch_core::place::Place;
use ctxswitch_store::Store;
use ctxswitch_supervisor::Context;
use receipt::Shown;
use serde::Serialize;
use session::LiveSession;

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

#[derive(Serialize)]
struct Installed {
    scope: Scope,
    settings: PathBuf,
    limit: String,
}

#[derive(Serialize)]
pub struct Overview {
    state_dir: PathBuf,
    installations: Vec<Installed>,
    warnings: Vec<String>,
    sessions: Vec<LiveSession>,
    /// Oldest first.
    requests: Vec<Shown>,
    requests_omitted: usize,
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

fn overview(store: &Store, project: &Path, listed: usize) -> Result<Overview> {
    let mut warnings = Vec::new();
    let mut installations = Vec::new();
    for (scope, file, found) in settings::installations(project, &process::config_dir()) {
        let Some(found) = found.inspect_err(|error| warnings.push(error.to_string())).ok() else { continue };
        let config = Config::load(store, project, &found.invocation.flags);
        if installations.is_empty() {
            warnings.extend(config.notices());
            let drifted = ctxswitch_hooks::drift(&config, &found.registrations).join(", ");
            warnings.extend(
                (!drifted.is_empty())
                    .then(|| format!("Config and settings have drifted ({drifted}). Run `ctxswitch install` again.")),
            );
        }
        installations.push(Installed { scope, settings: file, limit: config.limit.at.to_string() });
    }

    let mut configs: Vec<(Place, Context)> = Vec::new();
    let mut sessions = Vec::new();
    for seat in store.live_seats()? {
        let Some(mut seat) = seat.inspect_err(|error| warnings.push(error.to_string())).ok() else { continue };
        transcript::measure(&mut seat.session);
        let index = configs.iter().position(|(place, _)| *place == seat.place).unwrap_or_else(|| {
            configs.push((seat.place.clone(), Context::for_place(store, &seat.place)));
            configs.len() - 1
        });
        sessions.push(LiveSession::new(&configs[index].1, &seat));
    }
    sessions.sort_by(|a, b| (&a.project, a.pid).cmp(&(&b.project, b.pid)));

    let ids = store.request_ids()?;
    let requests_omitted = ids.len().saturating_sub(listed);
    let published = ids[requests_omitted..].iter().filter(|id| store.folder(id).request().exists());
    let receipts =
        published.filter_map(|id| store.receipt(id).inspect_err(|error| warnings.push(error.to_string())).ok());
    let requests = receipts.map(|receipt| Shown::new(store, &receipt)).collect();
    Ok(Overview { state_dir: store.root().into(), installations, warnings, sessions, requests, requests_omitted })
}
