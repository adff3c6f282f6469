//! Gathering what `status` shows.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use ctxswitch_claude::settings::{self, Scope};
use ctxswitch_claude::{process, transcript};
use ctxswitch_config::Config;
use ctxswitch_rules::Time;
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::place::Place;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::Attention;
use ctxswitch_store::Store;
use ctxswitch_supervisor::revival::Interrupted;
use ctxswitch_supervisor::sessions::{self, Examiner, Unwatched};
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
    #[serde(flatten)]
    pub how: Interrupted,
    #[serde(flatten)]
    pub summary: Summary,
    pub resets: u32,
}

#[derive(Serialize)]
pub struct Ended {
    #[serde(flatten)]
    pub summary: Summary,
    pub resets: u32,
}

impl Ended {
    pub fn asks(&self) -> bool {
        self.summary.question.is_some()
    }
}

#[derive(Serialize)]
pub struct Overview {
    pub state_dir: PathBuf,
    pub installations: Vec<Installed>,
    pub warnings: Vec<String>,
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
    let chains = store.chains()?;
    let chain_of = |seat: &Seat| chains.iter().rfind(|chain| chain.has_session(&seat.session.id));
    let live = Vec::from_iter(seats.iter().filter_map(chain_of));
    let has_ended = |chain: &&Chain| live.iter().all(|live| live.id != chain.id) && chain.began_at.is_some();
    let cut = Vec::from_iter(chains.iter().filter_map(|chain| Some((chain, Interrupted::of(store, chain)?))));
    let is_news =
        |chain: &&Chain| chain.active_at() > Some(last_look) && cut.iter().all(|(other, _)| other.id != chain.id);
    let ended = Vec::from_iter(chains.iter().filter(has_ended).filter(is_news));
    let mut shown = Vec::from_iter(live.iter().chain(&ended).copied().chain(cut.iter().map(|(chain, _)| *chain)));
    shown.sort_by_key(|chain| chain.id.to_string());
    shown.dedup_by_key(|chain| &chain.id);
    let names = Names::among(shown);
    let summary = |chain: &Chain, seat: Option<&Seat>| Summary::of(store, chain, seat, names.of(chain));
    let ended =
        Vec::from_iter(ended.iter().map(|chain| Ended { summary: summary(chain, None), resets: chain.spent.resets }));
    let interrupted = Vec::from_iter(cut.into_iter().map(|(chain, how)| CutShort {
        how,
        summary: summary(chain, None),
        resets: chain.spent.resets,
    }));

    let mut sessions = Vec::new();
    for mut seat in seats {
        transcript::measure(&mut seat.session);
        let index = examiners.iter().position(|(place, _)| *place == seat.place).unwrap_or_else(|| {
            examiners.push((seat.place.clone(), Examiner::for_place(store, &seat.place)));
            examiners.len() - 1
        });
        let chain = chain_of(&seat)
            .map_or_else(|| Cow::Owned(Chain::of_seat(store.chain_of(&seat.session.id), &seat)), Cow::Borrowed);
        let examiner = &examiners[index].1;
        let mut session = LiveSession::new(&examiner.context, &seat, summary(&chain, Some(&seat)));
        let obstacle = examiner.obstacle(&seat);
        session.needs_user |= obstacle.is_some();
        session.attention = match (session.attention, obstacle) {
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
        needs_user: !interrupted.is_empty()
            || ended.iter().any(Ended::asks)
            || sessions.iter().any(|session| session.needs_user),
        state_dir: store.root().into(),
        installations,
        warnings,
        sessions,
        unwatched,
        interrupted,
        ended,
        requests,
        requests_omitted,
    })
}
