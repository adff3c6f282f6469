//! Choosing chains by a name, or by their project.

use std::path::Path;
use std::sync::Arc;

use clap::Args;
use clap_complete::{ArgValueCandidates, CompletionCandidate};
use ctxswitch_claude::project::Project;
use ctxswitch_rules::RequestId;
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::error::{Error, Result, unique};
use ctxswitch_store::Store;
use ctxswitch_supervisor::summary::Names;
use ctxswitch_sys::checkout::Checkout;
use ctxswitch_sys::{file, os};

pub fn has_name(chain: &Chain, name: &str) -> bool {
    [chain.name(false), chain.name(true)].iter().any(|own| own.to_lowercase() == name.to_lowercase())
}

pub fn is_live(chain: &Chain) -> bool {
    chain.left_at.is_none() && os::is_alive(chain.launched.seat)
}

/// Whether `status` would show it, however long ago the user has looked.
pub fn is_at_hand(chain: &Chain) -> bool {
    is_live(chain) || chain.awaits_answer() || chain.is_unfinished()
}

pub fn has_name_from(chain: &Chain, prefix: &str) -> bool {
    let (name, is_digit) = (chain.name(false).to_lowercase(), |c: char| c.is_ascii_digit());
    // `T1` does not mean `T12`.
    let is_cut_number = |rest: &str| prefix.ends_with(is_digit) && rest.starts_with(is_digit);
    let prefix = prefix.to_lowercase();
    !prefix.is_empty()
        && chain.name(true).to_lowercase().starts_with(&prefix)
        && !name.strip_prefix(&prefix).is_some_and(is_cut_number)
}

/// By its name, or else by the start of that or of the id of one of its sessions. Of several, those that are `preferred`
/// count. If there is none and all have one name, the latest does.
pub fn named(store: &Store, name: &str, preferred: impl Fn(&Chain) -> bool) -> Result<Arc<Chain>> {
    if name.is_empty() {
        return Err(Error::refused("the name is empty", "`ctxswitch status` shows the names."));
    }
    let has_id = |chain: &Chain| chain.sessions.keys().chain([&chain.id.0]).any(|id| id.as_str().starts_with(name));
    let mut found = store.chains()?;
    // Each repository's list has its own T1.
    let repository = |folder: &Path| Checkout::of(folder).map(|checkout| checkout.main);
    let (here, mut own) = (repository(&file::canonicalize(".")?), store.shifts()?);
    own.retain(|shift| repository(&shift.terms.project) == here);
    let is_foreign = |(id, _)| !own.is_empty() && own.iter().all(|shift| shift.id != id);
    found.retain(|chain| has_id(chain) || !store.desk_at(&chain.launched.place.project).is_some_and(is_foreign));
    let is_exact = found.iter().any(|chain| has_name(chain, name));
    found.retain(|chain| if is_exact { has_name(chain, name) } else { has_name_from(chain, name) || has_id(chain) });
    if found.iter().any(|chain| preferred(chain)) {
        found.retain(|chain| preferred(chain));
    } else if found.iter().all(|chain| (is_exact || !has_id(chain)) && chain.name(false) == found[0].name(false)) {
        found.drain(..found.len().saturating_sub(1));
    }
    let names = Vec::from_iter(
        found.iter().take(10).map(|chain| format!("{} ({:.8})", chain.name(false), chain.id.0.as_str())),
    );
    match found.len() {
        0 | 1 => unique(found, "session", name),
        count => Err(Error::refused(
            format!("{name:?} matches {count} ids or names: {}", names.join(", ")),
            "Give more of the name, or the id.",
        )),
    }
}

/// Offers the names that `status` shows.
pub fn completer() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let hooks = super::globals::hooks_of(&file::canonicalize(".").unwrap_or_default());
        let store = Store::locate(ctxswitch_sys::env::path("CTXSWITCH_STATE_DIR").or(hooks.state_dir)).resolved();
        let mut chains = store.chains_since(store.last_look().unwrap_or_default(), drop).unwrap_or_default();
        chains.retain(|chain| is_at_hand(chain) || (chain.began_at.is_some() && chain.active_at() > store.last_look()));
        let names = Names::among(chains.iter().map(|chain| &**chain));
        let shifts = store.shifts().unwrap_or_default().into_iter().map(|shift| shift.terms.branch.0.clone());
        chains.iter().map(|chain| names.of(chain)).chain(shifts).map(CompletionCandidate::new).collect()
    })
}

#[derive(Args)]
pub struct NameArg {
    /// The session's name as `status` shows it, or the start of that or of its id
    #[arg(add = completer())]
    name: String,
}

impl NameArg {
    pub fn resolve(&self, store: &Store) -> Result<Arc<Chain>> {
        named(store, &self.name, is_at_hand)
    }
}

/// By a prefix of its id, or as the latest of a chain that is named.
pub fn request(store: &Store, name: &str) -> Result<RequestId> {
    store.find_request(name).or_else(|error| {
        let chain = named(store, name, is_live).map_err(|_| error)?;
        let latest = chain.requests.keys().next_back().cloned();
        latest.ok_or_else(|| Error::refused(format!("{name} has had no reset"), "`ctxswitch report` shows its work."))
    })
}

/// Those of a repository's worktrees too.
pub fn of_project(store: &Store, project: &Path) -> Result<Vec<Arc<Chain>>> {
    let root = Project::find(project).root;
    let is_there = |dir: &Path| {
        dir.starts_with(&root) || Project::find(&file::canonicalize(dir).unwrap_or_else(|_| dir.into())).root == root
    };
    Ok(store.chains()?.into_iter().filter(|chain| is_there(&chain.launched.place.project)).collect())
}
