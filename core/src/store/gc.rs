//! Expiry. Nothing goes that a session could still need.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Store, file};
use crate::error::Result;
use crate::reset::{self, Finding, Outcome, Request};
use crate::seat::SeatId;
use crate::{RequestId, SessionId, Time};

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Retention {
    /// Prompts and finished requests.
    pub records: Duration,
    pub audit: Duration,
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
            let _ = file::write_unsynced(&stamp, &serde_json::json!({"format": super::Format}));
        }
        is_due
    }

    /// What has expired. An unreadable record of a live seat is an error, because then nobody knows what is needed.
    pub fn expired(&self, keep: Retention) -> Result<Vec<PathBuf>> {
        let (mut sessions, mut needed) = (HashSet::new(), HashSet::new());
        for seat in self.live_seats()? {
            let seat = seat?;
            needed.extend(seat.request.into_iter().chain(seat.session.heir.map(|heir| heir.request)));
            sessions.insert(seat.session.id);
        }
        let mut expired = Vec::new();
        let mut requests = Vec::new();
        for id in self.request_ids()? {
            let folder = self.folder(&id);
            match self.request(&id) {
                Ok(request) => requests.push(request),
                // It was never published.
                Err(_) if !folder.request().exists() && age(folder.path()) > DAY => expired.push(folder.path().into()),
                Err(_) => {}
            }
        }
        let mut claims = HashSet::new();
        for request in &requests {
            let folder = self.folder(&request.id);
            let resumable =
                sessions.contains(&request.session) || request.transcript.as_ref().is_some_and(|path| path.exists());
            let kept =
                needed.contains(&request.id) || age(&folder.request()) < keep.records || self.is_unresolved(request)?;
            if kept || resumable {
                claims.insert(request.session.clone());
            }
            if kept {
                sessions.insert(request.session.clone());
            } else {
                expired.push(folder.path().into());
            }
        }
        let files = |dir: &str| {
            Ok::<_, std::io::Error>(file::names_in(&self.root.join(dir))?.into_iter().map({
                let dir = self.root.join(dir);
                move |name| (name.split('.').next().and_then(|stem| stem.parse::<SessionId>().ok()), dir.join(name))
            }))
        };
        for (session, path) in files("prompts")?
            .chain(files("inbox")?)
            .chain(files("links")?)
            .chain(files("requests")?.filter(|(_, path)| path.is_file()))
        {
            expired.extend(
                (session.is_some_and(|session| !sessions.contains(&session)) && age(&path) >= keep.records)
                    .then_some(path),
            );
        }
        for (session, path) in files("claims")? {
            let Some(session) = session.filter(|session| !claims.contains(session) && !sessions.contains(session))
            else {
                continue;
            };
            expired.extend((age(&path) >= keep.records && !self.claim_is_resumable(&session)).then_some(path));
        }
        let dead = self.seat_ids()?.into_iter().filter(|id| !SeatId::is_alive(*id)).map(|id| self.seat_path(id));
        expired.extend(
            dead.chain(files("cache")?.map(|(_, path)| path)).filter(|path| age(path) >= keep.records.min(DAY)),
        );
        expired.extend(files("audit")?.map(|(_, path)| path).filter(|path| age(path) >= keep.audit));
        Ok(expired)
    }

    /// Still running, or failed in a way that nobody has dealt with.
    fn is_unresolved(&self, request: &Request) -> Result<bool> {
        let id: &RequestId = &request.id;
        let recovered =
            |entry: &reset::Recovery| matches!(entry.finding, Finding::Submitted | Finding::AlreadySubmitted);
        Ok(match request.progress.end.as_ref().map(|end| end.outcome) {
            Some(Outcome::Resumed | Outcome::NotCleared) => false,
            _ => !self.folder(id).ack().exists() && !reset::recoveries(&self.folder(id))?.iter().any(recovered),
        })
    }

    /// A claim outlives its request, so it must then say by itself whether the session was used up.
    pub fn remove_expired(&self, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
            if path.is_dir() {
                self.close_claim(path)?;
                fs_err::remove_dir_all(path)?;
            } else {
                crate::error::optional(fs_err::remove_file(path))?;
            }
        }
        Ok(())
    }
}
