//! The state folder and the config that apply to a seat, and what follows from them: backends, notices and errands
//! that run in a process of their own.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use ctxswitch_backends::Backends;
use ctxswitch_config::{Config, Strategy};
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::journal::Happening;
use ctxswitch_rules::notice::{Notice, Topic};
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::reset::CALL_BUDGET;
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{Line, text};
use ctxswitch_store::Store;
use ctxswitch_sys::{alert, file, os, spelling};

use crate::secrets::masked;
use crate::sinks;

/// This program. If it was called through a link, as package managers arrange, that is the path which lasts.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
        let real = std::env::current_exe().unwrap_or_else(|_| "ctxswitch".into());
        let called = std::env::args_os().next().and_then(|name| std::path::absolute(os::which(name.to_str()?)?).ok());
        // Rules and settings name `ctxswitch`, so a link with one of context-reset's names stands for that.
        let is_alias = called.as_deref().and_then(ctxswitch_rules::alias::Alias::of).is_some();
        let called =
            if is_alias { os::which("ctxswitch").and_then(|path| std::path::absolute(path).ok()) } else { called };
        // An upgrade can replace the file under a running process.
        let is_same =
            |path: &PathBuf| !real.exists() || file::canonicalize(path).ok() == file::canonicalize(&real).ok();
        spelling::forward_slashes(&called.filter(is_same).unwrap_or(real))
    });
    &BINARY
}

/// A notice can quote the agent, and other users can read a command line.
pub const NOTICE_VARIABLE: &str = "CTXSWITCH_NOTICE";

pub struct Context {
    pub store: Store,
    pub config: Config,
}

impl Context {
    /// With the config that applies to a seat.
    pub fn for_place(store: &Store, place: &Place) -> Self {
        let mut config = Config::load(store, &place.project, &place.flags).keeping_copies(store);
        // Its caller waits for this very process.
        if place.is_headless_run() {
            config.strategy = Strategy::InPlace;
        }
        Self { config, store: store.clone() }
    }

    pub fn checked(self) -> Result<Self> {
        Ok(Self { config: self.config.checked()?, ..self })
    }

    pub fn backends(&self) -> Backends<'_> {
        Backends { config: &self.config, store: &self.store, binary: binary() }
    }

    /// To the audit log, the chain's journal, the session's terminal, the desktop and the sinks. Returns what went wrong.
    pub fn deliver(&self, notice: &Notice) -> Vec<String> {
        let store = &self.store;
        let id = notice.session.as_ref().map(|session| store.chain_of(session));
        let chain = id.as_ref().and_then(|id| store.chain(id).ok()?);
        let (name, task) =
            (chain.as_ref().map(|chain| name_for_notice(store, chain)), notice.task.as_deref().map(masked));
        let notice = &Notice { name, task, detail: masked(&notice.detail), ..notice.clone() };
        let unlogged = store.audit(notice).err().map(|error| error.to_string());
        if let Some(id) = id.filter(|_| matches!(notice.topic, Topic::Stall | Topic::Crash | Topic::Budget)) {
            let _ = store.add_to_journal(
                &id,
                Happening::Notice { topic: notice.topic, text: text::one_line(&notice.sentence()) },
            );
        }
        let seat = notice.seat.filter(|_| notice.needs_user).and_then(|id| store.seat(id).ok());
        if let Some((_, _, mut backend)) = seat.as_ref().and_then(|seat| self.backends().reach(seat).ok()) {
            backend.notify(&Line::lossy(&format!("ctxswitch: {}", text::sanitize_line(&notice.detail))), CALL_BUDGET);
        }
        let failures = sinks::send(&self.config.notify, notice);
        let title = format!("ctxswitch: {}", notice.name.as_deref().unwrap_or("a session"));
        if notice.needs_user && self.config.alerts && !alert::on_desktop(&title, &text::one_line(&notice.sentence())) {
            let terminal =
                notice.seat.and_then(|seat| alert::terminal_of(seat.pid)).or(chain.and_then(|chain| chain.terminal));
            terminal.iter().for_each(|terminal| alert::ring(terminal));
        }
        unlogged.into_iter().chain(failures).collect()
    }

    /// Announces a stall, unless this seat has had that very notice.
    pub fn announce_once(&self, seat: SeatId, why: &str) {
        let first = self.store.update_seat(seat, |seat| Ok(seat.is_new_notice(why).then(|| Notice::stall(seat, why))));
        first.ok().flatten().iter().for_each(|notice| self.announce(notice));
    }

    /// Delivers it without waiting. Only if no process can be started is it done here.
    pub fn announce(&self, notice: &Notice) {
        let json = serde_json::to_string(notice).unwrap_or_default();
        if os::detach(background(&self.store, "announce", "-").env(NOTICE_VARIABLE, json)).is_err() {
            self.deliver(notice);
        }
    }
}

/// The name under which a notice speaks of a chain.
fn name_for_notice(store: &Store, chain: &Chain) -> String {
    let is_beside = |seat: Seat| {
        seat.place.project.file_name() == chain.project.file_name() && store.chain_of(&seat.session.id) != chain.id
    };
    chain.name(store.live_seats().into_iter().flatten().flatten().any(is_beside))
}

/// ctxswitch again, on the same state.
pub(crate) fn command_line(store: &Store, subcommand: &str, argument: &str) -> Vec<String> {
    let (binary, state) = (binary().to_string_lossy(), store.root().to_string_lossy());
    [&binary, subcommand, argument, "--state-dir", &state].map(String::from).into()
}

/// The same, to be detached.
pub(crate) fn background(store: &Store, subcommand: &str, argument: &str) -> Command {
    let mut command = Command::new(binary());
    command.args(&command_line(store, subcommand, argument)[1..]);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}
