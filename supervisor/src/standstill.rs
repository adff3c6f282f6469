//! Telling whether resets change anything: the commit, the working tree, the ticked tasks or the next action.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use ctxswitch_rules::RequestId;
use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::format::Format;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::reset::Request;
use ctxswitch_rules::seat::Seat;
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::file;
use ctxswitch_tasks::Board;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::git;

/// Beyond these, files are told by their size and time, and then not at all.
const MAX_BYTES_HASHED: u64 = 4 << 20;
const MAX_FILES: usize = 2000;

#[derive(Serialize, Deserialize)]
struct Standing {
    format: Format,
    fingerprint: Sha256,
    /// How many resets in a row have had it, this one included.
    streak: u32,
}

fn standing_at(store: &Store, request: Option<&RequestId>) -> Option<Standing> {
    store::read_record(&store.folder(request?).standing()).ok()?
}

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

fn fingerprint(store: &Store, project: &Path, cwd: Option<&Path>, checkpoint: &Checkpoint) -> Sha256 {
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

/// Notes how the work stands at this request. A word from the user begins the count again.
pub(crate) fn record(store: &Store, request: &Request, checkpoint: &Checkpoint) {
    let fingerprint = fingerprint(store, &request.place.project, request.cwd.as_deref(), checkpoint);
    let before = standing_at(store, request.parent.as_ref().filter(|_| request.snapshot.counts.user_inputs == 0));
    let streak = before.filter(|before| before.fingerprint == fingerprint).map_or(1, |before| before.streak + 1);
    let _ =
        store::write_unsynced(&store.folder(&request.id).standing(), &Standing { format: Format, fingerprint, streak });
}

/// Why the chain must stop instead of being reset once more. It looks at the work only after a long streak.
pub(crate) fn verdict(context: &Context, seat: &Seat, checkpoint: &Checkpoint) -> Option<String> {
    let (store, session) = (&context.store, &seat.session);
    let parent = session.successor.as_ref().filter(|_| session.counts.user_inputs == 0);
    let before = standing_at(store, parent.map(|parent| &parent.request))?;
    let why = context.config.budget.lacks_progress(before.streak)?;
    (fingerprint(store, &seat.place.project, session.cwd.as_deref(), checkpoint) == before.fingerprint).then_some(why)
}
