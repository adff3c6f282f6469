//! What `.claude.json` says: which folders Claude Code trusts, and who is logged in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ctxswitch_rules::error::Result;
use ctxswitch_store::Store;
use ctxswitch_sys::checkout::Checkout;
use ctxswitch_sys::{clock, env, spelling};
use serde::Deserialize;

use super::document::{self, read_text};
use super::receipt;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Preferences {
    projects: BTreeMap<PathBuf, Project>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Project {
    has_trust_dialog_accepted: bool,
}

fn file() -> PathBuf {
    env::path("CLAUDE_CONFIG_DIR").unwrap_or_else(env::home).join(".claude.json")
}

/// The ids of the account and its organisation.
pub fn login(config_dir: Option<&Path>) -> Option<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct LoggedIn {
        oauth_account: Account,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Account {
        account_uuid: String,
        organization_uuid: Option<String>,
    }
    let text = read_text(&config_dir.map_or_else(env::home, Path::to_owned).join(".claude.json")).ok()??;
    let account = serde_json::from_str::<LoggedIn>(&text).ok()?.oauth_account;
    Some(format!("{} {}", account.account_uuid, account.organization_uuid.unwrap_or_default()))
}

/// Where `/config` has stored it in some versions.
pub(super) fn prefers_verbose() -> bool {
    #[derive(Deserialize)]
    struct Verbose {
        verbose: bool,
    }
    read_text(&file())
        .ok()
        .flatten()
        .and_then(|text| serde_json::from_str::<Verbose>(&text).ok())
        .is_some_and(|found| found.verbose)
}

/// The folder under which Claude Code records trust: in a repository, the main checkout.
fn key_of(folder: &Path) -> PathBuf {
    Checkout::of(folder).map_or_else(|| folder.into(), |checkout| checkout.main)
}

/// Trust in a folder covers what is inside it, but not a repository there.
pub fn is_trusted(folder: &Path) -> Result<bool> {
    let known: Preferences = document::parse(&file(), &read_text(&file())?.unwrap_or_default())?;
    let (key, top) = (key_of(folder), Checkout::of(folder).map(|checkout| checkout.top).unwrap_or_default());
    let mut covering = folder.ancestors().filter(|above| above.starts_with(&top)).chain([key.as_path()]);
    Ok(covering.any(|folder| known.projects.get(folder).is_some_and(|project| project.has_trust_dialog_accepted)))
}

/// Running sessions rewrite this file too. They lock it by making a folder beside it, so we do the same, and
/// `replace` still refuses if it changed under us.
pub fn mark_trusted(store: &Store, folder: &Path) -> Result<()> {
    if is_trusted(folder)? {
        return Ok(());
    }
    let (path, lock) = (file(), file().with_extension("json.lock"));
    let held = clock::poll(std::time::Duration::from_secs(3), || std::fs::create_dir(&lock).ok());
    let edit = || {
        let old = read_text(&path)?;
        document::parse::<Preferences>(&path, old.as_deref().unwrap_or_default())?;
        let new = document::edit(&path, old.as_deref().unwrap_or_default(), |root| {
            let project = root
                .object_value_or_set("projects")
                .object_value_or_set(&spelling::forward_slashes(&key_of(folder)).to_string_lossy());
            document::set(&project, "hasTrustDialogAccepted", &true);
        })?;
        receipt::replace(store, &path, old.as_deref(), Some(&new)).map(drop)
    };
    let edited = edit();
    held.inspect(|()| drop(std::fs::remove_dir(&lock)));
    edited
}
