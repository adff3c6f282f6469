//! Starting an interrupted chain again, in a new tab. There is never a second copy of it.

use std::path::PathBuf;

use ctxswitch_backends::Backends;
use ctxswitch_claude::process::{self, Role};
use ctxswitch_claude::transcript;
use ctxswitch_rules::chain::{Chain, ChainId, CutShort};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::notice::{Notice, Topic};
use ctxswitch_rules::reset::{self, TabRoute};
use ctxswitch_rules::seat::Ending;
use ctxswitch_rules::watcher::{Errand, Input};
use ctxswitch_rules::{Pid, SessionId, texts};
use ctxswitch_store::Store;
use ctxswitch_sys::{clock, file, os};
use serde::Serialize;

use super::interrupted::{cut_short, is_running, latest_session};
use super::same_worker::{Source, Worker, same_worker};
use crate::context::{self, Context};

#[derive(Debug, Serialize)]
#[serde(tag = "action", content = "detail", rename_all = "snake_case")]
pub enum Action {
    /// With the command that shows its tab, if nobody can see that.
    Started {
        attach: Option<String>,
    },
    /// Something else had opened it again, and it sat idle.
    Prompted,
    Left(String),
    Failed(String),
    /// It would not be the same worker, so there is no use in trying again.
    #[serde(rename = "failed")]
    Refused(String),
}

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

/// What the `resume` command was told.
#[derive(Default)]
pub struct Asked {
    /// Whether the user has named this very chain.
    pub is_named: bool,
    pub dry_run: bool,
    /// More options for Claude Code.
    pub options: Vec<String>,
}

struct Terms<'a> {
    source: &'a Source<'a>,
    routes: Vec<TabRoute>,
    asked: &'a Asked,
    /// Called before anything is started.
    foretell: &'a mut dyn FnMut(&Worker),
}

/// For the `resume` command. `warn` hears of each option that is dropped, before the agent works.
pub fn resume(store: &Store, id: &ChainId, asked: &Asked, warn: impl Fn(&str)) -> Resumed {
    let (mut options, mut dropped_options) = (Vec::new(), Vec::new());
    let foretell = &mut |worker: &Worker| {
        (options, dropped_options) = (worker.inheritance.arguments.clone(), worker.dropped.clone());
        lacks(worker).filter(|_| !asked.dry_run).iter().for_each(|what| warn(&format!("{:.8} {what}", id.to_string())));
    };
    let started = store.chain(id).and_then(|chain| {
        let place = chain.ok_or_else(|| Error::refused("its record has gone", ""))?.launched.place;
        let context = Context::for_place(store, &place).checked()?;
        let routes = vec![context.backends().tab_route(os::own_pid())];
        start(&context, id, Terms { source: &Source::Record(&asked.options), routes, asked, foretell })
    });
    Resumed {
        chain_id: id.clone(),
        project: store.chain(id).ok().flatten().map(|chain| chain.project),
        options,
        dropped_options,
        action: started.unwrap_or_else(|error| Action::Failed(error.to_string())),
    }
}

fn lacks(worker: &Worker) -> Option<String> {
    (!worker.dropped.is_empty()).then(|| format!("is started again without {}", worker.dropped.join(", ")))
}

/// For the supervisor of a process that has crashed.
pub(super) fn revive(context: &Context, id: &ChainId, source: &Source<'_>) -> Action {
    let (backends, chain) = (context.backends(), context.store.chain(id).ok().flatten());
    let near = chain.and_then(|chain| backends.route_near(&chain.launched.panes));
    let routes = near.into_iter().chain([backends.tab_route(os::own_pid())]).collect();
    let terms = Terms { source, routes, asked: &Asked::default(), foretell: &mut |_| () };
    // The config that cannot be read may name a wrapper.
    let started = context.config.check().and_then(|()| start(context, id, terms));
    started.unwrap_or_else(|error| Action::Failed(error.to_string()))
}

/// It is no longer listed, or started.
pub fn dismiss(store: &Store, id: &ChainId) -> Result<()> {
    store.change_chain(id, |chain| cut_short(store, chain).map(|_| chain.let_rest())).map(drop)
}

/// A process that has one of the chain's sessions open, whether our hooks know of it or not.
fn open_in(chain: &Chain, latest: &SessionId) -> Option<Pid> {
    let claude_dir = &chain.launched.place.claude_dir;
    if let Some(starting) = chain.starting.filter(|seat| os::is_alive(*seat)) {
        return Some(starting.pid);
    }
    process::registered_pids(claude_dir).into_iter().find(|pid| {
        let role = Role::of(claude_dir, *pid);
        let is_its_own = role.session_id.as_ref().is_some_and(|id| id == latest || chain.has_session(id));
        is_its_own && !role.is_abandoned() && os::seat_of(*pid).is_some_and(|seat| role.describes(seat))
    })
}

fn start(context: &Context, id: &ChainId, terms: Terms<'_>) -> Result<Action> {
    let (store, left) = (&context.store, |why: String| Ok(Action::Left(why)));
    let Some(_lock) = store.lock_start(id)? else { return left("it is being started already".into()) };
    let Some(chain) = store.chain(id)? else { return left("its record has gone".into()) };
    let Some(cut) = cut_short(store, &chain) else {
        return left(if is_running(&chain) { "it is running" } else { "it was not cut short" }.into());
    };
    let latest = latest_session(store, &chain);
    if !terms.asked.dry_run {
        store.change_chain(id, |chain| chain.cut_short = Some(CutShort { is_wanted: true, ..cut }))?;
    }
    let restorer =
        Backends::restorer_among(&chain.launched.panes).filter(|_| cut.how != Ending::Crash && !terms.asked.is_named);
    if is_running(&chain) && !cut.is_wanted {
        (!terms.asked.dry_run)
            .then(|| context.feed(chain.launched.seat, Input::Delegated(Errand::Resume)))
            .transpose()?;
        Ok(Action::Prompted)
    } else if let Some(pid) = is_running(&chain).then_some(chain.launched.seat.pid).or_else(|| open_in(&chain, &latest))
    {
        left(format!("it is open in process {pid}"))
    } else if chain.restart.is_background {
        left("Claude Code's background service starts it again; `claude agents` shows it".into())
    } else if let Some(name) = restorer {
        left(format!("{name} opens it again, and it then goes on. If not, name this chain"))
    } else {
        launch(context, &chain, latest, terms)
    }
}

/// A session that was cleared and has said nothing since cannot be resumed, so another takes its place.
fn session_arguments(store: &Store, chain: &Chain, latest: SessionId, dry_run: bool) -> Result<[String; 2]> {
    let transcript =
        transcript::find(&chain.launched.place.claude_dir, &latest).filter(|path| transcript::has_conversation(path));
    let was_spoken_to = !store.archive(&latest).entries()?.is_empty();
    let creator = store.creator(&latest)?.map(|id| store.request(&id)).transpose()?;
    match (transcript, creator) {
        (Some(path), creator) if creator.is_none() || was_spoken_to || transcript::has_reply(&path) => {
            Ok(["--resume".into(), latest.to_string()])
        }
        (_, Some(request)) => {
            let fresh: SessionId = uuid::Uuid::new_v4().to_string().try_into().map_err(std::io::Error::other)?;
            (!dry_run).then(|| store.link(&fresh, &request)).transpose()?;
            Ok(["--session-id".into(), fresh.to_string()])
        }
        (_, None) => Err(Error::refused(
            format!("Claude Code has saved nothing of session {latest}, so give its task to a new one"),
            "",
        )),
    }
}

fn launch(context: &Context, chain: &Chain, latest: SessionId, terms: Terms<'_>) -> Result<Action> {
    let (store, Terms { source, routes, asked: &Asked { dry_run, .. }, foretell }) = (&context.store, terms);
    let refused = |why: String| Error::refused(why, "");
    let mut worker = match same_worker(context, chain, source) {
        Ok(worker) => worker,
        Err(why) => return Ok(Action::Refused(why)),
    };
    foretell(&worker);
    let claude = std::path::absolute(
        ctxswitch_claude::process::find("claude").ok_or_else(|| refused("`claude` is not on the PATH".into()))?,
    )?;
    let project = file::canonicalize(&chain.project)?;
    let session = session_arguments(store, chain, latest, dry_run)?;
    if dry_run {
        // A new tab is most likely confined as this command is.
        let refusal = worker.inheritance.claude(&claude, &[], &project).err();
        return Ok(refusal.map_or(Action::Started { attach: None }, Action::Refused));
    }
    if let Some(what) = lacks(&worker) {
        context.deliver(&Notice::of_chain(Topic::Crash, chain, format!("it {what}")));
    }
    let environment = &mut worker.inheritance;
    environment.arguments = [&session[..], &environment.arguments, &["--".into(), texts::RESUME_LINE.into()]].concat();
    let (offer, patience) =
        (format!("{:.12}", uuid::Uuid::new_v4().simple().to_string()), context.config.new_session.timeout.duration());
    let mut command = context::command_line(store, "reenter", &offer);
    command.extend([&claude, &project].map(|path| path.to_string_lossy().into_owned()));
    let (opened, pid) = environment.offer(store, &offer, |fetcher| {
        let mut failure = refused("there is no launcher".into());
        for route in routes {
            let tab = reset::tab_for(&project, command.clone(), route.beside);
            match context.backends().launcher(&route.launcher).and_then(|launcher| launcher.open(&tab, patience)) {
                Ok(opened) => return Ok((opened, fetcher.recv_timeout(patience).ok())),
                Err(error) => failure = refused(format!("no tab was opened: {error}")),
            }
        }
        Err(failure)
    })??;
    let unstarted = |why: &str| store.take_refusal(&offer).map(Action::Refused).ok_or_else(|| refused(why.into()));
    let Some(seat) = pid.and_then(os::seat_of) else { return unstarted("Claude Code did not start in the new tab") };
    let before = chain.launched.seat;
    // Until its own hooks record it. They need the process before it, to give it that one's claims.
    let is_recorded = || store.chain(&chain.id).ok()?.filter(|now| now.launched.seat != before).map(drop);
    let has_begun = clock::poll(patience, || is_recorded().map(|()| true).or((!os::is_alive(seat)).then_some(false)));
    if has_begun.is_none() {
        store.change_chain(&chain.id, |chain| chain.starting = (chain.launched.seat == before).then_some(seat))?;
    }
    match has_begun {
        Some(true) => Ok(Action::Started { attach: opened.attach }),
        Some(false) => unstarted("Claude Code exited at once in the new tab"),
        None => Ok(Action::Left(format!("it was opened in process {}, which may be waiting at a dialog", seat.pid))),
    }
}
