//! Every Claude Code that is running, and what keeps any of them from being reset.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_backends::RELOAD;
use ctxswitch_claude::process::{self, Role};
use ctxswitch_claude::settings::{self, Access, Layers};
use ctxswitch_claude::transcript;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::{ChainId, Place, SeatId};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::watcher::{Attention, ResetState};
use ctxswitch_rules::{Counts, Pid, SessionId, Time, drive};
use ctxswitch_store::{Seats, Store};
use ctxswitch_sys::os;
use serde::Serialize;

use super::access;
use crate::context::Context;

/// A hook may be recorded this long before the row that it is about.
const ROW_LAG: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Interactive,
    Background,
    Headless,
}

impl Kind {
    pub fn of(seat: &Seat) -> Self {
        if seat.place.is_headless_run() {
            Self::Headless
        } else {
            Self::by(&Role::of(&seat.place.claude_dir, seat.id.pid))
        }
    }

    fn by(role: &Role) -> Self {
        match (role.is_headless(), role.is_background()) {
            (true, _) => Self::Headless,
            (_, true) => Self::Background,
            _ => Self::Interactive,
        }
    }
}

/// The live seats, without spares and without the processes that their sessions have left.
pub fn watched(store: &Store) -> io::Result<impl Iterator<Item = Result<Seat>>> {
    let is_session = |seat: &Seat| Role::of(&seat.place.claude_dir, seat.id.pid).is_session();
    Ok(store.live_seats()?.filter(move |seat| seat.as_ref().map_or(true, is_session)))
}

/// The live seat that does the chain's work.
pub fn of_chain(store: &Store, id: &ChainId) -> Option<Seat> {
    let is_at_work = |seat: &Seat| !matches!(seat.watcher.reset_state(), ResetState::Retired(_));
    let seats = watched(store).ok()?.flatten();
    seats
        .filter(|seat| seat.session.chain == *id && seat.place.interactive && is_at_work(seat))
        .max_by_key(|seat| seat.updated_at)
}

fn is_session(store: &Store, seat: SeatId) -> bool {
    let claude_dir = store.seat(seat).map_or_else(|_| process::config_dir(), |known| known.place.claude_dir);
    let role = Role::of(&claude_dir, seat.pid);
    // An agent can delete its entry in the registry.
    let is_known = || store.seat(seat).is_ok_and(|it| process::program_of(seat.pid, &it.place.project).is_some());
    (role.session_id.is_some() && role.describes(seat)) || is_known()
}

/// Whether a process descends from a session, since a command can empty its own environment. One that an agent has left
/// running has lost that parent, and is known by its environment.
pub fn is_under_agent(store: &Store, pid: Pid) -> bool {
    let has_terminal = os::process(pid).is_some_and(|it| it.terminal != 0);
    let left_by = |pid| process::agent_of(pid).filter(|_| !has_terminal);
    let mut suspects = os::lineage(pid).flat_map(|pid| [Some(pid), left_by(pid)]).flatten();
    suspects.any(|pid| os::seat_of(pid).is_some_and(|seat| is_session(store, seat)))
}

/// For a socket that takes the user's answers. The seat's supervisor passes them on, whoever has started it.
pub fn is_agents_client(store: &Store, seat: SeatId, client: Option<Pid>) -> bool {
    let is_supervisor = |pid| store.supervisor_of(seat).is_some_and(|holder| holder.process.pid == pid);
    client.is_some_and(|pid| !is_supervisor(pid) && is_under_agent(store, pid))
}

/// A session that Claude Code lists and that has no seat in this state folder.
#[derive(Serialize)]
pub struct Unwatched {
    pub session_id: SessionId,
    pub pid: Pid,
    pub project: PathBuf,
    pub kind: Kind,
    pub attention: Attention,
}

pub fn unwatched(store: &Store, claude_dir: &Path) -> Vec<Unwatched> {
    let examine = |pid| {
        let (id, role) = (os::seat_of(pid)?, Role::of(claude_dir, pid));
        // One that an earlier release still serves is named in a warning.
        let is_earlier = |error| matches!(error, Error::EarlierFormat(_));
        let is_watched =
            drive::recall_seat(store, id, Time::now()).map_or_else(is_earlier, |seat| seat.place.interactive);
        (role.describes(id) && role.is_session() && !is_watched).then_some(())?;
        let attention = match role.is_headless() {
            true => Attention::new("a plain `claude -p` or SDK session is never reset", "`ctxswitch run` does that."),
            false => why_unseen(store, &role.cwd, claude_dir, pid),
        };
        Some(Unwatched { kind: Kind::by(&role), session_id: role.session_id?, pid, project: role.cwd, attention })
    };
    process::registered_pids(claude_dir).into_iter().filter_map(examine).collect()
}

fn why_unseen(store: &Store, project: &Path, claude_dir: &Path, pid: Pid) -> Attention {
    let layers = Layers::load(project, claude_dir, process::options(claude_dir, pid));
    let installed = Vec::from_iter(settings::installations(project, claude_dir));
    let loaded = installed.iter().filter(|(_, file, _)| layers.loads(file)).find_map(|(.., found)| found.as_ref().ok());
    let by_installation = || match loaded.map(|found| found.invocation.state_dir.as_deref().unwrap_or(store.root())) {
        None if installed.is_empty() => Attention::new(
            "ctxswitch is not installed for its project",
            "Run `ctxswitch install` there, then /reload-plugins.",
        ),
        None => Attention::new(
            "it does not load the settings that hold our hooks",
            "See its options, and `ctxswitch doctor`.",
        ),
        Some(other) if other != store.root() => Attention::new(
            format!("its hooks use the state folder {}", other.display()),
            "Run `ctxswitch status` in its project.",
        ),
        Some(_) if loaded.is_some_and(|found| found.invocation.is_teams()) => {
            Attention::new("the team's hooks have not run in it", "Start it again with `ctxswitch` on its PATH.")
        }
        Some(_) => Attention::new("no hook of ours has run in it yet", RELOAD),
    };
    hooks_off(&layers, moved_binary(project, claude_dir)).unwrap_or_else(by_installation)
}

fn moved_binary(project: &Path, claude_dir: &Path) -> Option<Attention> {
    let found = settings::effective_installation(project, claude_dir)?;
    // A team's hooks look on the session's PATH, which need not be this process's.
    let binary = (!found.invocation.is_teams()).then_some(found.binary)?;
    let problem = format!("they call {}, which has moved", binary.display());
    (!os::is_executable(&binary)).then(|| Attention::new(problem, "Run `ctxswitch install` again."))
}

fn hooks_off(layers: &Layers, moved_binary: Option<Attention>) -> Option<Attention> {
    let Attention { problem, remedy, .. } = layers.hooks_off().or(moved_binary)?;
    Some(Attention::new(format!("the hooks are not running: {problem}"), remedy))
}

/// Examines the seats of one place. It reads settings, so it is not for hooks or the status line.
pub struct Examiner {
    pub context: Context,
    moved_binary: Option<Attention>,
}

impl Examiner {
    pub fn for_place(store: &Store, place: &Place) -> Self {
        let moved_binary = moved_binary(&place.project, &place.claude_dir);
        Self { context: Context::for_place(store, place), moved_binary }
    }

    /// What would keep a seat from being reset at its limit.
    pub fn obstacle(&self, seat: &Seat) -> Option<Attention> {
        const DOCTOR: &str = "Run `ctxswitch doctor` in that project.";
        let (context, backends, settings) = (&self.context, self.context.backends(), access::settings_of(seat));
        let has_missed_a_hook = || {
            let answered = seat.session.transcript.as_deref().and_then(transcript::last_answered_tool)?;
            let problem = "the hooks are not running: the agent has used tools, and none has fired";
            (seat.updated_at + ROW_LAG < answered && answered <= Time::now()).then(|| Attention::new(problem, DOCTOR))
        };
        let silent = || hooks_off(&settings, self.moved_binary.clone()).or_else(has_missed_a_hook);
        // The mod connects a moment after the start.
        let unreached = || {
            let remedy = || if backends.lacks_loaded_mod(seat) { RELOAD } else { DOCTOR };
            (seat.session.counts != Counts::default() && backends.likely(seat).is_none())
                .then(|| Attention::new("no backend can reach it", remedy()))
        };
        (!seat.place.is_headless_run())
            .then(silent)
            .flatten()
            .or_else(unreached)
            .or_else(|| access::check_under(&settings, &context.store, seat, &Access::BOTH).err())
            .or_else(|| seat.doubt_about_limit(context.config.limit.at))
    }
}
