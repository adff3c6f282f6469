//! The config for one kind of tool call, kept parsed. Reading TOML and compiling matchers would make every tool call
//! pay for every handler.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use ctxswitch_core::Time;
use ctxswitch_core::hash::Sha256;
use ctxswitch_core::seat::Flags;
use ctxswitch_core::store::{self, Format, Store};
use serde::{Deserialize, Serialize};

use crate::{Config, Matcher, project_file, trust, user_file};

/// A file that is younger could change again within one tick of the clock that stamps it.
const SETTLED: Duration = Duration::from_millis(50);

#[derive(Serialize, Deserialize)]
struct Entry {
    format: Format,
    /// What it was made from.
    sources: String,
    config: Config,
}

impl Config {
    /// Like [`Config::load`], but with only the handlers that match this event.
    pub fn load_for(store: &Store, project: &Path, flags: &Flags, event: &str, subject: Option<&str>) -> Self {
        let load = || {
            let mut config = Self::load(store, project, flags);
            config.handlers.retain(|handler| handler.matches(event, subject));
            // They have matched, so no later call need compile them.
            config.handlers.iter_mut().for_each(|handler| handler.matcher = Matcher::default());
            config
        };
        let files = [user_file(), project_file(project)];
        let [user, local] = files.each_ref().map(|file| file.metadata().ok());
        let trust = local.as_ref().and_then(|_| trust::folder(store).metadata().ok());
        let found = [user, local, trust];
        let changed = |file: &std::fs::Metadata| Time::from_millis(file.ctime() * 1000 + file.ctime_nsec() / 1_000_000);
        if found.iter().flatten().map(changed).max().is_none_or(|latest| Time::now().since(latest) < SETTLED) {
            return load();
        }
        let stamps = found.map(|file| file.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec())));
        let sources = serde_json::to_string(&(env!("CARGO_PKG_VERSION"), stamps, flags)).unwrap_or_default();
        let key = [files[0].as_os_str(), files[1].as_os_str(), event.as_ref(), subject.unwrap_or_default().as_ref()]
            .join("\0".as_ref());
        let path = store.root().join(format!("cache/{}.json", Sha256::of(key.as_encoded_bytes()).short()));
        if let Some(entry) = store::read_record::<Entry>(&path).ok().flatten().filter(|entry| entry.sources == sources)
        {
            return entry.config;
        }
        let entry = Entry { format: Format, sources, config: Self { origins: Default::default(), ..load() } };
        let _ = store::write_unsynced(&path, &entry);
        entry.config
    }
}
