//! What one settings file holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ctxswitch_rules::error::Result;
use ctxswitch_sys::os;
use serde::{Deserialize, Serialize};

use super::document::{self, read_text};
use super::invocation::{Invocation, Scope};
use super::team;
use crate::event::Event;

/// The parts of a settings file that concern us.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub hooks: BTreeMap<Event, Vec<Group>>,
    pub status_line: Option<StatusLine>,
    pub permissions: Permissions,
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
    pub(super) kind: String,
    pub command: PathBuf,
    /// With none, `command` is a line for the shell.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    pub timeout: Option<serde_json::Number>,
}

impl Hook {
    pub(super) fn invocation(&self) -> Option<Invocation> {
        match self.command.to_str().and_then(|line| line.strip_prefix(team::GUARD)) {
            Some(arguments) => Invocation::of_installed("hook", &shlex::split(arguments)?),
            None => Invocation::of_installed("hook", &self.args),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StatusLine {
    #[serde(rename = "type", default)]
    pub(super) kind: String,
    #[serde(default)]
    pub command: String,
    /// Padding, refresh interval and whatever else there is.
    #[serde(flatten)]
    pub(super) options: serde_json::Map<String, serde_json::Value>,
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
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Registration {
    pub event: Event,
    /// Exact names joined by `|`; `None` for everything.
    pub matcher: Option<String>,
    pub timeout_seconds: u64,
}

impl Registration {
    pub fn covers(&self, event: &Event, subject: Option<&str>) -> bool {
        self.event == *event
            && self
                .matcher
                .as_ref()
                .zip(subject)
                .is_none_or(|(names, subject)| names.split('|').any(|name| name == subject))
    }
}

/// What `install` left in one settings file.
#[derive(Debug, Clone)]
pub struct Installation {
    pub binary: PathBuf,
    pub invocation: Invocation,
    pub registrations: Vec<Registration>,
}

impl Installation {
    /// The file that its hooks run. A team's is looked for on this process's PATH.
    pub fn program(&self) -> PathBuf {
        self.invocation.is_teams().then(|| os::which(team::PROGRAM)).flatten().unwrap_or_else(|| self.binary.clone())
    }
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
        let invocation = first.invocation()?;
        Some(Installation {
            binary: if invocation.is_teams() { team::PROGRAM.into() } else { first.command.clone() },
            invocation,
            registrations: ours.iter().map(registration).collect(),
        })
    }
}
