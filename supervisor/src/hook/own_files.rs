//! Which files of the state folder an agent may use: its own chain's, unasked, and no others.
//!
//! A permission rule cannot say that, because it is the same for every session.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use ctxswitch_claude::event::Payload;
use ctxswitch_claude::reply::{Permission, Reply};
use ctxswitch_claude::tool::FileUse;
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{SessionId, texts};
use ctxswitch_store::{Logs, Store};
use ctxswitch_sys::{env, file};

/// The path below the state folder, by whatever link it is reached.
fn within_state(store: &Store, path: &Path, cwd: &Path) -> Option<PathBuf> {
    let in_home = ["~", "$HOME", "${HOME}"].iter().find_map(|home| path.strip_prefix(home).ok());
    let real = file::resolved(&in_home.map_or_else(|| cwd.join(path), |rest| env::home().join(rest)));
    let depth = store.root().components().count();
    let top = real.ancestors().find(|above| above.components().count() == depth)?;
    let inner = real.strip_prefix(top).ok().filter(|_| file::is_same(top, store.root()))?;
    // The user may have chosen a folder that holds the project too.
    let stands_for_all = |name: &OsStr| name.to_string_lossy().contains(['*', '?', '[', '{']) || name.is_empty();
    let first = inner.iter().next().unwrap_or_default();
    (Store::is_own_entry(first) || (stands_for_all(first) && !cwd.starts_with(store.root()))).then(|| inner.into())
}

fn is_own(store: &Store, session: &SessionId, chain: &Chain, inner: &Path, used: &FileUse) -> bool {
    let (writes, is_search) = (used.writes, used.does_no_more);
    let parts = Vec::from_iter(inner.iter().map(|part| part.to_str().unwrap_or("..")));
    let is_in_chain = |other: SessionId| other == *session || chain.sessions.contains_key(&other);
    let is_named_for_chain =
        |name: &str| name.split('.').next().and_then(|id| id.parse().ok()).is_some_and(is_in_chain);
    // A chain remembers the request that began it, unless that was made in another project.
    let is_chains_request =
        |id: &str| id.parse().is_ok_and(|id| chain.requests.contains_key(&id) || chain.remembers(&id));
    let is_chains_image = || chain.images().any(|image| file::is_same(image, &store.root().join(inner)));
    match parts[..] {
        _ if parts.contains(&"..") => false,
        // It may be made before the checkpoint is written.
        ["inbox"] => !is_search,
        ["inbox", name] => is_named_for_chain(name),
        ["requests", name] if name.ends_with(".md") => !writes && is_named_for_chain(name),
        ["requests", id, ..] => !writes && (is_chains_request(id) || is_chains_image()),
        _ => false,
    }
}

/// For a PreToolUse. A call that names no file of ours is left to Claude Code.
pub(super) fn judge(store: &Store, payload: &Payload<'_>, session: &SessionId, seat: Option<&Seat>, reply: &mut Reply) {
    let mark = store.root().file_name().unwrap_or_default().to_string_lossy();
    let Some(used) = payload.tool().file_use(&mark) else { return };
    let cwd = payload.cwd().unwrap_or_default();
    let inner = Vec::from_iter(used.paths.iter().filter_map(|path| within_state(store, path, &cwd)));
    // Under `run`, the installed hooks have no record of their own.
    let chain = || {
        let id = seat.map_or_else(|| store.chain_of(session), |seat| seat.session.chain.clone());
        store.chain(&id).unwrap_or_else(|_| Chain::new(id).into())
    };
    // It must be able to read its handoff, also when the log cannot be read.
    let handoff = seat.and_then(|seat| seat.session.parent()).map(|id| Path::new("requests").join(id.as_str()));
    let is_handoff = |path: &Path| {
        !used.writes && path.file_name().is_some() && handoff.as_deref().is_some_and(|it| path.parent() == Some(it))
    };
    let specific = &mut reply.specific;
    if let Some(other) = inner.iter().find(|path| !is_handoff(path) && !is_own(store, session, &chain(), path, &used)) {
        specific.permission_decision = Some(Permission::Deny);
        specific.permission_decision_reason = Some(texts::not_own_file(&store.root().join(other)));
    } else if used.does_no_more && !inner.is_empty() && inner.len() == used.paths.len() {
        specific.permission_decision.get_or_insert(Permission::Allow);
    }
}
