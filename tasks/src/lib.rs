//! `TODO.md`, and which seat works on which of its tasks. Internal to ctxswitch: any release can change it.
//!
//! The file is never written. A claim is a record in the state folder. It names a process, so it lasts through resets
//! and lapses by itself.

mod checkbox;
mod list;
mod markdown;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ctxswitch_core::error::{Error, Result, optional};
use ctxswitch_core::format::Format;
use ctxswitch_core::hash::Sha256;
use ctxswitch_core::place::SeatId;
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::checkout::Checkout;
use ctxswitch_sys::{file, os};
use serde::{Deserialize, Serialize};

pub use list::{Task, TaskName, parse, warnings};

const MAX_BYTES: usize = 4 << 20;

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Claims {
    format: Format,
    claims: Vec<(TaskName, SeatId)>,
    /// Every id at the time of the latest claim, which tells an edited task from one that was there beside it.
    #[serde(default)]
    listed: Vec<TaskName>,
    /// The copy of the list in which each task was last claimed. Its tick there counts before it is merged.
    #[serde(default)]
    claimed_in: Vec<(TaskName, PathBuf)>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub task: Task,
    pub claimed_by: Option<SeatId>,
}

impl Entry {
    pub fn is_free(&self) -> bool {
        !self.task.done && !self.task.has_open_parts && self.claimed_by.is_none()
    }
}

pub struct Board {
    list: PathBuf,
    /// The worktrees of one repository share it.
    record: PathBuf,
    /// Where release 0.1.0 keeps a worktree's claims.
    own_record: Option<PathBuf>,
}

const LIST: &str = "TODO.md";

impl Board {
    /// The list in this very folder.
    pub fn new(store: &Store, folder: &Path) -> Self {
        let list = folder.join(LIST);
        let real = file::canonicalize(&list).unwrap_or_else(|_| list.clone());
        let shared = Checkout::of(&real).map_or_else(|| real.clone(), |checkout| checkout.in_main(&real));
        let record = |list: &Path| store.root().join(format!("tasks/{}.json", Sha256::of_path(list).short()));
        Self { record: record(&shared), own_record: (shared != real).then(|| record(&real)), list }
    }

    /// The nearest list upwards in the checkout, or else the main checkout's, which git may not track.
    pub fn find(store: &Store, folder: &Path) -> Self {
        let checkout = Checkout::of(folder).unwrap_or_else(|| Checkout { top: folder.into(), main: folder.into() });
        let mut places = folder.ancestors().filter(|dir| dir.starts_with(&checkout.top)).chain([&*checkout.main]);
        Self::new(store, places.find(|dir| dir.join(LIST).exists()).unwrap_or(folder))
    }

    pub fn list(&self) -> &Path {
        &self.list
    }

    fn live_claims(&self) -> Result<Claims> {
        let mut record: Claims = store::read_record(&self.record)?.unwrap_or_default();
        let earlier = self.own_record.as_deref().map(store::read_record::<Claims>).transpose()?.flatten();
        record.claims.extend(earlier.into_iter().flat_map(|earlier| earlier.claims));
        record.claims.retain(|(_, seat)| os::is_alive(*seat));
        Ok(record)
    }

    fn join(&self, record: &Claims) -> Result<Vec<Entry>> {
        let missing = || {
            Error::refused(
                format!("there is no {}", self.list.display()),
                "Write one, with a `- [ ]` line for each task.",
            )
        };
        let mut tasks = list::parse_unnumbered(&optional(file::read_text(&self.list, MAX_BYTES))?.ok_or_else(missing)?);
        // A claimed task that has been edited keeps the id under which it was claimed.
        for id in record.claims.iter().map(|(id, _)| id.unnumbered()) {
            let were = record.listed.iter().filter(|listed| listed.unnumbered() == id).count().max(1);
            let is_new = |task: &Task| task.id != id && !record.listed.contains(&task.id);
            if tasks.iter().filter(|task| task.id == id).count() < were
                && let Some(task) = tasks.iter_mut().find(|task| is_new(task) && task.was(&id))
            {
                task.id = id;
            }
        }
        let mut tasks = list::numbered(tasks);
        let others =
            BTreeSet::from_iter(record.claimed_in.iter().map(|(_, list)| list).filter(|list| **list != self.list));
        for list in others {
            let is_its =
                |id: &TaskName| record.claimed_in.iter().any(|(claimed, there)| (claimed, there) == (id, list));
            let ticked =
                parse(&file::read_text(list, MAX_BYTES).unwrap_or_default()).into_iter().filter(|task| task.done);
            for theirs in ticked {
                let same = tasks.iter_mut().filter(|task| is_its(&task.id) && theirs.is_same_as(task));
                same.for_each(|task| task.done = true);
            }
        }
        let holder = |task: &Task| record.claims.iter().find(|(id, _)| *id == task.id).map(|(_, seat)| *seat);
        Ok(tasks.into_iter().map(|task| Entry { claimed_by: holder(&task), task }).collect())
    }

    /// What the user should be told about the list. One that cannot be read is an error of [`Self::entries`].
    pub fn warnings(&self) -> Vec<String> {
        let text = file::read_text(&self.list, MAX_BYTES).unwrap_or_default();
        warnings(&text).iter().map(|warning| format!("{}: {warning}", self.list.display())).collect()
    }

    pub fn entries(&self) -> Result<Vec<Entry>> {
        self.join(&self.live_claims()?)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Claims) -> Result<T>) -> Result<T> {
        let _lock = file::lock(&self.record.with_extension("lock"))?;
        let before = self.live_claims()?;
        let mut record = before.clone();
        let result = change(&mut record)?;
        if record != before {
            store::write_record(&self.record, &record)?;
            self.own_record.iter().try_for_each(|earlier| optional(std::fs::remove_file(earlier)).map(drop))?;
        }
        Ok(result)
    }

    /// Claims the named task, or else the first free one. `None` if none is free.
    pub fn claim(&self, seat: SeatId, id: Option<&str>) -> Result<Option<Entry>> {
        self.change(|record| {
            let entries = self.join(record)?;
            let chosen = id.map(|id| available_to(seat, find(&entries, id)?)).transpose()?;
            let Some(entry) = chosen.or_else(|| entries.iter().find(|entry| entry.is_free())) else { return Ok(None) };
            record.listed = entries.iter().map(|entry| entry.task.id.clone()).collect();
            record.claimed_in.retain(|(id, list)| *id != entry.task.id && list.exists());
            record.claimed_in.push((entry.task.id.clone(), self.list.clone()));
            record.claims.extend(entry.claimed_by.is_none().then(|| (entry.task.id.clone(), seat)));
            Ok(Some(Entry { task: entry.task.clone(), claimed_by: Some(seat) }))
        })
    }

    /// Releases the named claim, or else all of this seat's. `force` releases another seat's too.
    pub fn release(&self, seat: SeatId, id: Option<&str>, force: bool) -> Result<Vec<TaskName>> {
        self.change(|record| {
            let is_meant = |(name, holder): &mut (TaskName, SeatId)| id.map_or(*holder == seat, |id| name.is(id));
            let released: Vec<_> = record.claims.extract_if(.., is_meant).collect();
            match released.iter().find(|(_, holder)| *holder != seat && !force) {
                Some((name, holder)) => {
                    Err(Error::refused(format!("process {} holds {name}", holder.pid), "--force releases it anyway."))
                }
                None => Ok(released.into_iter().map(|(name, _)| name).collect()),
            }
        })
    }

    /// Moves a seat's claims to the one that takes its work over.
    pub fn hand_over(&self, from: SeatId, to: SeatId) -> Result<()> {
        if !self.record.exists() && self.own_record.iter().all(|earlier| !earlier.exists()) {
            return Ok(());
        }
        self.change(|record| {
            record.claims.iter_mut().filter(|(_, seat)| *seat == from).for_each(|(_, seat)| *seat = to);
            Ok(())
        })
    }
}

const SEE_LIST: &str = "`ctxswitch task status` lists the tasks.";

fn find<'a>(entries: &'a [Entry], id: &str) -> Result<&'a Entry> {
    entries
        .iter()
        .find(|entry| entry.task.id.is(id))
        .ok_or_else(|| Error::refused(format!("there is no task {id:?}"), SEE_LIST))
}

fn available_to(seat: SeatId, entry: &Entry) -> Result<&Entry> {
    match entry.claimed_by {
        _ if entry.task.done => Err(Error::refused(format!("{} is done", entry.task.id), SEE_LIST)),
        Some(other) if other != seat => {
            Err(Error::refused(format!("process {} holds {}", other.pid, entry.task.id), SEE_LIST))
        }
        _ => Ok(entry),
    }
}
