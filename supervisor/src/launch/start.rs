//! Opening the tab, and seeing first the process and then the session come up.

use std::time::Duration;

use ctxswitch_claude::options::Options;
use ctxswitch_claude::settings::{Access, Layers, folder_trust};
use ctxswitch_claude::{process, screen, transcript};
use ctxswitch_rules::chain::Event;
use ctxswitch_rules::error::Error;
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::{
    CALL_BUDGET, Cause, FirstPrompt, Launch, Reached, Reason, Records, Request, Stage, tab_for,
};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{RequestId, Time, Turn, texts};
use ctxswitch_store::{Logs, Seats, Store};
use ctxswitch_sys::{boot, clock, os};

use super::heir;
use super::inheritance::Inheritance;
use crate::context::{self, Context};

/// Claude Code's arguments.
pub fn arguments(store: &Store, request: &Request, launch: &Launch, inherited: &Inheritance) -> Vec<String> {
    let prompt = match &launch.prompt {
        // One word alone could name a subcommand.
        FirstPrompt::Given(word) if !word.contains(char::is_whitespace) => format!("{word} "),
        FirstPrompt::Given(text) => text.clone(),
        _ => request
            .bootstrap(&store.folder(&request.id).handoff())
            .map(|line| line.to_string())
            .unwrap_or(texts::CARRY_ON_LINE.into()),
    };
    [vec!["--session-id".into(), launch.session.to_string()], inherited.arguments.clone(), vec!["--".into(), prompt]]
        .concat()
}

fn failed(why: impl ToString) -> Reason {
    Reason::new(Cause::LaunchFailed, why.to_string())
}

/// Returns the new process once it works.
pub(crate) fn start(context: &Context, request: &mut Request, records: &mut dyn Records) -> Result<SeatId, Reason> {
    let (store, id, launch) =
        (&context.store, request.id.clone(), &request.launch.clone().ok_or_else(|| failed("it is no launch"))?);
    let (inheritance, dropped) = heir::inheritance(context, request, launch).map_err(failed)?;
    request.progress.dropped_options = dropped;
    // An option that lets the old process read the state folder may be among those.
    let settings =
        Layers::load(&launch.project, &request.place.claude_dir, Options::parse(inheritance.arguments.clone()));
    if let Some(barrier) =
        settings.barrier(Access::ReadHandoff, store).filter(|_| launch.prompt == FirstPrompt::Bootstrap)
    {
        return Err(failed(format!("{}. {}", barrier.problem, barrier.remedy.trim_end_matches('.'))));
    }
    let started = inheritance.offer(store, id.as_str(), |_| open_tab(context, request, launch, records));
    (matches!(launch.prompt, FirstPrompt::Given(_)) && !context.config.keep_prompts).then(|| forget_prompt(store, &id));
    started.map_err(failed)?
}

/// It was in the log only for the tab to read.
fn forget_prompt(store: &Store, id: &RequestId) -> Result<(), Error> {
    store.erase(&store.chain_with(id)?.id, |entry| {
        if let Event::Requested(request) = &mut entry.event
            && let Some(launch) = request.launch.as_mut().filter(|_| request.id == *id)
        {
            launch.prompt = FirstPrompt::Given(String::new());
        }
        true
    })
}

fn open_tab(
    context: &Context,
    request: &mut Request,
    launch: &Launch,
    records: &mut dyn Records,
) -> Result<SeatId, Reason> {
    let (store, backends) = (&context.store, context.backends());
    let launcher = backends.launcher(&launch.route.launcher).map_err(failed)?;
    request.progress.handoff_sha256 = Some(records.write_handoff(request).map_err(failed)?);
    let mut reach = |request: &mut Request, stage| {
        request.progress.stages.push(Reached { stage, at: Time::now() });
        records.save(request).map_err(|error| Reason::new(Cause::Storage, error.to_string()))
    };
    let deadline = boot::uptime() + launch.timeout.duration();
    let left = || deadline.since(boot::uptime());

    // The tab reads the prompt from the request, so no text of anyone's passes through a terminal.
    let tab = tab_for(
        &launch.project,
        context::command_line(store, "enter", request.id.as_str()),
        launch.route.beside.clone(),
    );
    let opened = launcher.open(&tab, left()).map_err(|error| failed(format!("no tab was opened: {error}")))?;
    request.progress.opened = Some(opened.clone());
    reach(request, Stage::Opened)?;
    let started = clock::poll(left(), || store.request(&request.id).ok()?.tab.clone());
    let started = started.ok_or_else(|| failed("Claude Code did not start in the new tab in time"))?.map_err(failed)?;
    reach(request, Stage::Started)?;

    let at_trust_dialog = || Reason::new(Cause::TrustDialog, "the new session stopped at the folder trust dialog");
    let is_untrusted = folder_trust::is_trusted(&launch.project).is_ok_and(|trusted| !trusted);
    let has_begun = |new| store.has_seat(new) || transcript::find(&request.place.claude_dir, &launch.session).is_some();
    let multiplexer = backends.multiplexer(&launch.route.launcher).ok();
    let working = clock::poll(left(), || {
        let (new, has_answered) = successor_behind(store, request, started);
        if !os::is_alive(started) {
            return Some(Err(failed("Claude Code exited in the new tab")));
        } else if has_answered {
            return Some(Ok(new));
        }
        let (multiplexer, pane) = multiplexer.as_ref().zip(opened.pane.as_ref()).filter(|_| !has_begun(new))?;
        std::thread::sleep(Duration::from_millis(200));
        screen::is_trust_dialog(&multiplexer.view(pane, started.pid, CALL_BUDGET).ok()?.screen)
            .then(|| Err(at_trust_dialog()))
    });
    working.unwrap_or_else(|| match has_begun(successor_behind(store, request, started).0) {
        true => Err(failed("the new session is up, but the model did not answer in time")),
        false if is_untrusted => Err(at_trust_dialog()),
        false => Err(failed(
            "the new session gave no sign of life: it is at a dialog, or has neither our hooks nor a transcript",
        )),
    })
}

/// The process that runs the new session, round which the one that was `started` can be a wrapper. With it comes whether
/// the model has answered there: an API error leaves a process that looks fine.
pub(crate) fn successor_behind(store: &Store, request: &Request, started: SeatId) -> (SeatId, bool) {
    let is_below = |seat: &SeatId| os::lineage(seat.pid).any(|ancestor| ancestor == started.pid);
    let recorded = store.live_seats().into_iter().flatten().flatten().map(|seat| seat.id);
    let registered = process::registered_pids(&request.place.claude_dir).into_iter().filter_map(os::seat_of);
    let new =
        recorded.chain(registered).filter(is_below).min_by_key(|seat| os::lineage(seat.pid).count()).unwrap_or(started);
    let by_hooks = |Seat { session, .. }| {
        session.counts.work > 0 || !session.tools.is_empty() || (session.counts.stops > 0 && session.turn == Turn::Over)
    };
    let transcript = || transcript::find(&request.place.claude_dir, &request.launch.as_ref()?.session);
    (new, store.seat(new).is_ok_and(by_hooks) || transcript().is_some_and(|path| transcript::has_reply(&path)))
}
