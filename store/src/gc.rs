//! Expiry. Nothing goes that a session could still need.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::drive::{Logs, Seats};
use ctxswitch_rules::error::{Result, optional};
use ctxswitch_rules::reset::{Launch, Request};
use ctxswitch_rules::{RequestId, SessionId, Time, texts};
use ctxswitch_sys::file;

use crate::notes::NOTES;
use crate::post::{POST, RELIEF};
use crate::record;
use crate::requests::HOLDS;
use crate::root::Store;

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lifetime {
    For(Duration),
    Forever,
}

impl Lifetime {
    fn is_over(self, path: &Path) -> bool {
        Self::For(age(path)) >= self
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Retention {
    /// Chains and finished requests.
    pub records: Lifetime,
    pub audit: Lifetime,
}

#[derive(Default)]
pub struct Expiry {
    pub paths: Vec<PathBuf>,
    /// The chains that stay, each with those of its requests that go.
    trimmed: Vec<(Arc<Chain>, HashSet<RequestId>)>,
}

fn age(path: &Path) -> Duration {
    path.symlink_metadata()
        .and_then(|file| file.modified())
        .map_or(Duration::ZERO, |time| Time::now().since(time.into()))
}

fn stem(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()?.split('.').next()).unwrap_or_default()
}

impl Store {
    /// True at most once a day, for whoever should then collect.
    pub fn take_gc_turn(&self) -> bool {
        let stamp = self.root.join("gc.json");
        // A new state folder has nothing to collect.
        let (is_new, is_due) = (!stamp.exists(), age(&stamp) > DAY);
        (is_new || is_due).then(|| record::write_mark(&stamp));
        is_due
    }

    /// A live seat or a log that cannot be read is an error, because then nobody knows what is needed.
    pub fn expired(&self, keep: Retention) -> Result<Expiry> {
        let (mut expiry, mut live) = (Expiry::default(), HashSet::new());
        // The sessions and the requests whose files stay, however old they are.
        let (mut sessions, mut requests, mut images) = (HashSet::new(), HashSet::new(), HashSet::new());
        for seat in self.live_seats()? {
            let seat = seat?;
            requests.extend(seat.request.into_iter().chain(seat.session.successor.map(|successor| successor.request)));
            live.insert(seat.session.chain);
            sessions.insert(seat.session.id);
        }
        let chains = self.chain_ids()?.iter().map(|(id, _)| self.chain(id)).collect::<Result<Vec<_>>>()?;
        for chain in chains.iter().filter(|chain| chain.is_unfinished() || chain.awaits_answer()) {
            let claimant = chain.claimant_of(&chain.current).map(|record| &record.request.id);
            requests.extend(claimant.into_iter().chain(chain.creator_of(&chain.current)).cloned());
            live.insert(chain.id.clone());
        }

        for shift in self.shifts()? {
            let has_work_left = shift.is_open() || shift.active().next().is_some();
            live.extend(shift.active().flat_map(|(_, task)| task.attempt.chains.clone()));
            expiry.paths.extend(
                (!has_work_left && keep.records.is_over(&self.shift_log(&shift.id))).then(|| self.shift_dir(&shift.id)),
            );
        }

        let mut gone = HashSet::new();
        for chain in chains {
            let is_over = |id: &RequestId| {
                !requests.contains(id)
                    && keep.records.is_over(&self.folder(id).checkpoint())
                    && !self.is_running(id).unwrap_or(true)
            };
            let (over, kept): (Vec<_>, Vec<_>) =
                chain.requests.values().partition(|it| chain.is_done_with(it) && is_over(&it.request.id));
            expiry.paths.extend(over.iter().filter_map(|record| self.unedited_copy(&record.request)));
            requests.extend(kept.iter().map(|record| record.request.id.clone()));
            let over = HashSet::from_iter(over.iter().map(|record| record.request.id.clone()));
            gone.extend(over.iter().cloned());
            if kept.is_empty() && !live.contains(&chain.id) && keep.records.is_over(&self.log_path(&chain.id)) {
                expiry.paths.push(self.chain_dir(&chain.id));
                continue;
            }
            sessions.extend(kept.iter().map(|record| &record.request.session).chain([&chain.current]).cloned());
            images.extend(chain.images().cloned());
            expiry.trimmed.extend((!over.is_empty()).then_some((chain, over)));
        }

        for id in self.request_ids()?.into_iter().filter(|id| !requests.contains(id)) {
            let folder = self.folder(&id);
            let files = Vec::from_iter(
                file::names_in(folder.path()).into_iter().flatten().map(|name| folder.path().join(name)),
            );
            // One that no log names was never made, has only images left, or has yet to be imported.
            let is_orphan = || age(folder.path()) > DAY && keep.records.is_over(folder.path());
            match files.iter().any(|file| images.contains(file)) {
                _ if !(gone.contains(&id) || is_orphan()) => {}
                true => expiry.paths.extend(files.into_iter().filter(|file| !images.contains(file))),
                false => expiry.paths.push(folder.path().into()),
            }
        }
        let is_spare =
            |path: &PathBuf| stem(path).parse::<SessionId>().is_ok_and(|session| !sessions.contains(&session));
        for (dir, extension) in [("inbox", "json"), ("launches", "json"), ("requests", "md")] {
            expiry.paths.extend(self.older_than(keep.records, dir, extension)?.filter(is_spare));
        }
        expiry.paths.extend(self.abandoned_in_run()?);
        let dead = self.seat_ids()?.into_iter().filter(|id| !self.is_alive(*id)).map(|id| self.seat_path(id));
        expiry.paths.extend(dead.filter(|path| keep.records.min(Lifetime::For(DAY)).is_over(path)));
        let is_date = |path: &PathBuf| stem(path).chars().all(|c| c.is_ascii_digit() || c == '-');
        expiry.paths.extend(self.older_than(keep.audit, "audit", "jsonl")?.filter(is_date));
        Ok(expiry)
    }

    /// The files that killed processes and ended seats have left.
    fn abandoned_in_run(&self) -> Result<Vec<PathBuf>> {
        let dir = self.root.join("run");
        let is_abandoned = |name: &String| match name.split_once('.') {
            Some((seat, POST | RELIEF | NOTES)) => {
                seat.parse().is_ok_and(|seat| !self.is_alive(seat) && !self.is_supervised(seat))
            }
            kind => {
                kind.is_some_and(|(_, kind)| HOLDS.contains(&kind)) && !file::is_locked(&dir.join(name)).unwrap_or(true)
            }
        };
        Ok(file::names_in(&dir)?.into_iter().filter(is_abandoned).map(|name| dir.join(name)).collect())
    }

    /// Only files of the kind that we put there, because the user can choose a folder that holds their own.
    fn older_than(&self, limit: Lifetime, dir: &str, extension: &str) -> Result<impl Iterator<Item = PathBuf>> {
        let dir = self.root.join(dir);
        let is_old =
            move |path: &PathBuf| path.extension() == Some(extension.as_ref()) && path.is_file() && limit.is_over(path);
        Ok(file::names_in(&dir)?.into_iter().map(move |name| dir.join(name)).filter(is_old))
    }

    /// The copy that a launch has left in its project, unless somebody has changed it.
    fn unedited_copy(&self, request: &Request) -> Option<PathBuf> {
        let copy = request.launch.as_ref().map(Launch::state_copy)?;
        let foreign = request.is_foreign().then(|| texts::state_from_another_project(request.note.as_deref()));
        let ours = foreign.or_else(|| self.folder(&request.id).session_state().ok())?;
        (std::fs::read(&copy).ok()? == ours.as_bytes()).then_some(copy)
    }

    pub fn remove_expired(&self, expiry: &Expiry) -> Result<()> {
        for (chain, requests) in &expiry.trimmed {
            let stays = chain.outliving(requests.clone());
            self.erase(&chain.id, |entry| stays(&entry.event))?;
        }
        for path in &expiry.paths {
            if path.is_dir() {
                fs_err::remove_dir_all(path)?;
            } else if path.starts_with(&self.root) {
                optional(fs_err::remove_file(path))?;
            } else {
                // A launch's copy, in a folder of its own. A project that cannot be written must not hold up the rest.
                let folder = path.parent().filter(|_| std::fs::remove_file(path).is_ok());
                let is_spent = |folder: &&Path| {
                    file::names_in(folder).is_ok_and(|names| names.iter().all(|name| name == ".gitignore"))
                };
                folder.filter(is_spent).map(std::fs::remove_dir_all);
            }
        }
        Ok(())
    }
}
