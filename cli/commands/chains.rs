//! Choosing chains by a name, or by their project.

use std::path::Path;

use ctxswitch_claude::project::Project;
use ctxswitch_core::chain::Chain;
use ctxswitch_core::error::{Result, unique};
use ctxswitch_store::Store;

/// Oldest first, with what their live sessions have not yet recorded. A record that cannot be read is passed over.
pub fn all(store: &Store) -> Result<Vec<Chain>> {
    let mut chains = Vec::from_iter(store.chain_ids()?.iter().filter_map(|id| store.chain(id).ok()?));
    for seat in store.live_seats()?.flatten().filter(|seat| seat.place.interactive) {
        let id = store.chain_of(&seat.session.id);
        let index = chains.iter().position(|chain| chain.id == id).unwrap_or_else(|| {
            chains.push(Chain::of_seat(id, &seat));
            chains.len() - 1
        });
        let boot_id = chains[index].boot_id.clone();
        chains[index].note_seat(&seat, boot_id);
    }
    chains.sort_by_key(|chain| chain.began_at);
    Ok(chains)
}

/// By a prefix of its id, or of the id of one of its sessions.
pub fn named(store: &Store, name: &str) -> Result<Chain> {
    let is_named = |chain: &Chain| {
        let latest = chain.sessions.last().and_then(|last| store.last_successor_of(&last.id)).map(|(latest, _)| latest);
        chain
            .sessions
            .iter()
            .map(|session| &session.id)
            .chain(&latest)
            .chain([&chain.id.0])
            .any(|id| id.as_str().starts_with(name))
    };
    unique(all(store)?.into_iter().filter(is_named).collect(), "chain", name)
}

/// Those of a repository's worktrees too.
pub fn of_project(store: &Store, project: &Path) -> Result<Vec<Chain>> {
    let root = Project::find(project).root;
    let is_there = |dir: &Path| {
        dir.starts_with(&root) || Project::find(&dir.canonicalize().unwrap_or_else(|_| dir.into())).root == root
    };
    Ok(all(store)?.into_iter().filter(|chain| is_there(&chain.project)).collect())
}
