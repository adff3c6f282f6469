//! Expiry. Nothing goes that a session could still need.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_rules::chain::{Chain, ChainId};
use ctxswitch_rules::error::{Result, optional};
use ctxswitch_rules::reset::Launch;
use ctxswitch_rules::{RequestId, SessionId, Time, texts};
use ctxswitch_sys::{file, os};

use crate::record;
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
    /// Prompts and finished requests.
    pub records: Lifetime,
    pub audit: Lifetime,
}

fn age(path: &Path) -> Duration {
    path.symlink_metadata()
        .and_then(|file| file.modified())
        .map_or(Duration::ZERO, |time| Time::now().since(time.into()))
}

impl Store {
    /// True at most once a day, for whoever should then collect.
    pub fn take_gc_turn(&self) -> bool {
        let stamp = self.root.join("gc.json");
        // A new state folder has nothing to collect.
        let (is_new, is_due) = (!stamp.exists(), age(&stamp) > DAY);
        if is_new || is_due {
            let _ = record::write_mark(&stamp);
        }
        is_due
    }

    /// What has expired. An unreadable record of a live seat is an error, because then nobody knows what is needed.
    pub fn expired(&self, keep: Retention) -> Result<Vec<PathBuf>> {
        // The sessions and the requests whose records stay, however old they are.
        let (mut kept, mut needed) = (HashSet::new(), HashSet::new());
        for seat in self.live_seats()? {
            let seat = seat?;
            needed.extend(seat.request.into_iter().chain(seat.session.successor.map(|successor| successor.request)));
            kept.insert(seat.session.id);
        }
        let chains = self.chain_ids()?.into_iter().filter_map(|id| self.chain(&id).ok()?);
        for latest in chains.filter(Chain::is_unfinished).filter_map(|mut chain| chain.sessions.pop()) {
            needed.extend(latest.created_by.into_iter().chain(self.claimant(&latest.id).ok().flatten()));
            kept.insert(latest.id);
        }
        let mut expired = self.expired_requests(keep.records, &needed, &mut kept)?;
        let by_session = [
            ("prompts", "jsonl"),
            ("said", "json"),
            ("said", "jsonl"),
            ("inbox", "json"),
            ("links", "json"),
            ("requests", "md"),
            ("claims", "json"),
        ];
        for (dir, extension) in by_session {
            let is_spare = |session: SessionId| !kept.contains(&session);
            let old = self.older_than(keep.records, dir, extension)?;
            expired.extend(old.filter(|path| session_of(path).is_some_and(is_spare)));
        }
        let live_chains: HashSet<_> = kept.iter().map(|session| self.chain_path(&self.chain_of(session))).collect();
        let old_chains: HashSet<_> =
            self.older_than(keep.records, "chains", "json")?.filter(|path| !live_chains.contains(path)).collect();
        let has_chain = |path: &PathBuf| {
            session_of(path)
                .map(|id| self.chain_path(&ChainId(id)))
                .is_none_or(|chain| chain.exists() && !old_chains.contains(&chain))
        };
        expired.extend(self.older_than(keep.records, "journals", "jsonl")?.filter(|path| !has_chain(path)));
        expired.extend(old_chains);
        expired.extend(self.abandoned_posts()?);
        let brief = keep.records.min(Lifetime::For(DAY));
        let dead = self.seat_ids()?.into_iter().filter(|id| !os::is_alive(*id)).map(|id| self.seat_path(id));
        expired.extend(dead.filter(|path| brief.is_over(path)));
        // Release 0.1.0 keeps parsed config in `cache`.
        let is_ours =
            |path: &PathBuf| stem(path).is_some_and(|name| name.chars().all(|c| c.is_ascii_hexdigit() || c == '-'));
        let (cache, audit) = (self.older_than(brief, "cache", "json")?, self.older_than(keep.audit, "audit", "jsonl")?);
        expired.extend(cache.chain(audit).filter(is_ours));
        Ok(expired)
    }

    /// Only files of the kind that we put there, because the user can choose a folder that holds their own.
    fn older_than(&self, limit: Lifetime, dir: &str, extension: &str) -> Result<impl Iterator<Item = PathBuf>> {
        let dir = self.root.join(dir);
        let is_old =
            move |path: &PathBuf| path.extension() == Some(extension.as_ref()) && path.is_file() && limit.is_over(path);
        Ok(file::names_in(&dir)?.into_iter().map(move |name| dir.join(name)).filter(is_old))
    }

    /// Their folders, and the copies that launches left in projects. Adds to `kept` what the other requests need.
    fn expired_requests(
        &self,
        limit: Lifetime,
        needed: &HashSet<RequestId>,
        kept: &mut HashSet<SessionId>,
    ) -> Result<Vec<PathBuf>> {
        let mut expired = Vec::new();
        for id in self.request_ids()? {
            let folder = self.folder(&id);
            let Ok(request) = self.request(&id) else {
                let never_published = !folder.request().exists() && age(folder.path()) > DAY;
                expired.extend(never_published.then(|| folder.path().into()));
                continue;
            };
            if needed.contains(&id) || !limit.is_over(&folder.request()) || !self.is_resolved(&request)? {
                kept.insert(request.session);
                continue;
            }
            let is_unedited = |copy: &PathBuf| {
                let ours = if request.is_foreign() {
                    Ok(texts::state_from_another_project(request.note.as_deref()))
                } else {
                    folder.session_state()
                };
                ours.is_ok_and(|ours| std::fs::read(copy).is_ok_and(|found| found == ours.as_bytes()))
            };

            expired.extend(request.launch.as_ref().map(Launch::state_copy).filter(is_unedited));
            expired.push(folder.path().into());
        }
        Ok(expired)
    }

    pub fn remove_expired(&self, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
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

fn stem(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.split('.').next()
}

fn session_of(path: &Path) -> Option<SessionId> {
    stem(path)?.parse().ok()
}
