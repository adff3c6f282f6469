//! Installing and uninstalling: planned in memory, backed up, then written. A receipt in the state folder says what
//! was added, so that exactly that can be taken out.

use std::path::{Path, PathBuf};

use ctxswitch_rules::Time;
use ctxswitch_rules::error::{self, Error, Result};
use ctxswitch_rules::format::Format;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};

use super::document::{self, read_text};
use super::edit::{self, Added, Wanted};
use super::invocation::Invocation;
use super::model::Settings;

#[derive(Serialize, Deserialize)]
struct Receipt {
    format: Format,
    settings: PathBuf,
    added: Added,
    /// The file without us; `None` if there was none.
    original: Option<String>,
    /// The file as we wrote it.
    written: Sha256,
    made_folder: bool,
}

fn receipt_path(store: &Store, settings: &Path) -> PathBuf {
    store.root().join(format!("installs/{}.json", Sha256::of_path(settings).short()))
}

fn backups(store: &Store) -> PathBuf {
    store.root().join("backups")
}

/// The settings files whose hooks use this state folder.
pub fn installed_on(store: &Store) -> Vec<PathBuf> {
    let folder = store.root().join("installs");
    let names = file::names_in(&folder).unwrap_or_default();
    let receipts = names.iter().filter_map(|name| store::read_record::<Receipt>(&folder.join(name)).ok()?);
    let uses_it = |path: &PathBuf| {
        let plan = Uninstall::plan(path, store).ok().filter(Uninstall::is_installed);
        plan.and_then(|plan| plan.store).is_some_and(|own| own.resolved().root() == store.root())
    };
    receipts.map(|receipt| receipt.settings).filter(uses_it).collect()
}

/// A settings file, and what it would be without us.
pub struct Uninstall {
    path: PathBuf,
    current: Option<String>,
    without: Option<String>,
    /// The state folder of the installation, if there is one.
    store: Option<Store>,
    receipt: Option<Receipt>,
    added: Option<Added>,
}

impl Uninstall {
    /// `fallback` is where to look for a receipt if the file no longer says.
    pub fn plan(path: &Path, fallback: &Store) -> Result<Self> {
        let current = read_text(path)?;
        let text = current.as_deref().unwrap_or_default();
        let settings: Settings = document::parse(path, text)?;
        let ours = settings.installation().map(|found| found.invocation);
        let ours = ours.or_else(|| settings.status_line.as_ref()?.invocation());
        let is_teams = ours.as_ref().is_some_and(Invocation::is_teams);
        let store = ours.map(|invocation| Store::locate(invocation.state_dir));
        let receipt: Option<Receipt> = store::read_record(&receipt_path(store.as_ref().unwrap_or(fallback), path))?;
        let store = store.or_else(|| receipt.as_ref().map(|_| fallback.clone()));
        let recorded = receipt.as_ref().map(|receipt| receipt.added.clone());
        let added = recorded.or_else(|| is_teams.then(|| Added::by_team(&settings)));
        let without = match &receipt {
            _ if store.is_none() || current.is_none() => current.clone(),
            Some(receipt) if receipt.written == Sha256::of(text) => receipt.original.clone(),
            // A team's file that held nothing else goes too.
            _ => Some(edit::remove_from(path, text, added.as_ref())?)
                .filter(|rest| !is_teams || rest.split_whitespace().collect::<String>() != "{}"),
        };
        Ok(Self { path: path.into(), current, without, store, receipt, added })
    }

    pub fn is_installed(&self) -> bool {
        self.current != self.without
    }

    /// The state folder that its hooks use.
    pub fn store(&self) -> Option<&Store> {
        self.store.as_ref()
    }

    /// The rules that go. `None` if there is no receipt to say which were ours.
    pub fn rules(&self) -> Option<&[String]> {
        self.added.as_ref().map(|added| added.rules.as_slice())
    }

    /// Returns the backup, if one was made.
    pub fn apply(self) -> Result<Option<PathBuf>> {
        let Some(store) = &self.store else { return Ok(None) };
        let backup = replace(store, &self.path, self.current.as_deref(), self.without.as_deref())?;
        if let Some(folder) = self.path.parent().filter(|_| self.receipt.as_ref().is_some_and(|r| r.made_folder)) {
            // This fails unless it is empty.
            let _ = std::fs::remove_dir(folder);
        }
        let _ = std::fs::remove_file(receipt_path(store, &self.path));
        Ok(backup)
    }
}

pub struct Install {
    before: Uninstall,
    text: String,
    added: Added,
}

impl Install {
    pub fn plan(path: &Path, wanted: &Wanted, store: &Store) -> Result<Self> {
        let before = Uninstall::plan(path, store)?;
        let (text, added) = wanted.add_to(path, before.without.as_deref().unwrap_or_default())?;
        document::parse::<Settings>(path, &text)?;
        // A teammate who installs again must not be left with a change to commit.
        let is_met = |current: &String| document::parse(path, current).is_ok_and(|found| wanted.is_met_by(&found));
        let text =
            before.current.clone().filter(|current| wanted.invocation.is_teams() && is_met(current)).unwrap_or(text);
        Ok(Self { before, text, added })
    }

    /// The rules that the file does not have yet.
    pub fn new_rules(&self) -> Vec<String> {
        let present = self.before.rules().unwrap_or_default();
        let is_missing = |rule: &&String| !present.contains(rule) || !self.before.is_installed();
        self.added.rules.iter().filter(is_missing).cloned().collect()
    }

    pub fn changes_file(&self) -> bool {
        self.before.current.as_ref() != Some(&self.text)
    }

    pub fn keeps_layout(&self) -> bool {
        document::keeps_layout(self.before.without.as_deref().unwrap_or_default(), &self.text)
    }

    /// The record that [`Self::apply`] writes before the settings, and the folders that it may make.
    pub fn traces(&self, store: &Store) -> (PathBuf, Vec<PathBuf>) {
        let folders =
            self.before.path.parent().map(PathBuf::from).into_iter().chain([store.inbox_dir(), backups(store)]);
        (receipt_path(store, &self.before.path), folders.collect())
    }

    /// Returns the backup, if one was made.
    pub fn apply(self, store: &Store) -> Result<Option<PathBuf>> {
        let Uninstall { path, current, without, receipt, .. } = self.before;
        let made_folder =
            receipt.is_some_and(|earlier| earlier.made_folder) || !path.parent().is_some_and(Path::exists);
        let written = Sha256::of(&self.text);
        let receipt = Receipt {
            format: Format,
            settings: path.clone(),
            added: self.added,
            original: without,
            written,
            made_folder,
        };
        file::create_dir(&store.inbox_dir())?;
        store::write_record(&receipt_path(store, &path), &receipt)?;
        replace(store, &path, current.as_deref(), Some(&self.text))
    }
}

/// Backs the file up, then replaces or removes it. A symbolic link is written through, and the mode is kept.
pub(super) fn replace(store: &Store, path: &Path, old: Option<&str>, new: Option<&str>) -> Result<Option<PathBuf>> {
    if old == new {
        return Ok(None);
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut names = (Time::now().millis()..).map(|millis| backups(store).join(format!("{millis}-{name}")));
    let backup = names.find(|backup| !backup.exists()).unwrap_or_default();
    old.map_or(Ok(()), |old| file::write_atomic(&backup, old.as_bytes()))?;
    overwrite(path, old, new).inspect_err(|_| drop(std::fs::remove_file(&backup)))?;
    Ok(old.map(|_| backup))
}

fn overwrite(path: &Path, old: Option<&str>, new: Option<&str>) -> Result<()> {
    let follow = |link: &PathBuf| Some(link.parent()?.join(std::fs::read_link(link).ok()?));
    let target = std::iter::successors(Some(path.to_owned()), follow).take(40).last().unwrap_or_else(|| path.into());
    if error::optional(fs_err::read_to_string(path))?.as_deref() != old {
        return Err(Error::refused(
            format!("{} has just been changed", path.display()),
            "Nothing was written. Try again.",
        ));
    }
    match new {
        Some(new) => file::write_keeping_mode(&target, new.as_bytes())?,
        None => fs_err::remove_file(&target)?,
    }
    Ok(())
}
