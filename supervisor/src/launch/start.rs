//! Opening the tab, and seeing first the process and then the session come up.

use std::time::Duration;

use ctxswitch_claude::options::Options;
use ctxswitch_claude::settings::{Access, Layers, folder_trust};
use ctxswitch_claude::{process, screen, transcript};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::reset::{
    CALL_BUDGET, Cause, Event, FirstPrompt, Launch, OldSession, Reached, Reason, Records, Request, Stage, Started,
    tab_for,
};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{Backend, BackendError, Launcher, Multiplexer, Pane, Time, Turn, texts};
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::{boot, clock, os};
use ctxswitch_tasks::Board;

use super::heir;
use super::inheritance::Inheritance;
use super::retire::Retiring;
use crate::context::Context;
use crate::job::Job;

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

pub struct NewTab<'a> {
    pub context: &'a Context,
    pub launcher: Result<Box<dyn Launcher>, BackendError>,
    /// To see the new pane, where that can be done.
    pub multiplexer: Option<Box<dyn Multiplexer>>,
    /// What the tab runs. It reads the prompt from the request, so no text of anyone's passes through a terminal.
    pub command: Vec<String>,
}

fn failed(why: impl ToString) -> Reason {
    Reason::new(Cause::LaunchFailed, why.to_string())
}

impl Job<'_> {
    /// Starts the new session, if there is to be one, then ends the old one. `old_tab` is asked only if that is to be done.
    pub fn hand_over(
        mut self,
        backend: Box<dyn Backend>,
        mut request: Request,
        launch: &Launch,
        new_tab: NewTab<'_>,
        old_tab: impl FnOnce() -> Option<(Box<dyn Launcher>, Pane)>,
    ) -> Request {
        let store = self.store;
        let started = (!launch.opens_nothing).then(|| self.start_as_same_worker(&mut request, launch, new_tab));
        let tab = request.replaces_session().then(old_tab).flatten();
        let mut old = Retiring::new(backend, request.seat, tab, &request.place.claude_dir);
        let mut request = self.run(&mut old, request, started.map(Event::Launched));
        if launch.old == OldSession::EndAndClose
            && request.progress.stage() == Stage::Retired
            && let Err(why) = old.close_tab(&request.place.claude_dir)
        {
            request.progress.warning = Some(format!("the old tab stays open: {why}"));
            let _ = store.folder(&request.id).save(&request);
        }
        request
    }

    fn start_as_same_worker(
        &mut self,
        request: &mut Request,
        launch: &Launch,
        new_tab: NewTab<'_>,
    ) -> Result<(), Reason> {
        let (store, id) = (self.store, request.id.clone());
        let (inheritance, dropped) = heir::inheritance(new_tab.context, request, launch).map_err(failed)?;
        request.progress.dropped_options = dropped;
        // An option that lets the old process read the state folder may be among those.
        let settings =
            Layers::load(&launch.project, &request.place.claude_dir, Options::parse(inheritance.arguments.clone()));
        if let Some(barrier) =
            settings.barrier(Access::ReadHandoff, store).filter(|_| launch.prompt == FirstPrompt::Bootstrap)
        {
            return Err(failed(format!("{}. {}", barrier.problem, barrier.remedy.trim_end_matches('.'))));
        }
        inheritance.offer(store, id.as_str(), |_| self.start(request, launch, new_tab)).map_err(failed)?
    }

    fn start(&mut self, request: &mut Request, launch: &Launch, new_tab: NewTab<'_>) -> Result<(), Reason> {
        let launcher = new_tab.launcher.map_err(failed)?;
        let folder = self.store.folder(&request.id);
        request.progress.handoff_sha256 = Some(self.records.write_handoff(request).map_err(failed)?);
        self.store.link(&launch.session, request).map_err(failed)?;
        let deadline = boot::uptime() + launch.timeout.duration();
        let left = || deadline.since(boot::uptime());

        let tab = tab_for(&launch.project, new_tab.command, launch.route.beside.clone());
        let opened = launcher.open(&tab, left()).map_err(|error| failed(format!("no tab was opened: {error}")))?;
        request.progress.opened = Some(opened.clone());
        self.reach(request, Stage::Opened)?;

        let started = clock::poll(left(), || store::read_record::<Started>(&folder.started()).ok()?);
        let seat =
            started.ok_or_else(|| failed("Claude Code did not start in the new tab in time"))?.seat.map_err(failed)?;
        self.reach(request, Stage::Started)?;

        let at_trust_dialog = || Reason::new(Cause::TrustDialog, "the new session stopped at the folder trust dialog");
        let untrusted = folder_trust::is_trusted(&launch.project).is_ok_and(|trusted| !trusted);
        let transcript = || transcript::find(&request.place.claude_dir, &launch.session);
        let has_begun = || self.store.has_seat(claude_behind(self.store, request, seat)) || transcript().is_some();
        let working = clock::poll(left(), || {
            if !os::is_alive(seat) {
                return Some(Err(failed("Claude Code exited in the new tab")));
            } else if has_answered(self.store, request, launch, seat) {
                return Some(Ok(()));
            }
            let (multiplexer, pane) =
                new_tab.multiplexer.as_ref().zip(opened.pane.as_ref()).filter(|_| !has_begun())?;
            std::thread::sleep(Duration::from_millis(200));
            screen::is_trust_dialog(&multiplexer.view(pane, seat.pid, CALL_BUDGET).ok()?.screen)
                .then(|| Err(at_trust_dialog()))
        });
        let silent = || {
            if untrusted && !has_begun() {
                at_trust_dialog()
            } else if !has_begun() {
                failed(
                    "the new session gave no sign of life: it is at a dialog, or has neither our hooks nor a transcript",
                )
            } else {
                failed("the new session is up, but the model did not answer in time")
            }
        };
        working.unwrap_or_else(|| Err(silent())).map_err(|reason| abandon(self.store, request, seat, reason))?;
        note_working(self.store, request, launch, seat)
    }

    fn reach(&mut self, request: &mut Request, stage: Stage) -> Result<(), Reason> {
        request.progress.stages.push(Reached { stage, at: Time::now() });
        self.records.save(request).map_err(|error| Reason::new(Cause::Storage, error.to_string()))
    }
}

/// Only a reply from the model shows that it works: an API error leaves a process that looks fine.
fn has_answered(store: &Store, request: &Request, launch: &Launch, new: SeatId) -> bool {
    let by_hooks = |seat: Seat| {
        let session = &seat.session;
        session.counts.work > 0 || !session.tools.is_empty() || (session.counts.stops > 0 && session.turn == Turn::Over)
    };
    store.seat(claude_behind(store, request, new)).is_ok_and(by_hooks)
        || transcript::find(&request.place.claude_dir, &launch.session).is_some_and(|path| transcript::has_reply(&path))
}

/// The process that was started can be a wrapper round the one that runs the session.
fn claude_behind(store: &Store, request: &Request, started: SeatId) -> SeatId {
    let is_below = |seat: &SeatId| os::lineage(seat.pid).any(|ancestor| ancestor == started.pid);
    let recorded = store.live_seats().into_iter().flatten().flatten().map(|seat| seat.id);
    let registered = process::registered_pids(&request.place.claude_dir).into_iter().filter_map(os::seat_of);
    recorded.chain(registered).filter(is_below).min_by_key(|seat| os::lineage(seat.pid).count()).unwrap_or(started)
}

/// The old session goes on, so the new one must not wake up later and do the same work. One that the user has
/// spoken to is theirs.
fn abandon(store: &Store, request: &Request, new: SeatId, mut reason: Reason) -> Reason {
    let new = claude_behind(store, request, new);
    let is_users = store.seat(new).is_ok_and(|seat| seat.session.counts.user_inputs > 0);
    if request.replaces_session() && !is_users && os::is_alive(new) && os::terminate(new.pid).is_ok() {
        reason.detail += ", so it was ended";
    }
    reason
}

fn pass_claims(store: &Store, request: &Request, launch: &Launch, to: SeatId) {
    if launch.old != OldSession::Keep && !launch.is_foreign {
        let _ = Board::find(store, &launch.project).hand_over(request.seat, to);
    }
}

/// After the death of the supervisor that ran a launch: either the new session works, and is recorded so, or it ends.
pub fn settle_dead_launch(store: &Store, request: &mut Request, launch: &Launch, reason: Reason) -> Reason {
    let folder = store.folder(&request.id);
    if launch.opens_nothing || request.progress.reached(Stage::Working).is_some() {
        return reason;
    }
    // A tab that was opening at that moment gets time to say so. A later one finds the request ended.
    let started = clock::poll(Duration::from_secs(2), || store::read_record::<Started>(&folder.started()).ok()?);
    let Some(seat) = started.and_then(|started| started.seat.ok()) else { return reason };
    if !os::is_alive(seat) || !has_answered(store, request, launch, seat) {
        return abandon(store, request, seat, reason);
    }
    note_working(store, request, launch, seat).err().unwrap_or(reason)
}

/// The old session is retired by this record, so the work is not handed over unless it can be saved.
fn note_working(store: &Store, request: &mut Request, launch: &Launch, new: SeatId) -> Result<(), Reason> {
    let mut working = request.clone();
    working.progress.new_session = Some(launch.session.clone());
    working.progress.stages.push(Reached { stage: Stage::Working, at: Time::now() });
    if let Some(error) = store.folder(&request.id).save(&working).err().filter(|_| request.replaces_session()) {
        return Err(abandon(store, request, new, Reason::new(Cause::Storage, error.to_string())));
    }
    *request = working;
    pass_claims(store, request, launch, claude_behind(store, request, new));
    Ok(())
}
