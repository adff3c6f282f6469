//! Reading, finding and appending to the logs of chains.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, PoisonError};

use ctxswitch_rules::Time;
use ctxswitch_rules::chain::{Chain, ChainId, Entry, Event};
use ctxswitch_rules::drive::{Logs, Sought};
use ctxswitch_rules::error::{Result, optional};
use ctxswitch_sys::file;

use crate::log::{self, Log};
use crate::root::Store;

/// More than can be added to while a tab opens.
const RECENT_LOGS: usize = 100;

impl Store {
    pub(crate) fn chain_dir(&self, id: &ChainId) -> PathBuf {
        self.root.join("chains").join(id.0.as_str())
    }

    pub fn log_path(&self, id: &ChainId) -> PathBuf {
        self.chain_dir(id).join("log.jsonl")
    }

    fn with_log<T>(&self, id: &ChainId, act: impl FnOnce(&Log<Chain>) -> Result<T>) -> Result<T> {
        let mut logs = self.logs.lock().unwrap_or_else(PoisonError::into_inner);
        let log = logs.entry(id.clone()).or_insert_with(|| Log::new(self.log_path(id), Chain::new(id.clone())));
        log.refresh().and_then(|()| act(log))
    }

    /// Each chain with the time at which its log was last added to, the latest first.
    pub(crate) fn chain_ids(&self) -> io::Result<Vec<(ChainId, Time)>> {
        let dated = |name: String| {
            let id = ChainId(name.try_into().ok()?);
            let modified = self.log_path(&id).metadata().ok()?.modified().ok()?;
            Some((id, Time::from(modified)))
        };
        let mut ids = Vec::from_iter(file::names_in(&self.root.join("chains"))?.into_iter().filter_map(dated));
        ids.sort_by_key(|(_, modified)| std::cmp::Reverse(*modified));
        Ok(ids)
    }

    /// The one way in which a log changes other than at its end: to take out what must not be kept. `change` may alter an
    /// entry, and says whether it stays.
    pub fn erase(&self, id: &ChainId, change: impl FnMut(&mut Entry) -> bool) -> Result<()> {
        let _lock = self.log_path(id).exists().then(|| file::lock_dir(&self.chain_dir(id))).transpose()?;
        self.with_log(id, |log| log.rewrite(change))
    }

    /// Adds entries with their own times, all or none, to a log that may be new.
    pub fn import(&self, id: &ChainId, entries: &[Entry]) -> Result<()> {
        let (_lock, path) = (file::lock_dir(&self.chain_dir(id))?, self.log_path(id));
        let mut bytes = optional(fs_err::read(&path))?.unwrap_or_default();
        let is_new = bytes.is_empty();
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        file::write_atomic(&path, &[bytes, log::lines_of(entries)?.into_bytes()].concat())?;
        // It expires as if it had been written then.
        if let Some(latest) = entries.iter().map(|entry| entry.at).max().filter(|_| is_new) {
            let modified = std::time::UNIX_EPOCH + latest.since(Time::default());
            fs_err::OpenOptions::new().write(true).open(&path)?.file().set_modified(modified)?;
        }
        Ok(file::sync_dir(&self.root.join("chains"))?)
    }
}

impl Logs for Store {
    fn chain(&self, id: &ChainId) -> Result<Arc<Chain>> {
        self.with_log(id, |log| Ok(log.state.clone()))
    }

    /// There is no index. A hook knows its chain, and what others look for is most often in a log that has just grown.
    fn find_chain(&self, sought: Sought<'_>) -> Option<Arc<Chain>> {
        let holding = |id: &ChainId| self.chain(id).ok().filter(|chain| sought.is_in(chain));
        let (own, mention) = match sought {
            Sought::Session(id) | Sought::NewSession(id) => (Some(ChainId(id.clone())), format!("\"{id}\"")),
            Sought::Request(id) => (None, format!("\"{id}\"")),
            Sought::Seat(id) => (None, serde_json::to_string(&id).ok()?),
        };
        let read_already = || {
            let logs = self.logs.lock().unwrap_or_else(PoisonError::into_inner);
            logs.values().find(|log| sought.is_in(&log.state)).map(|log| log.state.id.clone())
        };
        let mentions_it = |id: &ChainId| {
            std::fs::read(self.log_path(id))
                .is_ok_and(|bytes| memchr::memmem::find(&bytes, mention.as_bytes()).is_some())
        };
        let most = if matches!(sought, Sought::NewSession(_)) { RECENT_LOGS } else { usize::MAX };
        let latest = || self.chain_ids().into_iter().flatten().take(most).map(|(id, _)| id);
        let by_search = || latest().filter(mentions_it).find_map(|id| holding(&id));
        own.and_then(|own| holding(&own)).or_else(|| holding(&read_already()?)).or_else(by_search)
    }

    fn append(&self, id: &ChainId, decide: impl Fn(&Chain) -> Result<Vec<Event>>) -> Result<()> {
        if decide(&*self.chain(id)?)?.is_empty() {
            return Ok(());
        }
        let (lock, is_new) = (file::lock_dir(&self.chain_dir(id))?, !self.log_path(id).exists());
        let events = decide(&*self.chain(id)?)?;
        let (must_be_synced, now) = (events.iter().any(Event::must_be_synced), Time::now());
        let entries = Vec::from_iter(events.into_iter().map(|event| Entry::new(now, event)));
        let file = self.with_log(id, |log| Ok(log.append(&entries)?))?;
        if is_new {
            self.keep_out_of_git();
            [self.chain_dir(id), self.root.join("chains")].iter().try_for_each(|dir| file::sync_dir(dir))?;
        }
        drop(lock);
        Ok(if must_be_synced { file.sync_data() } else { Ok(()) }?)
    }

    fn remove_chain(&self, id: &ChainId) -> io::Result<()> {
        optional(fs_err::remove_dir_all(self.chain_dir(id))).map(drop)
    }
}
