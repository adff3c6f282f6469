//! The files of format 1, and which chain each session was in.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use ctxswitch_rules::chain::{BootId, ChainId, CutShort, Labels, Phase, Said};
use ctxswitch_rules::error::{Result, optional};
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::place::{Mode, Nomination, Place, SeatId};
use ctxswitch_rules::reset::Request;
use ctxswitch_rules::restart::Restart;
use ctxswitch_rules::{RequestId, SessionId, Time};
use ctxswitch_store::{self as store, Logs, Sought, Store};
use ctxswitch_sys::file;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The files of each session, by their folder and what follows the id.
const OF_SESSION: [(&str, &str); 10] = [
    ("journals", "jsonl"),
    ("chains", "json"),
    ("prompts", "jsonl"),
    ("said", "json"),
    ("said", "checkpoints.jsonl"),
    ("claims", "json"),
    ("links", "fork.json"),
    ("links", "commit.json"),
    ("links", "start.json"),
    ("links", "json"),
];
/// The record comes last, since the others are found by it.
const OF_REQUEST: &str = "words.json learnt.json stop.json standing.json bootstrap.txt ack.json recovery.json recovery.lock \
    taken-over.json never-cleared.json started.json rewritten.sha256 offer lock helper.log request.json";

#[derive(Deserialize)]
pub struct OldChain {
    pub launched: OldProcess,
    pub boot_id: Option<BootId>,
    pub sessions: Vec<OldSession>,
    pub should_run: bool,
    pub cut_short: Option<CutShort>,
    pub restart: Option<Restart>,
    pub began_at: Option<Time>,
    #[serde(flatten)]
    pub labels: Labels,
    #[serde(default)]
    pub phase: Phase,
    pub phase_since: Option<Time>,
    pub left_at: Option<Time>,
}

#[derive(Deserialize)]
pub struct OldProcess {
    pub seat: SeatId,
    pub place: Place,
    pub mode: Option<Mode>,
    pub panes: Vec<Nomination>,
}

#[derive(Deserialize)]
pub struct OldSession {
    pub id: SessionId,
    pub transcript: Option<PathBuf>,
    pub created_by: Option<RequestId>,
    pub tokens: Option<Tokens>,
    pub cost_usd: Option<f64>,
}

/// A link, or the record of a fork.
#[derive(Deserialize)]
struct Link {
    request_id: Option<RequestId>,
    chain: Option<ChainId>,
    planned_in: Option<SessionId>,
}

pub struct OldFolder<'a> {
    store: &'a Store,
    pub records: HashMap<ChainId, OldChain>,
    pub requests: BTreeMap<RequestId, Request>,
    /// The requests of each session, oldest first.
    pub requests_of: HashMap<SessionId, Vec<RequestId>>,
    pub creators: HashMap<SessionId, RequestId>,
    /// For those whose chain is on record, in either format.
    chains: HashMap<SessionId, ChainId>,
    /// Oldest first within each chain, and some more than once.
    sessions: Vec<SessionId>,
}

/// A record that is torn says nothing.
pub fn record<T: DeserializeOwned>(path: &Path) -> Option<T> {
    store::read_record(path).ok()?
}

pub fn rename(record: &mut Value, old: &str, new: &str) {
    if let Some((fields, value)) =
        record.as_object_mut().and_then(|fields| fields.remove(old).map(|value| (fields, value)))
    {
        fields.insert(new.into(), value);
    }
}

pub fn request(store: &Store, id: &RequestId) -> Option<Request> {
    let mut request: Value = record(&store.folder(id).path().join("request.json"))?;
    rename(&mut request, "mark", "snapshot");
    request["snapshot"].as_object_mut()?.entry("carried_workers").or_insert(Value::Array(Vec::new()));
    Request::deserialize(request).ok()
}

fn remove(path: &Path) -> io::Result<()> {
    optional(fs_err::remove_file(path)).map(drop)
}

impl<'a> OldFolder<'a> {
    pub fn path(&self, dir: &str, id: impl std::fmt::Display, ending: &str) -> PathBuf {
        self.store.root().join(dir).join(format!("{id}.{ending}"))
    }

    pub fn lines<T: DeserializeOwned>(&self, dir: &str, id: &SessionId, ending: &str) -> Vec<T> {
        let bytes = std::fs::read(self.path(dir, id, ending)).unwrap_or_default();
        bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
    }

    fn ids_in(&self, dir: &str, ending: &str) -> Vec<SessionId> {
        let names = file::names_in(&self.store.root().join(dir)).unwrap_or_default();
        names.iter().filter_map(|name| name.strip_suffix(ending)?.parse().ok()).collect()
    }

    /// `seated` are the sessions that have a seat's record.
    pub fn read(store: &'a Store, seated: impl Iterator<Item = SessionId>) -> Result<Self> {
        let requests = store
            .request_ids()
            .unwrap_or_default()
            .into_iter()
            .filter_map(|id| Some((id.clone(), request(store, &id)?)));
        let (records, requests_of, creators, chains, sessions) = Default::default();
        let mut this = Self { store, requests: requests.collect(), records, requests_of, creators, chains, sessions };
        for id in this.ids_in("chains", ".json") {
            let Some(chain): Option<OldChain> = record(&this.path("chains", &id, "json")) else { continue };
            for session in &chain.sessions {
                this.creators.extend(session.created_by.clone().map(|request| (session.id.clone(), request)));
                this.chains.insert(session.id.clone(), ChainId(id.clone()));
                this.sessions.push(session.id.clone());
            }
            this.records.insert(ChainId(id), chain);
        }
        for (id, request) in &this.requests {
            this.requests_of.entry(request.session.clone()).or_default().push(id.clone());
            this.creators.extend(request.progress.new_session.clone().map(|session| (session, id.clone())));
            this.sessions.extend([&request.session].into_iter().chain(&request.progress.new_session).cloned());
        }
        for ending in ["fork.json", "json"] {
            for id in this.ids_in("links", &format!(".{ending}")) {
                let Some(Link { request_id, chain, .. }) = record(&this.path("links", &id, ending)) else { continue };
                // A launch links its session before that starts, and it may never have.
                let is_launched =
                    request_id.as_ref().and_then(|id| this.requests.get(id)).is_some_and(|it| it.launch.is_some());
                this.sessions.extend((!is_launched).then(|| id.clone()));
                this.chains.extend(chain.map(|chain| (id.clone(), chain)));
                this.creators.extend(request_id.map(|request| (id, request)));
            }
        }
        // The user may keep files of their own there.
        let spoken_to = this
            .ids_in("prompts", ".jsonl")
            .into_iter()
            .filter(|id| !this.lines::<Said>("prompts", id, "jsonl").is_empty());
        let others = Vec::from_iter(spoken_to.chain(seated));
        this.sessions.extend(others);
        if !this.sessions.is_empty() {
            for chain in store.chains_since(Time::default(), drop)? {
                this.chains.extend(chain.sessions.keys().map(|session| (session.clone(), chain.id.clone())));
            }
        }
        Ok(this)
    }

    /// Release 0.1.0 names no chain, and it is found by going back through the requests.
    pub fn chain_of(&self, session: &SessionId) -> ChainId {
        let earlier = |session: &&SessionId| {
            let request =
                self.requests.get(self.creators.get(*session).filter(|_| !self.chains.contains_key(*session))?)?;
            request.continues_chain().then_some(&request.session)
        };
        let earliest =
            std::iter::successors(Some(session), earlier).take(self.requests.len() + 1).last().unwrap_or(session);
        self.chains.get(earliest).cloned().unwrap_or_else(|| ChainId(earliest.clone()))
    }

    pub fn planned_in(&self, session: &SessionId) -> Option<SessionId> {
        record::<Link>(&self.path("links", session, "fork.json"))?.planned_in
    }

    /// Each with its sessions, oldest first.
    pub fn chains(&self) -> HashMap<ChainId, Vec<SessionId>> {
        let (mut chains, mut seen) = (HashMap::<_, Vec<_>>::new(), HashSet::new());
        for session in self.sessions.iter().filter(|session| seen.insert(*session)) {
            chains.entry(self.chain_of(session)).or_default().push(session.clone());
        }
        chains
    }

    pub fn remove(&self, id: &ChainId, sessions: &[SessionId], needed: &HashSet<&RequestId>) -> io::Result<()> {
        for session in [&id.0].into_iter().chain(sessions) {
            OF_SESSION.iter().try_for_each(|(dir, ending)| remove(&self.path(dir, session, ending)))?;
            for request in self.requests_of.get(session).into_iter().flatten().filter(|id| !needed.contains(id)) {
                OF_REQUEST
                    .split_whitespace()
                    .try_for_each(|name| remove(&self.store.folder(request).path().join(name)))?;
            }
        }
        Ok(())
    }

    /// What belongs to no chain. The settings that a launched session was given stay for as long as its chain does.
    pub fn remove_the_rest(&self) -> io::Result<()> {
        let is_hash = |id: &SessionId| id.as_str().chars().all(|c| c.is_ascii_hexdigit());
        let caches = self.ids_in("cache", ".json").into_iter().filter(is_hash).map(|id| self.path("cache", id, "json"));
        let locks = self
            .ids_in("locks", "")
            .into_iter()
            .filter(is_hash)
            .map(|id| self.store.root().join("locks").join(id.as_str()));
        let links = self.creators.keys().map(|id| self.path("links", id, "json"));
        let is_forgotten = |id: &SessionId| self.store.find_chain(Sought::Session(id)).is_none();
        let settings = self
            .ids_in("links", ".settings.json")
            .into_iter()
            .filter(is_forgotten)
            .map(|id| self.path("links", id, "settings.json"));
        caches.chain(locks).chain(links).chain(settings).try_for_each(|path| remove(&path))?;
        // Only one that is empty.
        for dir in ["prompts", "said", "claims", "links", "journals", "locks", "cache"] {
            let _ = std::fs::remove_dir(self.store.root().join(dir));
        }
        Ok(())
    }
}
