//! Which of an organisation's settings are in force.

use std::path::Path;

use ctxswitch_sys::{file, os};
use serde_json::{Map, Value};

use super::document;

const BEHAVIOUR: &str = "managedSourcesBehavior";
/// These say how sources are read, and are no policy.
const KNOBS: [&str; 3] = [BEHAVIOUR, "wslInheritsWindowsSettings", "$schema"];

/// Settings, and where the user finds them.
type Document = (String, Map<String, Value>);

fn parsed((source, text): (String, String)) -> Option<Document> {
    document::parse(source.as_ref(), &text).ok().map(|settings| (source, settings))
}

fn from_file(file: &Path) -> Option<Document> {
    parsed((file.display().to_string(), document::read_text(file).ok()??))
}

fn from_files() -> Vec<Document> {
    let dir = Path::new(if os::IS_MACOS {
        "/Library/Application Support/ClaudeCode"
    } else if os::IS_WINDOWS {
        r"C:\Program Files\ClaudeCode"
    } else {
        "/etc/claude-code"
    });
    let more = dir.join("managed-settings.d");
    let names = file::names_in(&more).unwrap_or_default().into_iter().filter(|name| name.ends_with(".json")).rev();
    names
        .map(|name| more.join(name))
        .chain([dir.join("managed-settings.json")])
        .filter_map(|file| from_file(&file))
        .collect()
}

/// The one that wins first.
pub(super) fn in_force(claude_dir: &Path) -> Vec<Document> {
    let [of_machine, of_user] = os::policies().map(|policy| Vec::from_iter(policy.and_then(parsed)));
    let remote = Vec::from_iter(from_file(&claude_dir.join("remote-settings.json")));
    first_with_policy(vec![remote, of_machine, from_files(), of_user])
}

/// Only the first source with a policy counts, unless all are to be merged. Of the others, only the variables do.
pub fn first_with_policy(mut sources: Vec<Vec<Document>>) -> Vec<Document> {
    let has_policy = |source: &Vec<Document>| {
        source.iter().flat_map(|(_, settings)| settings.keys()).any(|key| !KNOBS.contains(&key.as_str()))
    };
    let count = sources.iter().position(has_policy).map_or(0, |first| first + 1);
    let behaviour = sources[..count].iter().flatten().find_map(|(_, settings)| settings.get(BEHAVIOUR));
    if behaviour.is_none_or(|behaviour| behaviour != "merge") {
        sources[count..].iter_mut().flatten().for_each(|(_, settings)| settings.retain(|key, _| key == "env"));
    }
    sources.concat()
}
