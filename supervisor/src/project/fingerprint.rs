//! Telling whether resets change anything: the commit, the working tree, the ticked tasks or the next action.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_store::Store;
use ctxswitch_sys::file;
use ctxswitch_tasks::Board;

use super::git;

/// Beyond these, files are told by their size and time, and then not at all.
const MAX_BYTES_HASHED: u64 = 4 << 20;
const MAX_FILES: usize = 2000;

/// For a folder that git knows nothing of. Hidden folders hold tools' own files.
fn files_in(dir: &Path) -> Vec<PathBuf> {
    let (mut folders, mut files) = (VecDeque::from([dir.to_owned()]), Vec::new());
    while let Some(folder) = folders.pop_front().filter(|_| files.len() < MAX_FILES) {
        let names = file::names_in(&folder).unwrap_or_default();
        let paths = Vec::from_iter(names.iter().filter(|name| !name.starts_with('.')).map(|name| folder.join(name)));
        folders.extend(paths.iter().filter(|path| path.is_dir() && !path.is_symlink()).cloned());
        files.extend(paths);
    }
    files
}

pub fn of(store: &Store, project: &Path, cwd: Option<&Path>, checkpoint: &Checkpoint) -> Sha256 {
    let dir = checkpoint.worktree.as_deref().or(cwd).unwrap_or(project);
    let (head, paths) = git::changes(dir).unwrap_or_else(|| (String::new(), files_in(dir)));
    let mut room = MAX_BYTES_HASHED;
    let describe = |path: &PathBuf| {
        let found = path.symlink_metadata().ok().filter(|found| found.is_file())?;
        let fits = room.checked_sub(found.len()).map(|left| room = left);
        let hash = fits.and_then(|()| std::fs::read(path).ok()).map(Sha256::of);
        Some(hash.map_or_else(|| format!("{} {:?}", found.len(), found.modified().ok()), |hash| hash.to_string()))
    };
    let paths = Vec::from_iter(paths.into_iter().filter(|path| !path.starts_with(store.root())).take(MAX_FILES));
    let contents = Vec::from_iter(paths.iter().map(describe));
    let ticked =
        Board::find(store, project).entries().unwrap_or_default().iter().filter(|entry| entry.task.done).count();
    let next_action = Vec::from_iter(checkpoint.next_action.split_whitespace());
    Sha256::of(format!("{:?}", (head, paths, contents, ticked, next_action)))
}
