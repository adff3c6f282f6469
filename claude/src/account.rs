//! What chooses the endpoint and the account of a Claude Code process.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::place::Place;
use ctxswitch_rules::restart::Restart;
use ctxswitch_rules::text::BOM;
use ctxswitch_sys::env::Variables;
use serde::Deserialize;

use crate::options::Options;
use crate::process::CONFIG_DIR;
use crate::settings::{Layers, folder_trust, given_on_command_line};

const PROVIDERS: [&str; 7] =
    ["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY"];
const KEY_HELPER: &str = "apiKeyHelper";
const LOGIN: &str = "the login";

fn names_provider(name: &str) -> bool {
    name.strip_prefix("CLAUDE_CODE_USE_").is_some_and(|provider| PROVIDERS.contains(&provider))
}

fn is_key(name: &str) -> bool {
    let is_anthropics =
        name.starts_with("ANTHROPIC_") && ["_API_KEY", "_AUTH_TOKEN"].iter().any(|end| name.ends_with(end));
    is_anthropics || [KEY_HELPER, "CLAUDE_CODE_OAUTH_TOKEN"].contains(&name)
}

/// Other programs use these too, and Claude Code only with a cloud provider.
fn is_of_cloud(name: &str) -> bool {
    ["AWS_PROFILE", "AWS_REGION", "AWS_BEARER_TOKEN_BEDROCK", "CLOUD_ML_REGION", "GOOGLE_APPLICATION_CREDENTIALS"]
        .contains(&name)
}

/// Whether this variable can choose the endpoint or the account.
pub fn chooses_account(name: &str) -> bool {
    let ends = ["_BASE_URL", "_PROFILE", "_PROJECT_ID", "_RESOURCE", "_WORKSPACE_ID"];
    let is_anthropics = name.starts_with("ANTHROPIC_") && ends.iter().any(|end| name.ends_with(end));
    is_anthropics || is_key(name) || names_provider(name) || is_of_cloud(name) || name == CONFIG_DIR
}

/// The variables that `--settings` gives.
pub fn given_variables(options: &Options, project: &Path) -> BTreeMap<String, String> {
    #[derive(Deserialize)]
    struct Given {
        env: BTreeMap<String, serde_json::Value>,
    }
    let text = options.value("--settings").and_then(|value| given_on_command_line(value, project));
    let given = text.and_then(|text| serde_json::from_str::<Given>(text.trim_start_matches(BOM)).ok());
    let as_text = |(name, value): (String, serde_json::Value)| {
        (name, value.as_str().map_or_else(|| value.to_string(), String::from))
    };
    given.into_iter().flat_map(|given| given.env).map(as_text).collect()
}

/// What chooses them for a process with this environment and these options, each with a hash of `salt` and its value.
pub fn fingerprints(environment: &Variables, options: &Options, place: &Place, salt: &str) -> BTreeMap<String, Sha256> {
    let settings = Layers::load(&place.project, &place.claude_dir, options.clone());
    let own = environment.iter().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
    let mut all: BTreeMap<String, String> = own.chain(settings.variables()).collect();
    all.extend(settings.key_helper().map(|helper| (KEY_HELPER.into(), helper)));
    all.retain(|name, value| chooses_account(name) && !value.is_empty());
    let has_provider = all.keys().any(|name| names_provider(name));
    all.retain(|name, _| has_provider || !is_of_cloud(name));
    if !has_provider && !all.keys().any(|name| is_key(name)) {
        let config_dir = environment.get(OsStr::new(CONFIG_DIR)).filter(|dir| !dir.is_empty());
        all.extend(folder_trust::login(config_dir.map(Path::new)).map(|login| (LOGIN.into(), login)));
    }
    all.into_iter().map(|(name, value)| (name, Sha256::of(format!("{salt}\0{value}")))).collect()
}

/// What differs between the account on record and that of such a process.
pub fn differences(
    then: &Restart,
    environment: &Variables,
    options: &Options,
    place: &Place,
    salt: &str,
) -> Vec<String> {
    let (was, now) = match &then.values {
        Some(values) => (values.clone(), fingerprints(environment, options, place, salt)),
        None => {
            let is_recorded = |name: &&str| is_key(name) || names_provider(name) || *name == "ANTHROPIC_BASE_URL";
            let names = environment.keys().filter_map(|name| name.to_str()).filter(is_recorded);
            let without_value = |name: &str| (name.to_owned(), Sha256::of(""));
            (then.variables.iter().map(|name| without_value(name)).collect(), names.map(without_value).collect())
        }
    };
    let changed = was.iter().filter(|(name, _)| *name != CONFIG_DIR).filter_map(|(name, value)| match now.get(name) {
        None => Some(format!("{name} is missing")),
        Some(found) => (found != value).then(|| format!("{name} is not the same")),
    });
    let added = now.keys().filter(|name| !was.contains_key(*name) && *name != LOGIN);
    changed.chain(added.map(|name| format!("{name} is set, and was not"))).collect()
}
