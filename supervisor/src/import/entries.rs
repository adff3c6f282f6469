//! What format 1 holds of one chain, as the entries that its log lacks.

use std::path::PathBuf;

use ctxswitch_claude::transcript::TranscriptInputs;
use ctxswitch_rules::chain::{
    Chain, ChainId, Entry, Event, Happening, Launched, Parentage, Phase, Recovery, RequestEvent, Said, SessionEvent,
    Usage,
};
use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::handoff::Memory;
use ctxswitch_rules::place::{Nomination, SeatId};
use ctxswitch_rules::reset::Request;
use ctxswitch_rules::seat::Essentials;
use ctxswitch_rules::{RequestId, SessionId, Time};
use ctxswitch_store::{Logs, Seats, Store};
use serde::Deserialize;

use super::old::{OldFolder, record};
use super::seats::OldSeat;
use crate::handoff::messages::{self, Source};

#[derive(Deserialize)]
struct JournalLine {
    at: Time,
    #[serde(flatten)]
    happening: Happening,
}

#[derive(Deserialize)]
struct LastSaid {
    words: Option<String>,
    dialog: Option<String>,
}

#[derive(Deserialize)]
struct FirstCommit {
    commit: Option<String>,
}

#[derive(Deserialize)]
struct Started {
    seat: Result<SeatId, String>,
}

struct Writer<'a> {
    store: &'a Store,
    folder: &'a OldFolder<'a>,
    /// The fold of the log, and of `entries` after it.
    chain: Chain,
    entries: Vec<Entry>,
    /// The time of the latest entry, for those that have none of their own.
    at: Time,
}

pub fn of_chain(
    store: &Store,
    folder: &OldFolder<'_>,
    id: &ChainId,
    sessions: &[SessionId],
    seats: &[OldSeat],
) -> Result<Vec<Entry>> {
    let chain = Chain::clone(&*store.chain(id)?);
    let (is_new, began_at) = (chain.sessions.is_empty(), folder.records.get(id).and_then(|record| record.began_at));
    let mut writer = Writer { store, folder, chain, entries: Vec::new(), at: began_at.unwrap_or_default() };
    sessions.iter().for_each(|session| writer.add_session(session));
    if is_new {
        writer.add_process();
        for seat in
            seats.iter().filter(|old| sessions.contains(&old.session)).filter_map(|old| old.converted(id.clone()))
        {
            let boot_id = store.is_alive(seat.id).then(|| store.boot_id()).flatten();
            let takeover = writer.chain.takeover_by(&seat, boot_id.clone()).filter(|_| store.is_alive(seat.id));
            takeover.into_iter().for_each(|event| writer.add(seat.updated_at, event));
            // Whether one that has ended should be running is for its chain's record to say.
            let is_news =
                |event: &Event| store.is_alive(seat.id) || !matches!(event, Event::WorkUnderWay(_) | Event::Resumed);
            writer
                .chain
                .news_of(&seat, || boot_id, None)
                .into_iter()
                .filter(is_news)
                .for_each(|event| writer.add(seat.updated_at, event));
            writer.add(seat.updated_at, Event::SeatChanged(seat.id, Essentials::of(&seat).into()));
        }
        let is_at_rest = !writer.chain.is_unfinished();
        is_at_rest.then(|| writer.add(writer.at, Event::LetRest));
    }
    Ok(writer.entries)
}

impl Writer<'_> {
    fn add(&mut self, at: Time, event: Event) {
        self.at = self.at.max(at);
        self.chain.apply(Entry::new(at, event.clone()));
        self.entries.push(Entry::new(at, event));
    }

    fn add_session(&mut self, id: &SessionId) {
        let (folder, created_by) = (self.folder, self.folder.creators.get(id));
        let requests = Vec::from_iter(folder.requests_of.get(id).into_iter().flatten().map(|id| &folder.requests[id]));
        let mut events = Vec::new();
        if self.chain.sessions.get(id).is_none_or(|known| known.transcript.is_none() && !self.entries.is_empty()) {
            let known = folder
                .records
                .get(&self.chain.id)
                .and_then(|record| record.sessions.iter().find(|known| known.id == *id));
            // A clear stays in its project, and Claude Code keeps a project's transcripts together.
            let cleared = created_by.and_then(|id| folder.requests.get(id)).filter(|creator| creator.launch.is_none());
            let beside =
                cleared.and_then(|creator| Some(creator.transcript.as_ref()?.with_file_name(format!("{id}.jsonl"))));
            let transcript: Option<PathBuf> =
                known.and_then(|it| it.transcript.clone()).or(requests.first().and_then(|it| it.transcript.clone()));
            let tokens = known.and_then(|known| known.tokens).or(requests.last().and_then(|request| request.tokens));
            events.push(SessionEvent::Began(Parentage {
                created_by: created_by.cloned(),
                copy_of: None,
                planned_in: folder.planned_in(id),
            }));
            events.extend(transcript.or(beside).map(SessionEvent::TranscriptFound));
            events.push(SessionEvent::Measured(
                Usage { tokens, cost_usd: known.and_then(|known| known.cost_usd), tool_calls: 0 },
                None,
            ));
            if let Some(LastSaid { words, dialog }) = record(&folder.path("said", id, "json")) {
                events
                    .extend([SessionEvent::AgentSaid(words)].into_iter().chain(dialog.map(SessionEvent::DialogOpened)));
            }
            events.extend(folder.lines("said", id, "checkpoints.jsonl").into_iter().map(SessionEvent::Declared));
        }
        events.into_iter().for_each(|event| self.add(self.at, Event::Session(id.clone(), event)));
        let logged = Vec::from_iter(self.chain.said_in(id).iter().map(|said| (said.at, said.kind)));
        for said in folder
            .lines::<Said>("prompts", id, "jsonl")
            .into_iter()
            .filter(|said| !logged.contains(&(said.at, said.kind)))
        {
            self.add(said.at, Event::Session(id.clone(), SessionEvent::UserSaid(said)));
        }
        // That request may be in another chain, or its own record torn.
        created_by.into_iter().for_each(|creator| self.add_memory(creator, None));
        for request in requests {
            (!self.chain.requests.contains_key(&request.id)).then(|| self.add_request(request));
        }
    }

    fn add_request(&mut self, request: &Request) {
        let (id, folder) = (&request.id, self.store.folder(&request.id));
        let file = |name: &str| folder.path().join(name);
        self.add(request.created_at, Event::Requested(request.clone().into()));
        let events = [
            record(&file("stop.json")).map(RequestEvent::Stopped),
            record(&file("standing.json")).map(RequestEvent::WorkMarked),
            record(&file("started.json")).map(|Started { seat }| RequestEvent::TabStarted(seat)),
            record(&file("ack.json")).map(RequestEvent::Acknowledged),
            std::fs::read_to_string(file("rewritten.sha256"))
                .ok()
                .and_then(|hash| hash.parse().ok())
                .map(RequestEvent::Rewritten),
            file("taken-over.json").exists().then_some(RequestEvent::TakenOver),
            file("never-cleared.json").exists().then_some(RequestEvent::NeverCleared),
            request.progress.end.as_ref().map(|_| RequestEvent::Announced),
        ];
        let recoveries =
            record::<Vec<Recovery>>(&file("recovery.json")).into_iter().flatten().map(RequestEvent::Recovered);
        events
            .into_iter()
            .flatten()
            .chain(recoveries)
            .for_each(|event| self.add(self.at, Event::Request(id.clone(), event)));
        self.add_memory(id, Some(request));
    }

    /// Each request had a copy of all that its chain had said and learnt. Release 0.1.0 kept no lessons, and a copy can be
    /// torn, so what is lacking is gathered again.
    fn add_memory(&mut self, id: &RequestId, request: Option<&Request>) {
        let folder = self.store.folder(id);
        if self.chain.remembers(id) || !(folder.handoff().exists() || folder.path().join("words.json").exists()) {
            return;
        }
        let base = request.and_then(|request| request.parent.as_ref());
        let before = self.chain.memory_at(base);
        let gathered = || {
            let request = request.filter(|request| !self.chain.said_in(&request.session).is_empty())?;
            let mut inputs = TranscriptInputs::new(request.transcript.clone().unwrap_or_default());
            inputs.refresh();
            let source = Source {
                chain: &self.chain,
                session: &request.session,
                parent: base,
                number: request.number,
                inputs: &inputs,
                images: None,
            };
            messages::gather(self.store, before.words.clone(), source).ok()
        };
        let mut lacking = before.clone();
        lacking.words.incomplete = true;
        std::fs::read_to_string(folder.checkpoint())
            .iter()
            .flat_map(|json| Checkpoint::parse(json))
            .for_each(|it| lacking.learnt.learn(&it));
        let words = record(&folder.path().join("words.json")).or_else(gathered).unwrap_or(lacking.words);
        let memory = Memory { words, learnt: record(&folder.path().join("learnt.json")).unwrap_or(lacking.learnt) };
        self.add(self.at, self.chain.remember(id, base.filter(|base| self.chain.remembers(base)), &before, &memory));
    }

    fn add_process(&mut self) {
        let (folder, id, session) =
            (self.folder, self.chain.id.clone(), self.chain.sessions.last().map(|(id, _)| id.clone()));
        let session = session.unwrap_or(id.0.clone());
        for JournalLine { at, happening } in folder.lines("journals", &id.0, "jsonl") {
            self.add(at, Event::Happened(happening));
        }
        record(&folder.path("links", &id, "commit.json"))
            .into_iter()
            .for_each(|FirstCommit { commit }| self.add(self.at, Event::FirstCommit(commit)));
        let Some(old) = folder.records.get(&id) else {
            let Some(Request { seat, place, mode, route, .. }) =
                self.chain.requests.last().map(|(_, record)| record.request.clone())
            else {
                return;
            };
            let panes = Vec::from_iter(route.pane.map(|pane| Nomination { backend: route.backend, pane }));
            return self.add(
                self.at,
                Event::ProcessSeen(Launched { seat, boot_id: None, session, place, mode, panes }.into()),
            );
        };
        let (was, boot_id) = (&old.launched, old.boot_id.clone());
        let launched = Launched {
            seat: was.seat,
            boot_id,
            session,
            place: was.place.clone(),
            mode: was.mode.clone(),
            panes: was.panes.clone(),
        };
        let events = [
            Some(Event::ProcessSeen(launched.into())),
            old.restart.clone().map(|restart| Event::StartedAs(restart.into())),
            Some(Event::Labelled(old.labels.clone())),
            old.began_at.map(Event::WorkBegan),
            Some(Event::WorkUnderWay(old.should_run)),
            old.cut_short.map(Event::CutShort),
        ];
        events.into_iter().flatten().for_each(|event| self.add(self.at, event));
        let closed = old.left_at.filter(|_| old.phase != Phase::Died).map(|at| (at, Phase::Closed));
        for (at, phase) in old.phase_since.map(|at| (at, old.phase)).into_iter().chain(closed) {
            self.add(at, Event::Happened(Happening::Phase { phase }));
        }
    }
}
