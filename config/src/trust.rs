//! Which project files the user has vouched for. Trust is in exact contents at one path.

use std::path::{Path, PathBuf};

use ctxswitch_rules::budget::Budget;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::format::Format;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};
use toml::de::DeValue;

/// Whether this turns off something that acts, which a project's file may do without trust.
pub(crate) fn turns_off(key: &str, value: &DeValue<'_>) -> bool {
    let is_off = value.as_bool() == Some(false) || value.as_str().is_some_and(|text| text.eq_ignore_ascii_case("off"));
    is_off
        && matches!(
            key,
            "keep_going.enabled"
                | "keep_going.fresh"
                | "retry.enabled"
                | "revive.enabled"
                | "limit.hard"
                | "dialogs.deny_after"
        )
}

/// These reach beyond any one project.
pub(crate) fn is_for_user_only(key: &str) -> bool {
    matches!(key, "new_session.trust" | "new_session.keep_permissions" | "keep.records" | "keep.audit")
}

/// Whether `new` allows no more than `old` does. A project's file may tighten a budget without trust.
pub(crate) fn is_as_tight(new: &Budget, old: &Budget) -> bool {
    fn is_within<T: PartialOrd>(new: Option<T>, old: Option<T>) -> bool {
        old.is_none_or(|old| new.is_some_and(|new| new <= old))
    }
    is_within(new.usd, old.usd)
        && is_within(new.time, old.time)
        && is_within(new.quota, old.quota)
        && is_within(new.resets, old.resets)
        && is_within(new.no_progress.filter(|most| *most > 0), old.no_progress)
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Trust {
    format: Format,
    pub file: PathBuf,
    pub sha256: Sha256,
    /// It holds until another is trusted, whatever becomes of the file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

impl Trust {
    pub(crate) fn is_for(&self, contents: &str) -> bool {
        self.sha256 == Sha256::of(contents)
    }
}

pub(crate) fn folder(store: &Store) -> PathBuf {
    store.root().join("trust")
}

/// The folder is resolved and the file is not, so a link from another project to a trusted file gains nothing.
fn record_path(store: &Store, file: &Path) -> PathBuf {
    let folder = file.parent().and_then(|folder| file::canonicalize(folder).ok()).unwrap_or_default();
    self::folder(store).join(format!("{}.json", Sha256::of_path(&folder).short()))
}

pub(crate) fn granted(store: &Store, file: &Path) -> Option<Trust> {
    store::read_record(&record_path(store, file)).ok()?
}

pub(crate) fn was_granted(store: &Store, file: &Path) -> bool {
    record_path(store, file).exists()
}

pub(crate) fn grant(store: &Store, file: &Path, text: String) -> Result<Trust> {
    let trust = Trust { format: Format, file: file.into(), sha256: Sha256::of(&text), text: Some(text) };
    store.keep_out_of_git();
    store::write_record(&record_path(store, file), &trust)?;
    Ok(Trust { text: None, ..trust })
}

/// Ends the hold of a trusted file that has been removed. Returns whether there was one.
pub fn revoke_if_removed(store: &Store, file: &Path) -> bool {
    file.symlink_metadata().is_err() && std::fs::remove_file(record_path(store, file)).is_ok()
}
