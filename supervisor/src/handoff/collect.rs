//! Collecting what goes into a handoff.

use std::time::Duration;

use ctxswitch_claude::transcript::{self, Gap, TranscriptInputs};
use ctxswitch_claude::{settings, task_list};
use ctxswitch_rules::chain::{Chain, Happening};
use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::drive::Collected;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::handoff::{Git, Handoff, Memory};
use ctxswitch_rules::reset::{AckBy, FirstPrompt, Forced, Request, StopRecord};
use ctxswitch_rules::text;
use ctxswitch_store::{Seats, Store};
use ctxswitch_sys::{clock, file, os};

use super::messages::{self, Source};
use crate::context::Context;
use crate::project::{fingerprint, git};
use crate::session::access;

const TRANSCRIPT_LAG: Duration = Duration::from_millis(500);

const INCOMPLETE: &str = "so the user's words in the handoff may be incomplete";

/// What runs in the background, where no Stop has listed it.
fn listed_by_transcript(chain: &Chain, request: &Request) -> StopRecord {
    let Some(path) = &request.transcript else { return StopRecord::default() };
    // What a clear carried over was started in an earlier transcript.
    let parent = request.parent.as_ref().and_then(|id| chain.requests.get(id)).filter(|it| it.request.launch.is_none());
    let StopRecord { background, schedules, .. } = parent.and_then(|it| it.stop.clone()).unwrap_or_default();
    let carried = StopRecord { background, schedules, ..StopRecord::default() };
    let mut listed = carried.clone();
    clock::poll(TRANSCRIPT_LAG, || {
        listed = carried.clone();
        let is_awaited = request.launch.as_ref().is_some_and(|launch| launch.prompt != FirstPrompt::Bootstrap);
        (transcript::unfinished_work(path, &mut listed, "new-session") || !is_awaited).then_some(())
    });
    listed
}

/// With no Stop, the request can come before the transcript has the results of the last work.
fn await_last_results(store: &Store, request: &Request) {
    let session = store.seat(request.seat).ok().map(|seat| seat.session).filter(|it| it.id == request.session);
    if let Some((call, path)) = session.and_then(|it| it.last_work).zip(request.transcript.as_deref()) {
        clock::poll(TRANSCRIPT_LAG, || transcript::has_result(path, &call).then_some(()));
    }
}

/// The API's latest error, if the reset is for that.
fn refusal(chain: &Chain, request: &Request) -> Option<String> {
    request.forced.filter(|forced| *forced == Forced::Refused)?;
    chain
        .timeline
        .iter()
        .rev()
        .find_map(|(_, it)| if let Happening::Error { text } = it { Some(text.clone()) } else { None })
}

fn command(request: &Request, arguments: &[&str]) -> String {
    format!("{} {}", os::shell_program(access::program_for(&request.place)), text::shell_line(arguments))
}

/// `None` where the rules of an earlier `install` lack it, because the agent would then stop at a dialog.
fn recall_command(store: &Store, request: &Request) -> Option<String> {
    let layers = store
        .seat(request.seat)
        .ok()
        .filter(|seat| !seat.place.is_headless_run())
        .map(|seat| access::settings_of(&seat));
    let binary = access::program_for(&request.place);
    let allows =
        |name| settings::command_rules(binary, name).any(|rule| layers.iter().any(|layers| layers.allows(&rule)));
    let words = ["recall", "--state-dir", &store.root().to_string_lossy()];
    let is_usual = Store::locate(None).resolved().root() == store.root();
    (allows("recall") || !allows("ack")).then(|| command(request, &words[..if is_usual { 1 } else { 3 }]))
}

/// The digest of what the old session heard and did between its checkpoint and the clear.
fn late_work(request: &Request) -> Option<String> {
    let path = request.transcript.as_deref()?;
    // The totals are the last row that a session writes.
    clock::poll(TRANSCRIPT_LAG, || transcript::spending::totals(path));
    transcript::digest_after(path, request.transcript_length?).ok()
}

pub(super) fn collect(
    context: &Context,
    chain: &Chain,
    request: &Request,
    before: &Memory,
    inputs: &mut TranscriptInputs,
    is_late: bool,
) -> Result<Collected> {
    let (store, keep_prompts, session) = (&context.store, context.config.keep_prompts, &request.session);
    let late_work = is_late.then(|| keep_prompts.then(|| late_work(request)).flatten().unwrap_or_default());
    let folder = store.folder(&request.id);
    let checkpoint = Checkpoint::parse(&fs_err::read_to_string(folder.checkpoint())?)
        .map_err(|faults| Error::refused(format!("the checkpoint's copy is damaged: {faults}"), ""))?;
    let logged = chain.requests.get(&request.id).and_then(|record| record.stop.clone());
    let is_unlisted = logged.as_ref().map_or(request.launch.is_some(), |stop| stop.is_unlisted);
    let mut stop = logged.unwrap_or_default();
    is_unlisted.then(|| await_last_results(store, request));
    if is_late || is_unlisted {
        let StopRecord { background, schedules, .. } = listed_by_transcript(chain, request);
        (stop.background, stop.schedules, stop.is_unlisted) = (background, schedules, false);
    }

    inputs.refresh();
    // A launch from outside any session has no transcript to miss.
    let warning =
        inputs.gap.clone().filter(|_| request.transcript.is_some() || request.launch.is_none()).map(|gap| match gap {
            Gap::Missing => format!("the transcript is missing or empty, {INCOMPLETE}"),
            Gap::Unreadable(why) => format!("{why}, {INCOMPLETE}"),
        });
    let mut memory = before.clone();
    if keep_prompts {
        let source = Source {
            chain,
            session,
            parent: request.parent.as_ref(),
            number: request.number,
            inputs,
            images: Some(folder.path()),
        };
        memory.words = messages::gather(store, memory.words, source)?;
    }
    memory.words.incomplete |= warning.is_some() || !keep_prompts;
    let declared = chain
        .sessions
        .get(session)
        .into_iter()
        .flat_map(|session| &session.declared)
        .flat_map(|json| Checkpoint::parse(json));
    declared.chain([checkpoint.clone()]).for_each(|checkpoint| memory.learnt.learn(&checkpoint));
    memory.learnt.note_skills(inputs.skills.iter().cloned());
    if let Some(items) = task_list::open_items(&request.place.claude_dir, session).or(inputs.todos.clone()) {
        memory.learnt.open_items = items;
    }
    let transcript = request.transcript.as_ref().filter(|path| keep_prompts && path.is_file());
    let digest = transcript.and_then(|path| transcript::digest(path).ok());
    // It can be made again from the transcript, so it is not synced.
    digest.iter().try_for_each(|digest| file::write_unsynced(&folder.digest(), digest.as_bytes()))?;

    // Side by side, because each runs git while the agent waits.
    let dir = checkpoint.worktree.as_ref().or(request.cwd.as_ref());
    let (work, git) = std::thread::scope(|scope| {
        let state = std::thread::Builder::new().spawn_scoped(scope, || git::describe(dir?));
        let work = fingerprint::of(store, &request.place.project, request.cwd.as_deref(), &checkpoint);
        let first = chain.first_commit.clone().flatten();
        (work, state.ok().and_then(|thread| thread.join().ok()?).map(|state| Git { first, ..state }))
    });
    let ack = ["ack", "--request-id", request.id.as_str(), "--state-dir", &store.root().to_string_lossy()];
    let handoff = Handoff {
        request,
        folder: folder.path(),
        checkpoint: &checkpoint,
        stop: &stop,
        words: keep_prompts.then_some(&memory.words),
        learnt: &memory.learnt,
        git,
        last_command: transcript.and_then(|path| transcript::last_command(path)),
        refusal: refusal(chain, request),
        digest: digest.map(|_| folder.digest()),
        late_work,
        recall_command: recall_command(store, request),
        ack_command: (request.policy.ack == AckBy::Command && request.launch.is_none()).then(|| command(request, &ack)),
    };
    let rendered = handoff.render();
    Ok(Collected {
        files: [rendered.overflow, vec![(folder.handoff(), rendered.text)]].concat(),
        memory,
        work,
        unlisted: is_unlisted.then_some(stop),
        warning,
    })
}
