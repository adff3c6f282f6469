//! Which settings files apply in a project, and what they say when taken together.

use std::path::{Path, PathBuf};

use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::text;
use ctxswitch_sys::file;
use serde::Deserialize;

use super::document::{self, read_text};
use super::invocation::{Invocation, Scope};
use super::model::{Installation, Settings, StatusLine};
use crate::event::Event;
use crate::process;
use crate::project::Project;

pub fn user_file(claude_dir: &Path) -> PathBuf {
    claude_dir.join("settings.json")
}

/// The file that a project commits. In the home folder there is none, because that file is the user's.
fn shared_file(project: &Path, claude_dir: &Path) -> Option<PathBuf> {
    let is_users =
        file::canonicalize(claude_dir).is_ok_and(|dir| file::canonicalize(project.join(".claude")).ok() == Some(dir));
    let shared = project.join(".claude/settings.json");
    (!is_users && shared != user_file(claude_dir)).then_some(shared)
}

/// The files that apply in a project, the one that wins first.
pub fn files(project: &Path, claude_dir: &Path) -> Vec<PathBuf> {
    let shared = shared_file(project, claude_dir);
    Project::find(project).local_settings().into_iter().chain(shared).chain([user_file(claude_dir)]).collect()
}

/// The files of `scope` that hold an installation, the one that wins first. If none does, the one that is to hold it.
pub fn homes(scope: Scope, project: &Path, claude_dir: &Path) -> Result<Vec<PathBuf>> {
    let mut all = match scope {
        Scope::Project => Project::find(project).local_settings(),
        Scope::User => vec![user_file(claude_dir)],
        Scope::Team => vec![shared_file(&Project::find(project).top, claude_dir).ok_or_else(|| {
            Error::refused("this folder's .claude/settings.json is your own, not a team's", "Run this in a repository.")
        })?],
    };
    let used = Vec::from_iter(all.iter().filter(|file| installation_in(file).is_some()).cloned());
    all.truncate(1);
    Ok(if used.is_empty() { all } else { used })
}

/// The installations that apply in a project, the one that wins first. A file that cannot be read is an error.
pub fn installations(
    project: &Path,
    claude_dir: &Path,
) -> impl Iterator<Item = (Scope, PathBuf, Result<Installation>)> + use<> {
    let local = Project::find(project).local_settings().into_iter().map(|file| (Scope::Project, file));
    // A user's own installation wins over a team's, since it has their state folder, status line and rules.
    let shared = shared_file(project, claude_dir).filter(|file| installation_in(file).is_some());
    let all = local.chain([(Scope::User, user_file(claude_dir))]).chain(shared.map(|file| (Scope::Team, file)));
    all.filter_map(|(scope, file)| {
        let found = Settings::load(&file).map(|settings| settings.installation()).transpose()?;
        // A copy of a project's hooks in the shared file is no team's installation.
        (scope != Scope::Team || found.as_ref().is_ok_and(|found| found.invocation.is_teams())).then_some(())?;
        Some((scope, file, found))
    })
}

/// The one that wins, of those that can be read.
pub fn effective_installation(project: &Path, claude_dir: &Path) -> Option<Installation> {
    installations(project, claude_dir).find_map(|(_, _, found)| found.ok())
}

/// Quick for a file that holds nothing of ours.
fn installation_in(path: &Path) -> Option<Installation> {
    let text = read_text(path).ok().flatten().filter(|text| text.contains("--installed"))?;
    document::parse::<Settings>(path, &text).ok()?.installation()
}

/// Whether an installation that wins over this call's gets the event too, so that this call must leave it alone.
/// Claude Code makes one call of two that are the same.
pub fn is_outranked(call: &Invocation, binary: &Path, project: &Path, event: &Event, subject: Option<&str>) -> bool {
    let files = call.installed.map(|_| Project::find(project).local_settings()).unwrap_or_default();
    if call.is_teams() {
        let mut own = files.into_iter().chain([user_file(&process::config_dir())]);
        return own.any(|file| installation_in(&file).is_some_and(|found| !found.invocation.is_teams()));
    } else if call.installed == Some(Scope::Project) && files.iter().skip(1).all(|own| !own.exists()) {
        return false;
    }
    let covers = |found: &Installation| found.registrations.iter().any(|found| found.covers(event, subject));
    let installed = Vec::from_iter(files.iter().filter_map(|file| installation_in(file)).filter(covers));
    let is_caller = |found: &Installation| found.invocation == *call && found.binary == binary;
    match installed.iter().position(is_caller) {
        Some(rank) => rank > 0,
        None => call.installed == Some(Scope::User) && !installed.is_empty(),
    }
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
