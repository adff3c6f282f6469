//! Gathering what `status` shows.

use std::path::{Path, PathBuf};

use ctxswitch_claude::settings::{self, Scope};
use ctxswitch_claude::{process, transcript};
use ctxswitch_config::Config;
use ctxswitch_core::error::Result;
use ctxswitch_core::place::Place;
use ctxswitch_core::watcher::Attention;
use ctxswitch_store::Store;
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::revival::{self, Interrupted};
use ctxswitch_supervisor::sessions::{self, Unwatched};
use serde::Serialize;

use super::receipt::Shown;
use super::session::LiveSession;

#[derive(Serialize)]
pub struct Installed {
    pub scope: Scope,
    pub settings: PathBuf,
    pub limit: String,
}

#[derive(Serialize)]
pub struct Overview {
    pub state_dir: PathBuf,
    pub installations: Vec<Installed>,
    pub warnings: Vec<String>,
    pub sessions: Vec<LiveSession>,
    pub unwatched: Vec<Unwatched>,
    pub interrupted: Vec<Interrupted>,
    /// Oldest first.
    pub requests: Vec<Shown>,
    pub requests_omitted: usize,
}

pub fn overview(store: &Store, project: &Path, listed: usize) -> Result<Overview> {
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
    for seat in sessions::watched(store)? {
        let Some(mut seat) = seat.inspect_err(|error| warnings.push(error.to_string())).ok() else { continue };
        transcript::measure(&mut seat.session);
        let index = configs.iter().position(|(place, _)| *place == seat.place).unwrap_or_else(|| {
            configs.push((seat.place.clone(), Context::for_place(store, &seat.place)));
            configs.len() - 1
        });
        let mut session = LiveSession::new(&configs[index].1, &seat);
        session.attention = match (session.attention, sessions::obstacle(&configs[index].1, &seat)) {
            (Some(said), Some(found)) if !said.problem.contains(&found.problem) => Some(Attention::new(
                format!("{}; {}", said.problem, found.problem),
                format!("{} {}", said.remedy, found.remedy),
            )),
            (said, found) => said.or(found),
        };
        sessions.push(session);
    }
    sessions.sort_by(|a, b| (&a.project, a.pid).cmp(&(&b.project, b.pid)));

    let ids = store.request_ids()?;
    let requests_omitted = ids.len().saturating_sub(listed);
    let published = ids[requests_omitted..].iter().filter(|id| store.folder(id).request().exists());
    let receipts =
        published.filter_map(|id| store.receipt(id).inspect_err(|error| warnings.push(error.to_string())).ok());
    let requests = receipts.map(|receipt| Shown::new(store, &receipt)).collect();
    let unwatched = sessions::unwatched(store, &process::config_dir());
    Ok(Overview {
        state_dir: store.root().into(),
        installations,
        warnings,
        sessions,
        unwatched,
        interrupted: revival::interrupted(store)?,
        requests,
        requests_omitted,
    })
}
