//! Claude Code's settings files.

mod document;
mod edit;
pub mod folder_trust;
mod invocation;
mod receipt;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ctxswitch_core::error::{Result, optional};
use ctxswitch_core::text;
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};

use crate::event::Event;

pub use edit::{Registration, Wanted, rule_blocks_reset, rules};
pub use invocation::{Invocation, Scope};
pub use receipt::{Install, Uninstall};

const MAX_BYTES: usize = 64 << 20;

/// The parts of a settings file that concern us.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub hooks: BTreeMap<Event, Vec<Group>>,
    pub status_line: Option<StatusLine>,
    pub permissions: Permissions,
    pub disable_all_hooks: Option<bool>,
    pub enabled_plugins: BTreeMap<String, serde_json::Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Group {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matcher: Option<String>,
    pub hooks: Vec<Hook>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Hook {
    #[serde(rename = "type")]
    kind: String,
    pub command: PathBuf,
    pub args: Vec<String>,
    pub timeout: Option<serde_json::Number>,
}

impl Hook {
    fn invocation(&self) -> Option<Invocation> {
        Invocation::of_installed("hook", &self.args)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StatusLine {
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(default)]
    pub command: String,
    /// Padding, refresh interval and whatever else there is.
    #[serde(flatten)]
    options: serde_json::Map<String, serde_json::Value>,
}

impl StatusLine {
    pub fn invocation(&self) -> Option<Invocation> {
        Invocation::of_status_line(&self.command)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Permissions {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
}

/// What `install` left in one settings file.
#[derive(Debug, Clone)]
pub struct Installation {
    pub binary: PathBuf,
    pub invocation: Invocation,
    pub registrations: Vec<Registration>,
}

fn read_text(path: &Path) -> Result<Option<String>> {
    Ok(optional(file::read_text(path, MAX_BYTES))?)
}

/// The files that apply in a project, the one that wins first.
pub fn files(project: &Path, claude_dir: &Path) -> Vec<PathBuf> {
    let [local, user] = [Scope::Project, Scope::User].map(|scope| scope.file(project, claude_dir));
    // In the home folder, the project's shared file is the user's.
    let is_users = claude_dir.canonicalize().is_ok_and(|dir| project.join(".claude").canonicalize().ok() == Some(dir));
    [local].into_iter().chain((!is_users).then(|| project.join(".claude/settings.json"))).chain([user]).collect()
}

impl Settings {
    /// A missing file has no settings.
    pub fn load(path: &Path) -> Result<Self> {
        document::parse(path, &read_text(path)?.unwrap_or_default())
    }

    /// Each hook for `event` that calls ctxswitch, with the scope that installed it; `None` if a person did.
    pub fn ctxswitch_hooks(&self, event: &Event) -> Vec<Option<Scope>> {
        let by_hand = |hook: &Hook| {
            let line = format!("{} {}", hook.command.display(), hook.args.join(" "));
            line.replace(['"', '\''], "").contains("ctxswitch hook").then_some(None)
        };
        let hooks = self.hooks.get(event).into_iter().flatten().flat_map(|group| &group.hooks);
        hooks.filter_map(|hook| hook.invocation().map(|ours| ours.installed).or_else(|| by_hand(hook))).collect()
    }

    pub fn installation(&self) -> Option<Installation> {
        let groups = self.hooks.iter().flat_map(|(event, groups)| groups.iter().map(move |group| (event, group)));
        let hooks = groups.flat_map(|(event, group)| group.hooks.iter().map(move |hook| (event, group, hook)));
        let ours: Vec<_> = hooks.filter(|(_, _, hook)| hook.invocation().is_some()).collect();
        let (_, _, first) = ours.first()?;
        let registration = |(event, group, hook): &(&Event, &Group, &Hook)| Registration {
            event: (*event).clone(),
            matcher: group.matcher.clone(),
            timeout_seconds: hook.timeout.as_ref().and_then(serde_json::Number::as_u64).unwrap_or(0),
        };
        Some(Installation {
            binary: first.command.clone(),
            invocation: first.invocation()?,
            registrations: ours.iter().map(registration).collect(),
        })
    }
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
