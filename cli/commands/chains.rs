//! Choosing chains by a name, or by their project.

use std::path::Path;
use std::sync::Arc;

use ctxswitch_claude::project::Project;
use ctxswitch_rules::RequestId;
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::error::{Error, Result, unique};
use ctxswitch_store::Store;
use ctxswitch_sys::{file, os};

pub fn has_name(chain: &Chain, name: &str) -> bool {
    [chain.name(false), chain.name(true)].iter().any(|own| own.to_lowercase() == name.to_lowercase())
}

pub fn is_live(chain: &Chain) -> bool {
    chain.left_at.is_none() && os::is_alive(chain.launched.seat)
}

/// By its name, or a prefix of the id of one of its sessions. Of several with that name, those that are `preferred`
/// count; if there is none, the latest does.
pub fn named(store: &Store, name: &str, preferred: impl Fn(&Chain) -> bool) -> Result<Arc<Chain>> {
    if name.is_empty() {
        return Err(Error::refused("the name is empty", "`ctxswitch status` shows the names."));
    }
    let has_id =
        |chain: &Arc<Chain>| chain.sessions.keys().chain([&chain.id.0]).any(|id| id.as_str().starts_with(name));
    let (by_name, others): (Vec<_>, Vec<_>) = store.chains()?.into_iter().partition(|chain| has_name(chain, name));
    let (likely, mut rest): (Vec<_>, Vec<_>) = by_name.into_iter().partition(|chain| preferred(chain));
    match rest.pop() {
        _ if !likely.is_empty() => unique(likely, "chain", name),
        Some(latest) => Ok(latest),
        None => unique(others.into_iter().filter(has_id).collect(), "chain", name),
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
