//! `TODO.md`, and which seat works on which of its tasks. Internal to ctxswitch: any release can change it.
//!
//! The file is never written. A claim is a record in the state folder. It names a process, so it lasts through resets
//! and lapses by itself.

mod checkbox;
mod heading;
mod history;
mod list;
mod markdown;
mod order;
mod plan;
mod references;
mod review;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use ctxswitch_rules::Time;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::format::Format;
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::place::SeatId;
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::checkout::Checkout;
use ctxswitch_sys::{file, os};
use serde::{Deserialize, Serialize};

use history::History;
pub use history::{Attempt, AttemptEnd, COMPLETED, Claimant, ClaimantName, Held, known_status};
use list::MAX_BYTES;
pub use list::{Task, TaskName, parse, warnings};
pub use plan::{done_in, loose_mentions, plan, read_list, with_mark};
use review::Reviews;
pub use review::{Failure, MAX_FAILURES};

const MAX_LAPSED: usize = 100;

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Claims {
    format: Format,
    claims: Vec<(TaskName, SeatId)>,
    /// Every id at the time of the latest claim, which tells an edited task from one that was there beside it.
    #[serde(default)]
    listed: Vec<TaskName>,
    #[serde(default)]
    origins: Vec<Origin>,
    /// The claims of processes that have ended. A session that is started again gets its own back, if they are free.
    #[serde(default)]
    lapsed: Vec<(TaskName, SeatId)>,
    #[serde(default)]
    history: History,
}

/// What came of a claim in the manner of context-reset.
pub enum Claimed {
    Now(TaskName),
    Already(Held),
    NothingFree,
}

/// The copy of the list in which a task was last claimed. Its tick there counts before it is merged.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Origin {
    id: TaskName,
    /// Another worktree can use the same id for another task.
    text: String,
    list: PathBuf,
    seat: SeatId,
}

impl Claims {
    fn held(&self) -> impl Iterator<Item = Held> {
        self.claims.iter().map(|(id, seat)| self.history.held(id, *seat))
    }

    fn was_claimed_by_another(&self, task: &Task, list: &Path, seat: SeatId) -> bool {
        self.origins.iter().any(|origin| origin.is_of(task, list) && origin.seat != seat)
    }
}

impl Origin {
    fn is_of(&self, task: &Task, list: &Path) -> bool {
        self.id == task.id
            && (self.list == list || self.text.starts_with(&task.text) || task.text.starts_with(&self.text))
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub task: Task,
    pub claimed_by: Option<SeatId>,
    /// Its check has failed too often, or it waits for the user's answer, so it is not handed out.
    pub blocked: bool,
    #[serde(skip)]
    pub awaits_answer: bool,
    /// Whether its box is ticked, which is not enough once its check has failed.
    #[serde(skip)]
    pub is_ticked: bool,
}

impl Entry {
    pub fn is_free(&self) -> bool {
        self.task.is_open() && !self.blocked && !self.task.has_open_parts && self.claimed_by.is_none()
    }
}

pub struct Board {
    list: PathBuf,
    /// The worktrees of one repository share it.
    record: PathBuf,

    store: Store,
}

const LIST: &str = "TODO.md";

impl Board {
    /// The list in this very folder.
    pub fn new(store: &Store, folder: &Path) -> Self {
        let list = folder.join(LIST);
        let real = file::canonicalize(&list).unwrap_or_else(|_| list.clone());
        let shared = Checkout::of(&real).map_or_else(|| real.clone(), |checkout| checkout.in_main(&real));
        let record = store.root().join(format!("tasks/{}.json", Sha256::of_path(&shared).short()));
        Self { record, list, store: store.clone() }
    }

    /// Whether the two are copies of one list, in worktrees of one repository.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        self.record == other.record
    }

    /// Takes over the claims in another record, and removes that.
    pub fn absorb(&self, other: &Path) -> Result<()> {
        let Some(Claims { claims, .. }) = store::read_record(other)?.filter(|_| other != self.record) else {
            return Ok(());
        };
        self.change(|record| {
            let new = Vec::from_iter(claims.into_iter().filter(|claim| !record.claims.contains(claim)));
            record.claims.extend(new);
            Ok(())
        })?;
        Ok(std::fs::remove_file(other)?)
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
        record.lapsed.extend(record.claims.extract_if(.., |(_, seat)| !os::is_alive(*seat)));
        record.lapsed.drain(..record.lapsed.len().saturating_sub(MAX_LAPSED));
        Ok(record)
    }

    fn join(&self, record: &Claims) -> Result<Vec<Entry>> {
        let mut tasks = list::parse_unnumbered(&read_list(&self.list)?);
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
        for list in
            BTreeSet::from_iter(record.origins.iter().map(|origin| &origin.list).filter(|list| **list != self.list))
        {
            let is_its = |task: &Task| {
                record.origins.iter().any(|origin| origin.list == *list && origin.is_of(task, &self.list))
            };
            let theirs = parse(&file::read_text(list, MAX_BYTES).unwrap_or_default());
            for ticked in theirs.into_iter().filter(|task| task.done) {
                tasks
                    .iter_mut()
                    .filter(|task| is_its(task) && ticked.is_same_as(task))
                    .for_each(|task| task.done = true);
            }
        }
        let lists = BTreeSet::from_iter(record.origins.iter().map(|origin| &origin.list).chain([&self.list]));
        let reviews = Vec::from_iter(lists.into_iter().map(|list| (list, Reviews::read(&self.store, list))));
        let entry = |mut task: Task| {
            let origin = record.origins.iter().find(|origin| origin.is_of(&task, &self.list));
            let is_about_it = |(id, seat): &&(TaskName, SeatId)| {
                let is_of_other = |other: &Origin| (&other.id, other.seat) == (id, *seat) && Some(other) != origin;
                *id == task.id
                    && (origin.is_some_and(|origin| origin.seat == *seat) || !record.origins.iter().any(is_of_other))
            };
            let (claimed_by, is_ticked) = (record.claims.iter().find(is_about_it).map(|(_, seat)| *seat), task.done);
            let list = origin.map_or(&self.list, |origin| &origin.list);
            let failure =
                reviews.iter().filter(|(its, _)| *its == list).find_map(|(_, reviews)| reviews.failure_of(&task.id));
            task.done &= failure.is_none();
            let awaits_answer =
                !task.done && reviews.iter().any(|(its, reviews)| *its == list && reviews.asked.contains(&task.id));
            Entry {
                claimed_by,
                blocked: awaits_answer || failure.is_some_and(Failure::is_final),
                awaits_answer,
                is_ticked,
                task,
            }
        };
        Ok(tasks.into_iter().map(entry).collect())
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
        }
        Ok(result)
    }

    /// Claims the named task, or else the first free one. `None` if none is free.
    pub fn claim(&self, seat: SeatId, id: Option<&str>) -> Result<Option<Entry>> {
        let claimant = &Claimant::new(&self.store, seat, None);
        self.change(|record| {
            let entries = self.join(record)?;
            let chosen = id.map(|id| available_to(seat, find(&entries, id)?)).transpose()?;
            let Some(entry) = chosen.or_else(|| entries.iter().find(|entry| entry.is_free())) else { return Ok(None) };
            self.take(record, &entries, entry, claimant)?;
            Ok(Some(Entry { claimed_by: Some(seat), blocked: false, ..entry.clone() }))
        })
    }

    /// Claims as context-reset does. A named task need not be open, or even listed. With no id, it takes the first
    /// task that is free or that the claimant holds already.
    pub fn claim_as(&self, claimant: &Claimant, id: Option<&str>) -> Result<Claimed> {
        if id.is_some_and(|id| id.trim().is_empty()) {
            return Err(Error::refused("the task's id is empty", SEE_LIST));
        }
        self.change(|record| {
            let entries = if self.list.exists() { self.join(record)? } else { Vec::new() };
            let held = |entry: &Entry| entry.claimed_by.map(|seat| record.history.held(&entry.task.id, seat));
            let is_its = |entry: &Entry| !entry.task.done && held(entry).is_some_and(|held| claimant.holds(&held));
            let is_meant = |entry: &&Entry| id.map_or(entry.is_free() || is_its(entry), |id| entry.task.id.is(id));
            let entry = entries.iter().find(is_meant);
            let unlisted = || record.held().find(|held| id.is_some_and(|id| held.id.is(id)));
            if let Some(held) = entry.map_or_else(unlisted, held) {
                return Ok(Claimed::Already(held));
            }
            Ok(match (entry, id) {
                (Some(entry), _) => {
                    self.take(record, &entries, entry, claimant)?;
                    Claimed::Now(entry.task.id.clone())
                }
                (None, Some(id)) => {
                    self.begin(record, TaskName::given(id), claimant);
                    Claimed::Now(TaskName::given(id))
                }
                (None, None) => Claimed::NothingFree,
            })
        })
    }

    fn take(&self, record: &mut Claims, entries: &[Entry], entry: &Entry, claimant: &Claimant) -> Result<()> {
        self.note_ticks(record, entries);
        record.listed = entries.iter().map(|entry| entry.task.id.clone()).collect();
        let Task { id, text, .. } = entry.task.clone();
        record.origins.retain(|origin| !origin.is_of(&entry.task, &self.list) && origin.list.exists());
        record.origins.push(Origin { id: id.clone(), text, list: self.list.clone(), seat: claimant.seat });
        if entry.blocked {
            Reviews::change(&self.store, &self.list, |reviews| reviews.forgive(&id))?;
        }
        if entry.claimed_by.is_none() {
            self.begin(record, id, claimant);
        }
        Ok(())
    }

    fn begin(&self, record: &mut Claims, id: TaskName, claimant: &Claimant) {
        let (seat, session) = (claimant.seat, claimant.name().map(String::from));
        let lapsed = record.history.open().filter(|earlier| earlier.id == id && !os::is_alive(earlier.seat));
        lapsed.for_each(|earlier| earlier.end = Some(AttemptEnd::Lapsed));
        let chain = claimant.chain.clone();
        record.history.begin(Attempt { id: id.clone(), seat, session, chain, began: Time::now(), end: None });
        record.claims.push((id, seat));
    }

    /// Ends the attempts whose tasks are done. Nobody reports a tick, so its time is that of the list's last change.
    fn note_ticks(&self, record: &mut Claims, entries: &[Entry]) {
        let age = std::fs::metadata(&self.list).and_then(|list| list.modified()).ok().and_then(|at| at.elapsed().ok());
        let changed = Time::from_millis(Time::now().millis() - age.unwrap_or_default().as_millis() as i64);
        let is_done = |id: &TaskName| entries.iter().any(|entry| entry.task.id == *id && entry.task.done);
        for attempt in record.history.open().filter(|attempt| is_done(&attempt.id)) {
            attempt.end = Some(AttemptEnd::Ticked { at: changed.max(attempt.began) });
        }
    }

    /// Refuses a task that is not listed, or is done.
    pub fn check_open(&self, id: &str) -> Result<()> {
        not_done(find(&self.entries()?, id)?).map(drop)
    }

    pub fn held(&self) -> Result<Vec<Held>> {
        Ok(self.live_claims()?.held().collect())
    }

    /// Every claim that is remembered, oldest first.
    pub fn attempts(&self) -> Result<Vec<Attempt>> {
        let mut record = self.live_claims()?;
        let entries = self.join(&record).unwrap_or_default();
        self.note_ticks(&mut record, &entries);
        let lapsed = record.history.open().filter(|attempt| !os::is_alive(attempt.seat));
        lapsed.for_each(|attempt| attempt.end = Some(AttemptEnd::Lapsed));
        Ok(record.history.0)
    }

    /// Releases the named claim, or else all of the claimant's. `force` releases another's too.
    pub fn release(
        &self,
        claimant: &Claimant,
        id: Option<&str>,
        force: bool,
        status: Option<&str>,
    ) -> Result<Vec<TaskName>> {
        self.change(|record| {
            let released =
                Vec::from_iter(record.held().filter(|held| id.map_or(claimant.holds(held), |id| held.id.is(id))));
            if let Some(Held { id, seat, .. }) = released.iter().find(|held| !claimant.holds(held) && !force) {
                return Err(Error::refused(format!("process {} holds {id}", seat.pid), "--force releases it anyway."));
            }
            let entries = self.join(record).unwrap_or_default();
            self.note_ticks(record, &entries);
            let is_released = |id: &TaskName, seat| released.iter().any(|held| held.id == *id && held.seat == seat);
            record.claims.retain(|(id, seat)| !is_released(id, *seat));
            for attempt in record.history.open().filter(|attempt| is_released(&attempt.id, attempt.seat)) {
                attempt.end = Some(AttemptEnd::Released { at: Time::now(), status: status.map(String::from) });
            }
            Ok(released.into_iter().map(|held| held.id).collect())
        })
    }

    /// Moves a seat's claims to the one that takes its work over, also if they have lapsed. Returns those that another
    /// has taken since.
    pub fn hand_over(&self, from: SeatId, to: SeatId) -> Result<Vec<TaskName>> {
        if !self.record.exists() {
            return Ok(Vec::new());
        }
        self.change(|record| {
            let lapsed = Vec::from_iter(record.lapsed.extract_if(.., |(_, seat)| *seat == from).map(|(id, _)| id));
            let is_still_its =
                |id: &TaskName| record.origins.iter().any(|origin| (&origin.id, origin.seat) == (id, from));
            let (kept, lost): (Vec<_>, Vec<_>) = lapsed.into_iter().partition(is_still_its);
            record.claims.extend(kept.into_iter().map(|id| (id, from)));
            let seats = record
                .claims
                .iter_mut()
                .map(|(_, seat)| seat)
                .chain(record.origins.iter_mut().map(|origin| &mut origin.seat))
                .chain(record.history.0.iter_mut().map(|attempt| &mut attempt.seat));
            seats.filter(|seat| **seat == from).for_each(|seat| *seat = to);
            Ok(lost)
        })
    }

    /// The tasks that this seat has ticked and that have not been reviewed. It also notes which are open now, so that
    /// one which is ticked without a claim is seen too.
    pub fn ticked_by(&self, seat: SeatId) -> Result<Vec<TaskName>> {
        let record = self.live_claims()?;
        let entries = self.join(&record)?;
        Reviews::change(&self.store, &self.list, |reviews| {
            entries.iter().filter(|entry| !entry.is_ticked).for_each(|entry| reviews.note_open(&entry.task.id));
            let is_its = |entry: &Entry| {
                entry.claimed_by.map_or(
                    reviews.was_open(&entry.task.id) && !record.was_claimed_by_another(&entry.task, &self.list, seat),
                    |holder| holder == seat,
                )
            };
            let ticked = entries.iter().filter(|entry| entry.is_ticked && !entry.blocked && is_its(entry));
            ticked.map(|entry| entry.task.id.clone()).collect()
        })
    }

    /// Records how their check went: `failure` is the end of its output. Returns whether that closes them. The seat
    /// holds them until it does.
    pub fn note_review(&self, seat: SeatId, tasks: &[TaskName], failure: Option<&str>) -> Result<bool> {
        let review = |reviews: &mut Reviews| Vec::from_iter(tasks.iter().filter(|id| !reviews.note(id, failure)));
        let open = Reviews::change(&self.store, &self.list, review)?;
        self.change(|record| {
            let entries = self.join(record).unwrap_or_default();
            self.note_ticks(record, &entries);
            for attempt in record.history.open().filter(|it| tasks.contains(&it.id) && !open.contains(&&it.id)) {
                attempt.end = Some(AttemptEnd::Released { at: Time::now(), status: Some("blocked".into()) });
            }
            record.claims.retain(|(id, holder)| *holder != seat || !tasks.contains(id));
            record.claims.extend(open.iter().map(|id| ((*id).clone(), seat)));
            Ok(open.is_empty())
        })
    }

    /// Releases these claims of the seat's, and hands the tasks to nobody until the user has answered.
    pub fn set_aside_for_answer(&self, seat: SeatId, tasks: &[String]) -> Result<()> {
        for id in tasks {
            Reviews::change(&self.store, &self.list, |reviews| reviews.asked.push(TaskName::given(id)))?;
            self.release(&Claimant::new(&self.store, seat, None), Some(id), false, Some("blocked"))?;
        }
        Ok(())
    }

    /// Lets a task that was set aside be handed out again. Returns the seat that had it last.
    pub fn reopen(&self, id: &str) -> Result<Option<SeatId>> {
        let record = self.live_claims()?;
        let entries = self.join(&record)?;
        let task = &not_done(find(&entries, id)?)?.task;
        let origin = record.origins.iter().find(|origin| origin.is_of(task, &self.list));
        Reviews::change(&self.store, origin.map_or(&self.list, |origin| &origin.list), |reviews| {
            reviews.forgive(&task.id)
        })?;
        Ok(origin.map(|origin| origin.seat))
    }

    /// The tasks that are done, apart from those that another seat has claimed.
    pub fn finished_by(&self, seat: SeatId) -> Result<Vec<Task>> {
        let record = self.live_claims()?;
        let done = self.join(&record)?.into_iter().map(|entry| entry.task).filter(|task| task.done);
        Ok(done.filter(|task| !record.was_claimed_by_another(task, &self.list, seat)).collect())
    }

    /// The tasks whose last check here has failed.
    pub fn failures(&self) -> Vec<Failure> {
        Reviews::read(&self.store, &self.list).failures
    }
}

const SEE_LIST: &str = "`ctxswitch task status` lists the tasks.";

fn find<'a>(entries: &'a [Entry], id: &str) -> Result<&'a Entry> {
    entries
        .iter()
        .find(|entry| entry.task.id.is(id))
        .ok_or_else(|| Error::refused(format!("there is no task {id:?}"), SEE_LIST))
}

fn not_done(entry: &Entry) -> Result<&Entry> {
    if entry.task.done { Err(Error::refused(format!("{} is done", entry.task.id), SEE_LIST)) } else { Ok(entry) }
}

fn available_to(seat: SeatId, entry: &Entry) -> Result<&Entry> {
    match not_done(entry)?.claimed_by {
        Some(other) if other != seat => {
            Err(Error::refused(format!("process {} holds {}", other.pid, entry.task.id), SEE_LIST))
        }
        _ => Ok(entry),
    }
}
