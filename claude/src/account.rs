//! What chooses the endpoint and the account of a Claude Code process.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

use ctxswitch_core::hash::Sha256;
use ctxswitch_core::text::BOM;
use ctxswitch_sys::env::Variables;
use serde::Deserialize;

use crate::options::Options;
use crate::process::CONFIG_DIR;
use crate::settings::{folder_trust, given_on_command_line};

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

/// The parts of what `--settings` gives that can hold a key.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Keyed {
    pub env: BTreeMap<String, serde_json::Value>,
    api_key_helper: Option<String>,
}

impl Keyed {
    pub fn of(options: &Options, project: &Path) -> Self {
        let given = options.value("--settings").and_then(|value| given_on_command_line(value, project));
        given.and_then(|text| serde_json::from_str(text.trim_start_matches(BOM)).ok()).unwrap_or_default()
    }

    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.env
            .iter()
            .map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), String::from)))
    }
}

/// What chooses them for a process with this environment and these options, each with a hash of `salt` and its value.
pub fn fingerprints(
    environment: &Variables,
    options: &Options,
    project: &Path,
    salt: &str,
) -> BTreeMap<String, Sha256> {
    let keyed = Keyed::of(options, project);
    let own = environment.iter().map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()));
    let mut all: BTreeMap<String, String> = own.chain(keyed.variables()).collect();
    all.extend(keyed.api_key_helper.map(|helper| (KEY_HELPER.into(), helper)));
    all.retain(|name, value| chooses_account(name) && !value.is_empty());
    let has_provider = all.keys().any(|name| names_provider(name));
    all.retain(|name, _| has_provider || !is_of_cloud(name));
    if !has_provider && !all.keys().any(|name| is_key(name)) {
        let config_dir = environment.get(&OsString::from(CONFIG_DIR)).filter(|dir| !dir.is_empty());
        all.extend(folder_trust::login(config_dir.map(Path::new)).map(|login| (LOGIN.into(), login)));
    }
    all.into_iter().map(|(name, value)| (name, Sha256::of(format!("{salt}\0{value}")))).collect()
}

/// What differs between the account on record and that of `now`. A record can have `names` alone.
pub fn differences(names: &[String], values: &BTreeMap<String, Sha256>, now: &BTreeMap<String, Sha256>) -> Vec<String> {
    let has_values = !values.is_empty();
    let changed = names.iter().filter(|name| *name != CONFIG_DIR).filter_map(|name| match now.get(name) {
        None => Some(format!("{name} is missing")),
        Some(value) => (has_values && values.get(name) != Some(value)).then(|| format!("{name} is not the same")),
    });
    let added = now.keys().filter(|name| !names.contains(name) && *name != LOGIN);
    changed.chain(added.map(|name| format!("{name} is set, and was not"))).collect()
}
