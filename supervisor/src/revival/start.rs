//! Opening the tab in which a chain goes on.

use std::cell::RefCell;
use std::path::PathBuf;

use ctxswitch_claude::{service, transcript};
use ctxswitch_rules::chain::{Chain, ChainId, Event};
use ctxswitch_rules::drive::{self, Action, Asked, World};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::notice::{Notice, Topic};
use ctxswitch_rules::reset::TabRoute;
use ctxswitch_rules::restart::Restart;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::Errand;
use ctxswitch_rules::{SessionId, texts};
use ctxswitch_store::{Logs, Store};
use ctxswitch_sys::{clock, file, os};
use serde::Serialize;

use super::same_worker::{Source, Worker, same_worker};
use crate::context::Context;
use crate::launch::worker_tab::WorkerTab;
use crate::launch::{AsStarted, Destination, NewTab};

#[derive(Serialize)]
pub struct Resumed {
    pub chain_id: ChainId,
    pub project: Option<PathBuf>,
    /// What Claude Code is given besides the session.
    pub options: Vec<String>,
    /// What it had, and does not get.
    pub dropped_options: Vec<String>,
    #[serde(flatten)]
    pub action: Action,
}

/// For the `resume` command, with more `options` for Claude Code. `warn` hears of each option that is dropped, before the
/// agent works.
pub fn resume(store: &Store, chain: &Chain, asked: Asked, options: &[String], warn: impl Fn(&str)) -> Resumed {
    let (place, given) = (&chain.launched.place, RefCell::default());
    let started = Context::for_place(store, place).checked().and_then(|context| {
        drive::resume(&context, &chain.id, asked, &|chain, restart| {
            let worker = match same_worker(&context, chain, restart, &Source::Record(options)) {
                Ok(worker) => worker,
                Err(why) => return Ok(Action::Refused(why)),
            };
            given.replace((worker.inheritance.arguments.clone(), worker.dropped.clone()));
            lacks(&worker)
                .filter(|_| !asked.dry_run)
                .iter()
                .for_each(|what| warn(&format!("{:.8} {what}", chain.id.to_string())));
            launch(
                &context,
                chain,
                worker,
                vec![context.backends().tab_route(os::own_pid())],
                Errand::Resume,
                asked.dry_run,
            )
        })
    });
    let ((options, dropped_options), action) =
        (given.into_inner(), started.unwrap_or_else(|error| Action::Failed(error.to_string())));
    Resumed { chain_id: chain.id.clone(), project: Some(place.project.clone()), options, dropped_options, action }
}

/// Starts a chain's process again however that has ended, with the line of this errand as its prompt.
pub(crate) fn reopen(context: &Context, id: &ChainId, errand: Errand, options: &[String]) -> Result<Action> {
    context.check_config()?;
    drive::reopen(context, id, &|chain, restart| {
        let routes = vec![context.backends().tab_route(os::own_pid())];
        let worker = same_worker(context, chain, restart, &Source::Record(options));
        worker
            .map_or_else(|why| Ok(Action::Refused(why)), |worker| launch(context, chain, worker, routes, errand, false))
    })
}

fn lacks(worker: &Worker) -> Option<String> {
    (!worker.dropped.is_empty()).then(|| format!("is started again without {}", worker.dropped.join(", ")))
}

/// For the supervisor of a process that has crashed.
pub(crate) fn revive(
    context: &Context,
    chain: &Chain,
    restart: &Restart,
    memory: Option<(&AsStarted, &Seat)>,
) -> Result<Action> {
    let (backends, source) =
        (context.backends(), memory.map_or(Source::Record(&[]), |(started, seat)| Source::Memory(started, seat)));
    let routes =
        backends.route_near(&chain.launched.panes).into_iter().chain([backends.tab_route(os::own_pid())]).collect();
    same_worker(context, chain, restart, &source).map_or_else(
        |why| Ok(Action::Refused(why)),
        |worker| launch(context, chain, worker, routes, Errand::Resume, false),
    )
}

pub(crate) fn has_session_to_go_on_in(store: &Store, chain: &Chain) -> bool {
    session_arguments(store, chain, true).is_ok()
}

/// A session that was cleared and has said nothing since cannot be resumed, so another takes its place.
fn session_arguments(store: &Store, chain: &Chain, dry_run: bool) -> Result<[String; 2]> {
    let (latest, claude_dir) = (&chain.current, &chain.launched.place.claude_dir);
    let transcript = transcript::find(claude_dir, latest).filter(|path| transcript::has_conversation(path));
    match (transcript, chain.creator_of(latest)) {
        (Some(path), creator)
            if creator.is_none() || !chain.said_in(latest).is_empty() || transcript::has_reply(&path) =>
        {
            Ok(["--resume".into(), latest.to_string()])
        }
        (_, Some(request)) => {
            let fresh: SessionId = uuid::Uuid::new_v4().to_string().try_into().map_err(std::io::Error::other)?;
            (!dry_run)
                .then(|| store.log(&chain.id, Event::SessionPromised(fresh.clone(), request.clone())))
                .transpose()?;
            Ok(["--session-id".into(), fresh.to_string()])
        }
        (_, None) => Err(Error::refused(
            format!("Claude Code has saved nothing of session {latest}, so give its task to a new one"),
            "",
        )),
    }
}

fn launch(
    context: &Context,
    chain: &Chain,
    mut worker: Worker,
    routes: Vec<TabRoute>,
    errand: Errand,
    dry_run: bool,
) -> Result<Action> {
    let (store, refused) = (&context.store, |why: String| Error::refused(why, ""));
    let claude = worker.program.take().or_else(|| ctxswitch_claude::process::find("claude"));
    let claude = std::path::absolute(claude.ok_or_else(|| refused("`claude` is not on the PATH".into()))?)?;
    let project = file::canonicalize(&chain.launched.place.project)?;
    let session = session_arguments(store, chain, dry_run)?;
    if dry_run {
        // A new tab is most likely confined as this command is.
        let refusal = worker.inheritance.claude(&claude, &[], &project).err();
        return Ok(refusal.map_or(Action::Started { attach: None }, Action::Refused));
    }
    if let Some(what) = lacks(&worker) {
        context.deliver(&Notice::in_session(Topic::Crash, &project, &chain.current, format!("it {what}")));
    }
    let (patience, before) = (context.config.new_session.timeout.duration(), chain.launched.seat);
    // Until its own hooks record it. They need the process before it, to give it that one's claims.
    let is_recorded = || store.chain(&chain.id).ok().filter(|now| now.launched.seat != before).map(drop);
    let prompt = ["--".into(), texts::line_of(errand).map(|line| line.to_string()).unwrap_or_default()];
    let mut inheritance = worker.inheritance;
    if chain.restart.as_ref().is_some_and(|restart| restart.is_background) {
        // The service has kept its options.
        let arguments = [&["--bg".into()], &session[..], &prompt].concat();
        service::call(&mut inheritance.claude(&claude, &arguments, &project).map_err(refused)?).map_err(refused)?;
        let has_begun = clock::poll(patience, is_recorded).map(|()| Action::Started { attach: None });
        return has_begun.ok_or_else(|| refused("the background service did not start it in time".into()));
    }
    inheritance.arguments = [&session[..], &inheritance.arguments, &prompt].concat();
    let of_shift = WorkerTab::at(store, &project);
    let to = of_shift.as_ref().map_or(Destination::Routes(routes), Destination::Worker);
    let tab = NewTab::open(context, inheritance, &claude, &project, to)?;
    let unstarted = |why: &str| tab.take_refusal(context).map(Action::Refused).ok_or_else(|| refused(why.into()));
    let Some(seat) = tab.process else { return unstarted("Claude Code did not start in the new tab") };
    let has_begun = clock::poll(patience, || is_recorded().map(|()| true).or((!os::is_alive(seat)).then_some(false)));
    if has_begun.is_none() {
        store.append(&chain.id, |chain| {
            Ok(Vec::from_iter((chain.launched.seat == before).then_some(Event::ProcessStarting(seat))))
        })?;
    }
    match has_begun {
        Some(true) => Ok(Action::Started { attach: tab.opened.attach.clone() }),
        Some(false) => unstarted("Claude Code exited at once in the new tab"),
        None => Ok(Action::Left(format!("it was opened in process {}, which may be waiting at a dialog", seat.pid))),
    }
}
