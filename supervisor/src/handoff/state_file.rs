//! `SESSION_STATE.md`: the handoff, with the digest of the conversation after it.

use std::io;
use std::path::{Path, PathBuf};

use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::reset::Launch;
use ctxswitch_rules::texts;
use ctxswitch_store::Folder;
use ctxswitch_sys::file;

use crate::project::git;

const NAME: &str = "SESSION_STATE.md";
/// In our folder in the project: the hash of the file as we last wrote it.
const WRITTEN: &str = "written.sha256";

/// The new session is pointed at the launch's own copy, so the shared file can always be left as it is. Where there
/// is no new session, that is returned as a warning.
pub fn write(launch: &Launch, folder: &Folder, note: Option<&str>) -> io::Result<Option<String>> {
    let whole = folder.session_state()?;
    let state = if launch.is_foreign { texts::state_from_another_project(note) } else { whole.clone() };
    let own = own_folder(&launch.project)?.join(launch.session.as_str());
    file::write_atomic(&own.join(".gitignore"), b"*\n")?;
    if git::may_commit(&launch.project, launch.state_copy()) {
        return Err(io::Error::other(format!("git does not ignore {}, which would hold your prompts", own.display())));
    }
    file::write_atomic(&launch.state_copy(), state.as_bytes())?;
    write_shared(&launch.project, &state)?;
    launch.left_project.iter().try_for_each(|project| write_shared(project, &whole))?;
    let is_left = !std::fs::read(launch.project.join(NAME)).is_ok_and(|found| found == state.as_bytes());
    Ok((launch.opens_nothing && is_left)
        .then(|| format!("{NAME} is not ours to replace, so the state is in {}", launch.state_copy().display())))
}

/// A list that is there already may be tracked, and is left as it is. Each launch's folder ignores itself too.
fn own_folder(project: &Path) -> io::Result<PathBuf> {
    let ours = project.join(".ctxswitch");
    if ours.join(".gitignore").symlink_metadata().is_err() {
        file::write_atomic(&ours.join(".gitignore"), b"*\n")?;
    }
    Ok(ours)
}

fn write_shared(project: &Path, state: &str) -> io::Result<()> {
    let (ours, shared) = (own_folder(project)?, project.join(NAME));
    if !may_replace(&shared, &ours) {
        return Ok(());
    }
    // Outside a repository nothing is tracked, and the folder may yet become one.
    let outside = (!git::is_in_repository(project)).then(|| project.join(".gitignore"));
    outside.or_else(|| git::private_ignore_file(project)).map_or(Ok(()), |list| git::add_ignore_rule(&list, NAME))?;
    if git::may_commit(project, NAME) {
        return Ok(());
    }
    // It is written in our own folder, whose rights it keeps where a file has those of its folder.
    file::write_atomic(&ours.join(NAME), state.as_bytes())?;
    fs_err::rename(ours.join(NAME), &shared)?;
    file::write_atomic(&ours.join(WRITTEN), Sha256::of(state).to_string().as_bytes())
}

/// Whether nothing is there, or bytes that we wrote: those on record, or those of some launch's own copy.
fn may_replace(shared: &Path, ours: &Path) -> bool {
    let bytes = match shared.symlink_metadata() {
        Ok(found) if found.is_file() => std::fs::read(shared),
        found => return found.is_err_and(|error| error.kind() == io::ErrorKind::NotFound),
    };
    let holds = |path: &Path, bytes: &[u8]| std::fs::read(path).is_ok_and(|found| found == bytes);
    bytes.is_ok_and(|bytes| {
        let launches = file::names_in(ours).unwrap_or_default();
        holds(&ours.join(WRITTEN), Sha256::of(&bytes).to_string().as_bytes())
            || launches.iter().any(|launch| holds(&ours.join(launch).join(NAME), &bytes))
    })
}
