//! Telling whether resets change anything, by what the agent has done. What it says counts for nothing.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ctxswitch_claude::transcript::deeds::deeds;
use ctxswitch_rules::Time;
use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::reset::Request;
use ctxswitch_rules::seat::Seat;
use ctxswitch_store::Store;
use ctxswitch_tasks::Board;
use walkdir::{DirEntry, WalkDir};

use super::git;

/// Beyond these, files are told by their size and time, and then only by [`has_done_more`].
const MAX_BYTES_HASHED: u64 = 4 << 20;
const MAX_FILES: usize = 2000;
/// A hook waits for the search of a whole folder.
const SEARCH_TIME: Duration = Duration::from_secs(10);

/// All below `dir`, apart from what tools keep for themselves and change whenever they run.
fn walk(store: &Store, dir: &Path) -> impl Iterator<Item = DirEntry> {
    const TOOLS_OWN: [&str; 6] = [".git", ".claude", ".cache", "__pycache__", ".vite", ".DS_Store"];
    let is_work = |entry: &DirEntry| {
        let is_cache = || entry.file_type().is_dir() && entry.path().join("CACHEDIR.TAG").exists();
        let is_own = TOOLS_OWN.iter().any(|name| entry.file_name() == *name) || entry.path().starts_with(store.root());
        entry.depth() == 0 || !(is_own || is_cache())
    };
    WalkDir::new(dir).sort_by_file_name().into_iter().filter_entry(is_work).flatten()
}

/// The commit, and the files whose contents the fingerprint has.
fn covered(store: &Store, dir: &Path) -> (String, Vec<PathBuf>) {
    let without_git = || (String::new(), walk(store, dir).map(DirEntry::into_path).take(MAX_FILES).collect());
    let (head, paths) = git::changes(dir).unwrap_or_else(without_git);
    (head, paths.into_iter().filter(|path| !path.starts_with(store.root())).take(MAX_FILES).collect())
}

pub fn of(store: &Store, project: &Path, cwd: Option<&Path>, checkpoint: &Checkpoint) -> Sha256 {
    let (head, paths) = covered(store, checkpoint.worktree.as_deref().or(cwd).unwrap_or(project));
    let mut room = MAX_BYTES_HASHED;
    let describe = |path: &PathBuf| {
        let found = path.symlink_metadata().ok().filter(|found| found.is_file())?;
        let fits = room.checked_sub(found.len()).map(|left| room = left);
        let hash = fits.and_then(|()| std::fs::read(path).ok()).map(Sha256::of);
        Some(hash.map_or_else(|| format!("{} {:?}", found.len(), found.modified().ok()), |hash| hash.to_string()))
    };
    let contents = Vec::from_iter(paths.iter().map(describe));
    let ticked =
        Board::find(store, project).entries().unwrap_or_default().iter().filter(|entry| entry.task.done).count();
    Sha256::of(format!("{:?}", (head, paths, contents, ticked)))
}

pub fn has_done_more(store: &Store, seat: &Seat, checkpoint: &Checkpoint, earlier: &[&Request]) -> bool {
    let Some(since) = earlier.first().map(|first| first.created_at) else { return false };
    let has_new_call = || {
        let transcripts = earlier.iter().filter_map(|request| request.transcript.as_deref());
        let before = HashSet::from_iter(transcripts.flat_map(|path| deeds(path, store.root())));
        seat.session.transcript.as_deref().is_some_and(|path| !deeds(path, store.root()).is_subset(&before))
    };
    let dir = checkpoint.worktree.as_ref().or(seat.session.cwd.as_ref()).unwrap_or(&seat.place.project);
    has_new_call()
        || has_other_file_changed(store, dir, since)
        || has_other_file_changed(store, &seat.place.project, since)
}

/// An ignored file, or one of too many. A tracked one that is written as it was has not changed.
fn has_other_file_changed(store: &Store, dir: &Path, since: Time) -> bool {
    let (began, (head, covered)) = (Instant::now(), covered(store, dir));
    let (is_partial, covered) = (covered.len() == MAX_FILES, HashSet::<PathBuf>::from_iter(covered));
    let is_newer = |entry: &DirEntry| {
        entry.metadata().ok().and_then(|it| it.modified().ok()).is_some_and(|at| Time::from(at) > since)
    };
    let entries = walk(store, dir).take_while(|_| began.elapsed() < SEARCH_TIME);
    let mut changed = entries.filter(|entry| !covered.contains(entry.path()) && entry.depth() > 0 && is_newer(entry));
    changed.any(|entry| head.is_empty() || is_partial || git::ignores(dir, entry.path()))
}
