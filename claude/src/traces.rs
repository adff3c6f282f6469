//! What Claude Code keeps in its own folder of the sessions that ran in a project.

use std::io;
use std::path::{Path, PathBuf};

use ctxswitch_rules::SessionId;
use ctxswitch_rules::error::optional;
use ctxswitch_sys::file;

/// The folders that have an entry for a session, whose name begins with its id.
const BY_SESSION: [&str; 5] = ["session-env", "file-history", "tasks", "todos", "debug"];

/// The traces of a project that was made for one use, and whose folder has a name that no other can have.
pub struct Traces<'a> {
    pub claude_dir: &'a Path,
    /// It may hold only letters, digits and dashes, because Claude Code replaces all else.
    pub unique_name: &'a str,
}

fn entries(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let names = file::names_in(folder).unwrap_or_default().into_iter();
    names.filter(|name| is_wanted(name)).map(|name| folder.join(name)).collect()
}

impl Traces<'_> {
    /// Claude Code names such a folder after the project's whole path.
    fn project_folders(&self) -> Vec<PathBuf> {
        entries(&self.claude_dir.join("projects"), |name| name.ends_with(self.unique_name))
    }

    pub fn transcripts(&self) -> Vec<PathBuf> {
        self.project_folders().iter().flat_map(|folder| entries(folder, |name| name.ends_with(".jsonl"))).collect()
    }

    /// Removes the transcripts, and whatever else is kept of their sessions. It goes on after an error, and returns the
    /// first.
    pub fn remove(&self) -> io::Result<()> {
        let id_of = |path: &PathBuf| path.file_stem()?.to_str()?.parse::<SessionId>().ok();
        let sessions = Vec::from_iter(self.transcripts().iter().filter_map(id_of));
        let is_of_session = |name: &str| sessions.iter().any(|id| name.starts_with(id.as_str()));
        let beside = BY_SESSION.iter().flat_map(|folder| entries(&self.claude_dir.join(folder), is_of_session));
        let remove = |path: PathBuf| {
            optional(if path.is_dir() { fs_err::remove_dir_all(path) } else { fs_err::remove_file(path) }).map(drop)
        };
        beside.chain(self.project_folders()).map(remove).fold(Ok(()), Result::and)
    }
}
