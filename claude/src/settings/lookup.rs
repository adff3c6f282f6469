//! Which settings files apply in a project, and what they say when taken together.

use std::path::{Path, PathBuf};

use ctxswitch_core::error::Result;
use ctxswitch_core::text;
use ctxswitch_sys::file;
use serde::Deserialize;

use super::document::{self, read_text};
use super::invocation::Scope;
use super::model::{Installation, Settings, StatusLine};
use crate::event::Event;

/// The files that apply in a project, the one that wins first.
pub fn files(project: &Path, claude_dir: &Path) -> Vec<PathBuf> {
    let [local, user] = [Scope::Project, Scope::User].map(|scope| scope.file(project, claude_dir));
    // In the home folder, the project's shared file is the user's.
    let is_users =
        file::canonicalize(claude_dir).is_ok_and(|dir| file::canonicalize(project.join(".claude")).ok() == Some(dir));
    [local].into_iter().chain((!is_users).then(|| project.join(".claude/settings.json"))).chain([user]).collect()
}

/// The installations that apply in a project, the one that wins first. A file that cannot be read is an error.
pub fn installations(
    project: &Path,
    claude_dir: &Path,
) -> impl Iterator<Item = (Scope, PathBuf, Result<Installation>)> {
    let files = [Scope::Project, Scope::User].map(|scope| (scope, scope.file(project, claude_dir)));
    files.into_iter().filter_map(|(scope, file)| {
        let found = Settings::load(&file).map(|settings| settings.installation()).transpose()?;
        Some((scope, file, found))
    })
}

/// The one that wins, of those that can be read.
pub fn effective_installation(project: &Path, claude_dir: &Path) -> Option<Installation> {
    installations(project, claude_dir).find_map(|(_, _, found)| found.ok())
}

/// Whether the project's own installation gets this event too, so that the user-scope hook must leave it alone.
pub fn project_handles(project: &Path, event: &Event, subject: Option<&str>) -> bool {
    let path = Scope::Project.file(project, Path::new(""));
    let Some(text) = read_text(&path).ok().flatten().filter(|text| text.contains("--installed")) else { return false };
    let installation = document::parse::<Settings>(&path, &text).ok().and_then(|settings| settings.installation());
    installation.is_some_and(|installed| installed.registrations.iter().any(|found| found.covers(event, subject)))
}

/// The user's own status line command, from the first of `files` that sets a status line.
pub fn inherited_status_command(files: &[PathBuf]) -> Option<String> {
    /// This runs at every redraw, so the rest of the file is only skipped over.
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Only {
        status_line: StatusLine,
    }
    let read = |file: &PathBuf| serde_json::from_str::<Only>(read_text(file).ok()??.trim_start_matches(text::BOM)).ok();
    let line = files.iter().find_map(read)?.status_line;
    line.invocation().map_or(Some(line.command), |ours| ours.wrap)
}
