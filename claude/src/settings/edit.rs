//! Adding our entries to the text of a settings file, and taking them out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ctxswitch_rules::error::Result;
use ctxswitch_rules::text;
use ctxswitch_sys::os;
use jsonc_parser::cst::{CstNode, CstObject};
use serde::{Deserialize, Serialize};

use super::document;
use super::invocation::Invocation;
use super::model::{Group, Hook, Registration, Settings, StatusLine};
use super::team;
use crate::event::Event;

pub struct Wanted {
    pub binary: PathBuf,
    pub invocation: Invocation,
    pub registrations: Vec<Registration>,
    pub rules: Vec<String>,
    /// The settings files that this one overrides, the nearest first.
    pub beneath: Vec<PathBuf>,
}

/// One for each tool that can run it.
pub fn command_rules(binary: &Path, subcommand: &str) -> impl Iterator<Item = String> {
    os::SHELL_TOOLS.iter().map(move |tool| format!("{tool}({} {subcommand} *)", os::shell_program(binary)))
}

/// What an edit added beyond the entries that are ours by their shape.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Added {
    pub rules: Vec<String>,
    /// Objects and lists that did not exist, by their path of keys. They go again if they end up empty.
    containers: Vec<Vec<String>>,
}

impl Added {
    /// What a team's installation is taken to have added, where there is no receipt.
    pub(super) fn by_team(settings: &Settings) -> Self {
        let events = settings.installation().into_iter().flat_map(|found| found.registrations);
        let events = events.map(|registration| vec!["hooks".into(), registration.event.to_string()]);
        let fixed = [&["permissions"][..], &["permissions", "allow"], &["hooks"]];
        let fixed = fixed.into_iter().map(|keys| keys.iter().map(ToString::to_string).collect());
        let of_earlier_releases = [("Edit", "inbox"), ("Read", "requests")]
            .map(|(tool, folder)| format!("{tool}(~/{}/{folder}/**)", team::STATE_DIR));
        Self { rules: [&of_earlier_releases[..], &team::rules()].concat(), containers: fixed.chain(events).collect() }
    }
}

impl Wanted {
    pub fn hooks(&self) -> BTreeMap<&Event, [Group; 1]> {
        let (command, args) = match self.invocation.arguments("hook") {
            words if self.invocation.is_teams() => {
                (format!("{}{}", team::GUARD, text::shell_line(words)).into(), Vec::new())
            }
            words => (self.binary.clone(), words),
        };
        let group = |registration: &Registration| Group {
            matcher: registration.matcher.clone(),
            hooks: vec![Hook {
                kind: "command".into(),
                command: command.clone(),
                args: args.clone(),
                timeout: Some(registration.timeout_seconds.into()),
            }],
        };
        self.registrations.iter().map(|registration| (&registration.event, [group(registration)])).collect()
    }

    /// Whether `settings` have these very hooks and rules, in whatever order.
    pub(super) fn is_met_by(&self, settings: &Settings) -> bool {
        let has_hooks = settings.installation().is_some_and(|found| {
            found.invocation == self.invocation
                && found.registrations.len() == self.registrations.len()
                && self.registrations.iter().all(|wanted| found.registrations.contains(wanted))
        });
        // Earlier releases allowed these folders whole.
        let is_too_wide = |rule: &String| ["/inbox/**)", "/requests/**)"].iter().any(|end| rule.ends_with(end));
        has_hooks
            && !settings.permissions.allow.iter().any(is_too_wide)
            && self.rules.iter().all(|rule| settings.permissions.allow.contains(rule))
    }

    /// `text` must hold nothing of ours.
    pub(super) fn add_to(&self, path: &Path, text: &str) -> Result<(String, Added)> {
        let own: Settings = document::parse(path, text)?;
        let beneath = self.beneath.iter().map(|file| Settings::load(file)).collect::<Result<Vec<_>>>()?;
        // A rule that an installation beneath has added can go with that installation.
        let lasting = beneath.iter().filter(|settings| settings.installation().is_none()).chain([&own]);
        let allowed: Vec<_> = lasting.flat_map(|settings| &settings.permissions.allow).collect();
        let rules: Vec<_> = self.rules.iter().filter(|rule| !allowed.contains(rule)).cloned().collect();
        let mut containers = Vec::new();
        let mut add = |root: &CstObject, parent: &str, key: &str, item| {
            containers.extend(root.get(parent).is_none().then(|| vec![parent.to_owned()]));
            let object = root.object_value_or_set(parent);
            containers.extend(object.get(key).is_none().then(|| vec![parent.to_owned(), key.to_owned()]));
            let list = object.array_value_or_set(key);
            if list.elements().is_empty() {
                list.ensure_multiline();
            }
            list.append(item);
        };
        let status = Invocation {
            installed: self.invocation.installed,
            state_dir: self.invocation.state_dir.clone(),
            wrap: own.status_line.as_ref().map(|line| line.command.clone()),
            inherit: if own.status_line.is_some() { Vec::new() } else { self.beneath.clone() },
            ..Invocation::default()
        };
        let command = status.status_line(&self.binary);
        let edited = document::edit(path, text, |root| {
            for (event, [group]) in self.hooks() {
                add(root, "hooks", &event.to_string(), document::input(&group));
            }
            rules.iter().for_each(|rule| add(root, "permissions", "allow", document::input(rule)));
            // A status line in a team's file would take the place of each teammate's own.
            if self.invocation.is_teams() {
                return;
            } else if let Some(line) = root.object_value("statusLine") {
                return document::set(&line, "command", &command);
            }
            let inherited = beneath.into_iter().find_map(|settings| settings.status_line).unwrap_or_default();
            document::set(root, "statusLine", &StatusLine { kind: "command".into(), command, ..inherited });
        })?;
        Ok((edited, Added { rules, containers }))
    }
}

fn typed<T: serde::de::DeserializeOwned>(node: &CstNode) -> Option<T> {
    serde_json::from_value(node.to_serde_value()?).ok()
}

/// Takes out what is ours and keeps everything else. Without a record of what was `added`, rules stay.
pub(super) fn remove_from(path: &Path, text: &str, added: Option<&Added>) -> Result<String> {
    let settings: Settings = document::parse(path, text)?;
    let is_ours = |hook: &CstNode| typed::<Hook>(hook).is_some_and(|hook| hook.invocation().is_some());
    let mut emptied = vec![vec!["hooks".to_owned()]];
    document::edit(path, text, |root| {
        for event in settings.hooks.keys().map(Event::to_string) {
            let groups = root.object_value("hooks").and_then(|hooks| hooks.array_value(&event));
            for group in groups.iter().flat_map(|groups| groups.elements()) {
                let hooks = group.as_object().and_then(|group| group.array_value("hooks"));
                let (ours, others): (Vec<_>, Vec<_>) = hooks.iter().flat_map(|list| list.elements()).partition(is_ours);
                if others.is_empty() && !ours.is_empty() {
                    group.remove();
                    emptied.push(vec!["hooks".into(), event.clone()]);
                } else {
                    ours.into_iter().for_each(CstNode::remove);
                }
            }
        }
        let allow = root.object_value("permissions").and_then(|permissions| permissions.array_value("allow"));
        for rule in added.iter().flat_map(|added| &added.rules) {
            let mut listed = allow.iter().flat_map(|allow| allow.elements());
            listed.find(|node| typed::<String>(node).as_ref() == Some(rule)).into_iter().for_each(CstNode::remove);
        }
        let ours = settings.status_line.as_ref().and_then(StatusLine::invocation);
        match (ours.map(|ours| ours.wrap), root.object_value("statusLine"), root.get("statusLine")) {
            (Some(Some(original)), Some(line), _) => document::set(&line, "command", &original),
            (Some(None), _, Some(property)) => property.remove(),
            _ => {}
        }
        added.map_or(&emptied, |added| &added.containers).iter().rev().for_each(|keys| remove_if_empty(root, keys));
    })
}

fn remove_if_empty(root: &CstObject, keys: &[String]) {
    let Some((key, parents)) = keys.split_last() else { return };
    let Some(parent) = parents.iter().try_fold(root.clone(), |object, key| object.object_value(key)) else { return };
    let is_empty = parent.array_value(key).is_some_and(|list| list.elements().is_empty())
        || parent.object_value(key).is_some_and(|object| object.properties().is_empty());
    if let Some(property) = parent.get(key).filter(|_| is_empty) {
        property.remove();
    }
}
