//! Which project files the user has vouched for. Trust is in exact contents at one path.

use std::path::{Path, PathBuf};

use ctxswitch_core::budget::Budget;
use ctxswitch_core::error::Result;
use ctxswitch_core::format::Format;
use ctxswitch_core::hash::Sha256;
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};
use toml::de::DeValue;

/// The size of a config file.
pub(crate) const MAX_BYTES: usize = 1 << 20;

/// Whether a project's file may set this without trust. What is not listed needs it, so a new key is safe by default.
/// None of these runs code, submits text, sends data, or starts or ends a process.
pub(crate) fn is_harmless(key: &str, value: &DeValue<'_>) -> bool {
    match key {
        "limit.at" | "limit.min_growth" | "limit.rearm" => true,
        "reset.ack" | "reset.evidence" | "reset.background_shells" => true,
        "reset.idle_deadline" | "reset.clear_deadline" | "reset.ack_deadline" => true,
        "backend" => matches!(value.as_str(), Some("auto" | "native" | "herdr" | "tmux")),
        "reset.strategy" => value.as_str() == Some("in-place"),
        // A value that is no boolean is reported, and counts as off.
        "keep_prompts" | "keep_going.enabled" | "keep_going.fresh" | "retry.enabled" | "revive.enabled" => {
            value.as_bool() != Some(true)
        }
        _ => false,
    }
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
        && is_within(new.resets, old.resets)
        && is_within(new.no_progress.filter(|most| *most > 0), old.no_progress)
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Trust {
    format: Format,
    pub file: PathBuf,
    pub sha256: Sha256,
}

pub(crate) fn folder(store: &Store) -> PathBuf {
    store.root().join("trust")
}

/// The folder is resolved and the file is not, so a link from another project to a trusted file gains nothing.
fn record_path(store: &Store, file: &Path) -> PathBuf {
    let folder = file.parent().and_then(|folder| file::canonicalize(folder).ok()).unwrap_or_default();
    self::folder(store).join(format!("{}.json", Sha256::of_path(&folder).short()))
}

pub(crate) fn is_trusted(store: &Store, file: &Path, contents: &str) -> bool {
    let record = store::read_record::<Trust>(&record_path(store, file));
    record.ok().flatten().is_some_and(|trust| trust.sha256 == Sha256::of(contents))
}

pub(crate) fn was_granted(store: &Store, file: &Path) -> bool {
    record_path(store, file).exists()
}

pub fn grant(store: &Store, file: &Path) -> Result<Trust> {
    let trust = Trust { format: Format, file: file.into(), sha256: Sha256::of(file::read_text(file, MAX_BYTES)?) };
    store::write_record(&record_path(store, file), &trust)?;
    Ok(trust)
}
