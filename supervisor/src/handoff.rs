//! A request's folder, as the supervisor uses it: collecting the handoff, saving progress, and looking for the ack.

use std::cell::RefCell;
use std::io;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use ctxswitch_claude::settings::{self, Access};
use ctxswitch_claude::task_list;
use ctxswitch_claude::transcript::{self, Gap, TranscriptInputs};
use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::handoff::{Git, Handoff};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::{AckBy, Cause, Reason, Records, Request, Stage, StopRecord};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{RequestId, text};
use ctxswitch_store::{self as store, Folder, Store};
use ctxswitch_sys::{clock, file, os};

use crate::ack::Ack;
use crate::context::{self, Context};
use crate::telemetry::SharedInputs;
use crate::words::Source;
use crate::{access, git, standstill, words};

const TRANSCRIPT_LAG: Duration = Duration::from_millis(500);
const MAX_COMMITS: usize = 20;
const INCOMPLETE: &str = "so the user's words in the handoff may be incomplete";

pub struct RequestRecords<'a> {
    store: &'a Store,
    id: RequestId,
    seat: SeatId,
    folder: Folder,
    binary: &'a Path,
    keep_prompts: bool,
    pub inputs: SharedInputs,
    warning: Option<String>,
}

impl<'a> RequestRecords<'a> {
    pub fn new(store: &'a Store, request: &Request, binary: &'a Path, keep_prompts: bool) -> Self {
        let (path, length) = (request.transcript.clone().unwrap_or_default(), request.transcript_length.unwrap_or(0));
        let inputs = Rc::new(RefCell::new(TranscriptInputs::at_least(path, length)));
        Self {
            store,
            id: request.id.clone(),
            seat: request.seat,
            folder: store.folder(&request.id),
            binary,
            keep_prompts,
            inputs,
            warning: None,
        }
    }

    fn listed_by_transcript(&self, request: &Request) -> StopRecord {
        let Some(path) = &request.transcript else { return StopRecord::default() };
        // What a clear carried over was started in an earlier transcript.
        let in_place = request.parent.iter().filter(|id| self.store.request(id).is_ok_and(|it| it.launch.is_none()));
        let carried = in_place.filter_map(|id| store::read_record(&self.store.folder(id).stop()).ok()?).next();
        let carried = StopRecord { last_reply: None, answer: None, ..carried.unwrap_or_default() };
        let mut listed = carried.clone();
        clock::poll(TRANSCRIPT_LAG, || {
            listed = carried.clone();
            let is_awaited = request.launch.is_some() && request.forced.is_none();
            (transcript::unfinished_work(path, &mut listed, "new-session") || !is_awaited).then_some(())
        });
        listed
    }

    /// `None` where the rules of an earlier `install` lack it, because the agent would then stop at a dialog.
    fn recall_command(&self, request: &Request) -> Option<String> {
        let layers = self
            .store
            .seat(request.seat)
            .ok()
            .filter(|seat| !seat.place.is_headless_run())
            .map(|seat| access::settings_of(&seat));
        let allows = |name| {
            settings::command_rules(self.binary, name).any(|rule| layers.iter().any(|layers| layers.allows(&rule)))
        };
        let words = ["recall", "--state-dir", &self.store.root().to_string_lossy()];
        let is_usual = Store::locate(None).resolved().root() == self.store.root();
        (allows("recall") || !allows("ack")).then(|| self.command(&words[..if is_usual { 1 } else { 3 }]))
    }

    fn command(&self, arguments: &[&str]) -> String {
        format!("{} {}", os::shell_program(self.binary), text::shell_line(arguments))
    }

    /// `late_work` is for a session that went on after its checkpoint.
    fn collect(&mut self, request: &Request, late_work: Option<String>) -> Result<Sha256> {
        let (store, folder) = (self.store, &self.folder);
        let checkpoint = Checkpoint::parse(&fs_err::read_to_string(folder.checkpoint())?)
            .map_err(|faults| Error::refused(format!("the checkpoint's copy is damaged: {faults}"), ""))?;
        let before_stop =
            || (request.launch.is_some() || request.forced.is_some()).then(|| self.listed_by_transcript(request));
        let mut stop: StopRecord = store::read_record(&folder.stop())?.or_else(before_stop).unwrap_or_default();
        let is_rewrite = late_work.is_some();
        if is_rewrite {
            let StopRecord { background, schedules, .. } = self.listed_by_transcript(request);
            (stop.background, stop.schedules) = (background, schedules);
        }
        let mut inputs = self.inputs.borrow_mut();
        inputs.refresh();
        // A launch from outside any session has no transcript to miss.
        let gap = inputs.gap.clone().filter(|_| request.transcript.is_some() || request.launch.is_none());
        self.warning = gap.map(|gap| match gap {
            Gap::Missing => format!("the transcript is missing or empty, {INCOMPLETE}"),
            Gap::Unreadable(why) => format!("{why}, {INCOMPLETE}"),
        });
        let (session, parent, images) = (&request.session, request.parent.as_ref(), Some(folder.path()));
        let gather =
            || words::gather(store, Source { session, parent, number: request.number, inputs: &inputs, images });
        let mut words = self.keep_prompts.then(gather).transpose()?;
        words.iter_mut().for_each(|words| words.incomplete |= self.warning.is_some());
        let digest = request
            .transcript
            .as_ref()
            .filter(|path| self.keep_prompts && path.is_file())
            .and_then(|path| transcript::digest(path).ok());
        // It can be made again from the transcript, so it is not synced.
        digest.iter().try_for_each(|digest| file::write_unsynced(&folder.digest(), digest.as_bytes()))?;
        let mut learnt = store.learnt(parent, session);
        learnt.learn(&checkpoint);
        learnt.note_skills(inputs.skills.iter().cloned());
        if let Some(items) = task_list::open_items(&request.place.claude_dir, session).or(inputs.todos.clone()) {
            learnt.open_items = items;
        }
        let state = store.root().to_string_lossy();
        let ack = ["ack", "--request-id", request.id.as_str(), "--state-dir", &state];
        // Side by side, because each runs git while the agent waits.
        let git = std::thread::scope(|scope| {
            let _ = std::thread::Builder::new().spawn_scoped(scope, || standstill::record(store, request, &checkpoint));
            let dir = checkpoint.worktree.as_ref().or(request.cwd.as_ref())?;
            let commits = std::thread::Builder::new().spawn_scoped(scope, || {
                git::commits_since(dir, store.first_commit(&store.chain_of(session))?, request.created_at, MAX_COMMITS)
            });
            let state = git::describe(dir)?;
            Some(Git { commits: commits.ok().and_then(|thread| thread.join().ok()?).unwrap_or_default(), ..state })
        });
        let handoff = Handoff {
            request,
            folder: folder.path(),
            checkpoint: &checkpoint,
            stop: &stop,
            words: words.as_ref(),
            learnt: &learnt,
            git,
            digest: digest.map(|_| folder.digest()),
            late_work,
            recall_command: self.recall_command(request),
            ack_command: (request.policy.ack == AckBy::Command && request.launch.is_none()).then(|| self.command(&ack)),
        };
        let rendered = handoff.render();
        let carried = words.as_ref().map(serde_json::to_string).transpose().map_err(io::Error::from)?;
        let mut files = rendered.overflow;
        files.extend(carried.map(|json| (folder.words(), json)));
        files.push((folder.learnt(), serde_json::to_string(&learnt).map_err(io::Error::from)?));
        files.extend(is_rewrite.then(|| (folder.rewritten(), Sha256::of(&rendered.text).to_string())));
        files.push((folder.handoff(), rendered.text.clone()));
        file::write_together(&Vec::from_iter(files.iter().map(|(path, text)| (path.as_path(), text.as_bytes()))))?;
        Ok(Sha256::of(rendered.text))
    }
}

/// Writes the handoff again, with all that the old session heard and did between its checkpoint and the clear.
pub(crate) fn rewrite(context: &Context, request: &Request) -> Result<()> {
    let keep_prompts = context.config.keep_prompts;
    let late_work = request.transcript.as_deref().filter(|_| keep_prompts).and_then(|path| {
        // The totals are the last row that a session writes.
        clock::poll(TRANSCRIPT_LAG, || transcript::spending::totals(path));
        transcript::digest_after(path, request.transcript_length?).ok()
    });
    let mut records = RequestRecords::new(&context.store, request, context::binary(), keep_prompts);
    records.collect(request, Some(late_work.unwrap_or_default())).map(drop)
}

impl Records for RequestRecords<'_> {
    fn save(&mut self, request: &Request) -> io::Result<()> {
        self.folder.save(request)
    }

    fn write_handoff(&mut self, request: &Request) -> Result<Sha256, String> {
        let sha256 =
            self.collect(request, None).map_err(|error| format!("the handoff could not be written: {error}"))?;
        if let Some(launch) = &request.launch {
            let warning = crate::state_file::write(launch, &self.folder, request.note.as_deref())
                .map_err(|error| error.to_string())?;
            self.warning = self.warning.take().or(warning);
        }
        Ok(sha256)
    }

    fn handoff_warning(&self) -> Option<String> {
        self.warning.clone()
    }

    fn verify(&mut self, request: &Request) -> Result<(), Reason> {
        self.folder.verify(request)?;
        // The settings can change between the ask and the clear.
        let is_before_clear = request.launch.is_none() && request.progress.stage() < Stage::ClearIntent;
        let Some(seat) = is_before_clear.then(|| self.store.seat(self.seat).ok()).flatten() else { return Ok(()) };
        access::check(self.store, &seat, &[Access::ReadHandoff])
            .map_err(|barrier| Reason::new(Cause::Storage, Error::from(barrier).in_full().trim_end_matches('.')))
    }

    fn acknowledged(&mut self) -> bool {
        let in_seat =
            |seat: Seat| seat.session.successor_of(&self.id).is_some_and(|successor| successor.is_acknowledged);
        store::read_record::<Ack>(&self.folder.ack()).is_ok_and(|ack| ack.is_some())
            || self.store.seat(self.seat).is_ok_and(in_seat)
    }
}
