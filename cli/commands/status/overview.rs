//! Gathering what `status` shows.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ctxswitch_claude::process;
use ctxswitch_claude::settings::{self, Scope};
use ctxswitch_config::Config;
use ctxswitch_rules::chain::{self, Chain, Revival};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::place::Place;
use ctxswitch_rules::seat::{Ending, Seat};
use ctxswitch_rules::watcher::{Attention, ResetState};
use ctxswitch_rules::{SessionId, Time, drive};
use ctxswitch_store::{Storage, Store};
use ctxswitch_supervisor::sessions::{self, Examiner, Unwatched};
use ctxswitch_supervisor::shift::ShiftReport;
use ctxswitch_supervisor::summary::{Names, Summary};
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
pub struct CutShort {
    pub session_id: SessionId,
    pub project: PathBuf,
    /// When it was found ended, or after a reboot when it was last seen.
    #[serde(serialize_with = "crate::output::rfc3339")]
    pub at: Time,
    pub cause: Ending,
    /// What starts it again.
    pub command: String,
    /// What has come of starting it again by itself.
    pub revival: Option<String>,
    #[serde(flatten)]
    pub summary: Summary,
    pub resets: u32,
    #[serde(skip)]
    pub attention: Attention,
}

impl CutShort {
    pub fn new(chain: &Chain, cut: chain::CutShort, summary: Summary) -> Self {
        let command = chain.resume_command();
        let revival = chain.revival.as_ref().map(|revival| revival.with_remedy(&command));
        let remedy = match (&chain.revival, &revival) {
            (Some(Revival::Refused(_) | Revival::GaveUp(..)), Some(note)) => format!("{note}."),
            (_, note) => note.iter().map(|note| format!("{note}. ")).chain([format!("Run `{command}`.")]).collect(),
        };
        let attention = Attention::new(format!("session {:.8} {}", chain.current.as_str(), cut.what()), remedy);
        let (session_id, project, resets) =
            (chain.current.clone(), chain.launched.place.project.clone(), chain.resets());
        Self { session_id, project, at: cut.at, cause: cut.how, command, revival, summary, resets, attention }
    }
}

#[derive(Serialize)]
pub struct Ended {
    #[serde(flatten)]
    pub summary: Summary,
    pub resets: u32,
    pub needs_user: bool,
    pub attention: Option<Attention>,
}

impl Ended {
    pub fn new(store: &Store, chain: &Chain, name: String) -> Self {
        let (summary, standing) = Summary::of(store, chain, None, name);
        let remedy = format!("Answer with `ctxswitch reply`, or run `{} --dismiss`.", chain.resume_command());
        let attention = standing.needs_user.then(|| Attention::new("its process has ended", remedy));
        Self { summary, resets: chain.resets(), needs_user: standing.needs_user, attention }
    }
}

#[derive(Serialize)]
pub struct Overview {
    pub state_dir: PathBuf,
    pub installations: Vec<Installed>,
    pub warnings: Vec<String>,
    /// Those that have not ended, or not long ago.
    pub shifts: Vec<ShiftReport>,
    pub sessions: Vec<LiveSession>,
    pub unwatched: Vec<Unwatched>,
    pub interrupted: Vec<CutShort>,
    /// The other chains that have ended since the user last looked.
    pub ended: Vec<Ended>,
    pub needs_user: bool,
    /// Oldest first.
    pub requests: Vec<Shown>,
    pub requests_omitted: usize,
}

pub fn overview(store: &Store, project: &Path, listed: usize, last_look: Time) -> Result<Overview> {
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

    let mut examiners: Vec<(Place, Examiner)> = Vec::new();
    let seats = Vec::from_iter(
        sessions::watched(store)?.filter_map(|seat| seat.inspect_err(|error| warnings.push(error.to_string())).ok()),
    );
    let mut chains = store.chains_since(last_look, |error| warnings.push(error.to_string()))?;
    // A retired session says nothing of how its successor has ended.
    let is_at_work = |seat: &&Seat| !matches!(seat.watcher.reset_state(), ResetState::Retired(_));
    let open = HashSet::<_>::from_iter(seats.iter().map(|seat| seat.session.chain.clone()));
    let live = HashSet::<_>::from_iter(seats.iter().filter(is_at_work).map(|seat| seat.session.chain.clone()));
    let is_news = |chain: &Chain| chain.began_at.is_some() && chain.active_at() > Some(last_look);
    chains.retain(|chain| {
        open.contains(&chain.id) || is_news(chain) || chain.awaits_answer() || drive::cut_short(store, chain).is_some()
    });
    // A shift shows its workers that have ended, and starts those again that have died.
    let is_workers = |chain: &Chain| store.desk_at(&chain.launched.place.project).is_some();
    chains.retain(|chain| !is_workers(chain) || open.contains(&chain.id) || chain.awaits_answer());
    let shifts = store.shifts().inspect_err(|error| warnings.push(error.to_string())).unwrap_or_default();
    let is_recent = |at: Time| at > last_look.min(Time::now() - crate::commands::shift::SHOWN_FOR);
    let shifts = shifts.iter().filter(|shift| shift.ended_at.is_none_or(is_recent));
    let shifts = Vec::from_iter(shifts.map(|shift| ShiftReport::brief(store, shift)));
    let names = Names::among(chains.iter().map(|chain| &**chain));

    let (mut ended, mut interrupted) = (Vec::new(), Vec::new());
    for chain in &chains {
        let name = names.of(chain);
        warnings.extend((chain.damaged_lines > 0 || !chain.sessions.contains_key(&chain.id.0)).then(|| {
            let log = crate::output::path(&store.log_path(&chain.id));
            format!("lines of {log} are damaged or gone, so {name} may lack some of your words and of its cost.")
        }));

        if let Some(cut) = drive::cut_short(store, chain) {
            interrupted.push(CutShort::new(chain, cut, Summary::of(store, chain, None, name).0));
        } else if !live.contains(&chain.id) && (!open.contains(&chain.id) || chain.left_at.is_some()) {
            ended.push(Ended::new(store, chain, name));
        }
    }
    let mut sessions = Vec::new();
    for seat in seats {
        let index = examiners.iter().position(|(place, _)| *place == seat.place).unwrap_or_else(|| {
            examiners.push((seat.place.clone(), Examiner::for_place(store, &seat.place)));
            examiners.len() - 1
        });
        // One that has just gone on to another chain is shown at the next look.
        let chain = chains.iter().find(|chain| chain.id == seat.session.chain);
        sessions.extend(chain.map(|chain| LiveSession::new(&examiners[index].1, chain, seat, names.of(chain))));
    }
    sessions.sort_by(|a, b| (&a.project, a.pid).cmp(&(&b.project, b.pid)));

    let latest = store.latest_requests(listed)?;
    let requests_omitted = if latest.len() < listed { 0 } else { store.request_ids()?.len().saturating_sub(listed) };
    let shown = |(chain, record): &(_, _)| {
        Some(Shown::new(store, Arc::as_ref(chain), &store.receipt_of(Arc::as_ref(record)).ok()?))
    };
    let requests = latest.iter().filter_map(shown).collect();
    let unwatched = sessions::unwatched(store, &process::config_dir());
    Ok(Overview {
        needs_user: !interrupted.is_empty()
            || shifts.iter().any(|shift| shift.needs_user)
            || ended.iter().any(|ended| ended.needs_user)
            || sessions.iter().any(|session| session.needs_user),
        state_dir: store.root().into(),
        installations,
        warnings,
        shifts,
        sessions,
        unwatched,
        interrupted,
        ended,
        requests,
        requests_omitted,
    })
}
