//! zellij 0.44 or later, as a library that ctxswitch loads at run time. Internal: any release can change it.
//!
//! zellij answers 0 for a pane that does not exist, so every call first finds the pane in its list.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use ctxswitch_plugin::{BackendError, Delivery, Launcher, Line, Multiplexer, Opened, Pane, Pid, Tab, View};
use ctxswitch_sys::{clock, env, file, os};
use serde::Deserialize;

const NO_SESSION: [&str; 2] = ["There is no active session", "not found. The following sessions"];

struct Zellij;

ctxswitch_plugin::export!(multiplexer = Zellij, launcher = Zellij);

#[derive(Deserialize)]
struct Listed {
    id: u32,
    is_plugin: bool,
    exited: bool,
    tab_id: u32,
}

/// One zellij session, for as long as one call may take.
struct Session<'a> {
    name: &'a str,
    deadline: Instant,
}

impl<'a> Session<'a> {
    fn of(pane: &'a Pane, budget: Duration) -> Self {
        Self { name: &pane.socket, deadline: Instant::now() + budget }
    }

    fn left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    fn run(&self, program: &str, arguments: &[&str]) -> Result<String, BackendError> {
        match os::run(Command::new(program).args(arguments), b"", self.left()) {
            Ok(done) if done.status.success() => Ok(done.stdout),
            Ok(done) => Err(BackendError::Unavailable(format!("{program}: {}", done.stderr.trim()))),
            Err(error) => Err(BackendError::Unavailable(format!("{program} {error}"))),
        }
    }

    /// zellij greets the server before it acts. Under load that can fail, and it then denies that the session exists.
    fn action(&self, arguments: &[&str]) -> Result<String, BackendError> {
        let try_once =
            || self.run("zellij", &[&[format!("--session={}", self.name).as_str(), "action"], arguments].concat());
        let never_began = |error: &BackendError| NO_SESSION.iter().any(|words| error.to_string().contains(words));
        (0..2).fold(try_once(), |result, _| if result.as_ref().is_err_and(never_began) { try_once() } else { result })
    }

    /// For an action that only reads. zellij now and then exits 0 before its answer has come.
    fn query(&self, arguments: &[&str]) -> Result<String, BackendError> {
        let answer = clock::poll(self.left(), || {
            Some(self.action(arguments)).filter(|out| !out.as_ref().is_ok_and(|out| out.trim().is_empty()))
        });
        answer.unwrap_or_else(|| Err(BackendError::Unavailable("zellij gave an empty answer".into())))
    }

    fn terminals(&self) -> Result<impl Iterator<Item = Listed> + use<>, BackendError> {
        let listed: Vec<Listed> = serde_json::from_str(&self.query(&["list-panes", "--json"])?)
            .map_err(|error| BackendError::Unavailable(format!("zellij 0.44 or later is needed: {error}")))?;
        Ok(listed.into_iter().filter(|pane| !pane.is_plugin))
    }

    /// The flag that names a pane. Enter in one that has exited would run its command again.
    fn target(&self, pane: &Pane) -> Result<String, BackendError> {
        let found = self.terminals()?.find(|listed| listed.id.to_string() == pane.id && !listed.exited);
        found
            .map(|listed| format!("--pane-id=terminal_{}", listed.id))
            .ok_or_else(|| BackendError::NotHosted(format!("pane {} is gone", pane.id)))
    }

    /// The session's server, with the socket that it was started on, if this pane has `host` in its foreground.
    ///
    /// zellij does not say which process a pane has. But the first process on a pane's terminal is a child of the
    /// session's server, which gave it the pane's id.
    fn server_of(&self, pane: &Pane, host: Pid) -> Result<Option<(Pid, PathBuf)>, BackendError> {
        let table = self.run("ps", &["-A", "-o", "pid=", "-o", "ppid=", "-o", "tty=", "-o", "stat="])?;
        let rows: Vec<[&str; 4]> =
            table.lines().filter_map(|row| Vec::from_iter(row.split_whitespace()).try_into().ok()).collect();
        let find = |pid: &str| rows.iter().find(|[found, ..]| *found == pid);
        let in_foreground =
            find(&host.to_string()).filter(|[.., state]| state.contains('+') && !state.starts_with('T'));
        let same_terminal =
            std::iter::successors(in_foreground, |[_, parent, tty, _]| find(parent).filter(|row| row[2] == *tty));
        let same_terminal = Vec::from_iter(same_terminal.take(64));
        let Some([_, server, ..]) = same_terminal.last() else { return Ok(None) };
        let socket = self
            .run("ps", &["ww", "-o", "args=", "-p", server])?
            .split_once(" --server ")
            .map(|(_, socket)| socket.trim_end().into());
        // macOS hides the environment of its own programs, such as the shell. Their children then speak for them.
        let id_of = |[pid, ..]: &&[&str; 4]| {
            let words = self.run("ps", &["eww", "-o", "args=", "-p", pid]).ok()?;
            words.split_whitespace().rev().find_map(|word| word.strip_prefix("ZELLIJ_PANE_ID=").map(String::from))
        };
        let has_id = same_terminal.iter().rev().find_map(id_of).is_some_and(|id| id == pane.id);
        Ok(server.parse().ok().map(Pid).zip(socket).filter(|_| has_id))
    }

    fn send(&self, pane: &Pane, action: &str, input: &str) -> Delivery {
        match self.target(pane).map(|target| self.action(&[action, &target, "--", input])) {
            Ok(Ok(_)) => Delivery::Sent,
            Ok(Err(error)) => Delivery::Unknown(error.to_string()),
            Err(error) => Delivery::Refused(error.to_string()),
        }
    }
}

/// Renaming a session renames its socket, and its panes keep the old name in their environment.
fn present_name(server: Pid, first_socket: &Path) -> Option<String> {
    let (dir, first) = first_socket.parent().zip(first_socket.file_name())?;
    let names = file::names_in(dir).unwrap_or_default();
    let is_served = |name: &&String| os::listener_of(&dir.join(name)) == Some(server);
    let unchanged = first.to_string_lossy().into_owned();
    // Only if that name is gone, or is now another server's, are the other sockets tried.
    let is_unchanged = first_socket.exists() && os::listener_of(first_socket).is_none_or(|listener| listener == server);
    let renamed = names.iter().filter(|_| !is_unchanged).find(is_served).cloned();
    renamed.or((is_unchanged || !first_socket.exists()).then_some(unchanged))
}

impl Multiplexer for Zellij {
    fn nominate(&self) -> Option<Pane> {
        Some(Pane { socket: env::text("ZELLIJ_SESSION_NAME")?, id: env::text("ZELLIJ_PANE_ID")? })
    }

    fn view(&self, pane: &Pane, host: Pid, budget: Duration) -> Result<View, BackendError> {
        let asked = Session::of(pane, budget);
        let name = asked.server_of(pane, host)?.and_then(|(server, socket)| present_name(server, &socket));
        let session = Session { name: name.as_deref().unwrap_or(asked.name), ..asked };
        let target = session.target(pane)?;
        if name.is_none() {
            return Err(BackendError::NotHosted(format!(
                "pane {} does not have process {host} in its foreground",
                pane.id
            )));
        }
        let pane = Pane { socket: session.name.into(), id: pane.id.clone() };
        Ok(View::new(pane, session.query(&["dump-screen", &target, "--ansi"])?))
    }

    fn paste(&self, pane: &Pane, text: &Line, budget: Duration) -> Delivery {
        Session::of(pane, budget).send(pane, "paste", text.as_str())
    }

    fn enter(&self, pane: &Pane, budget: Duration) -> Delivery {
        Session::of(pane, budget).send(pane, "write", "13")
    }

    fn escape(&self, seen: &View, budget: Duration) -> Delivery {
        Session::of(&seen.pane, budget).send(&seen.pane, "write", "27")
    }
}

impl Launcher for Zellij {
    fn open(&self, tab: &Tab, budget: Duration) -> Result<Opened, BackendError> {
        let outside = || BackendError::Unavailable("run this inside zellij, which has no default session".into());
        let session = Session::of(tab.beside.as_ref().ok_or_else(outside)?, budget);
        let (name, dir) = (format!("--name={}", tab.title), format!("--cwd={}", tab.dir.display()));
        let earlier: Vec<u32> = session.terminals()?.map(|pane| pane.id).collect();
        let new_tab = |start: &[&str]| {
            let command = tab.command.iter().map(String::as_str);
            session.action(&Vec::from_iter(start.iter().copied().chain([&*name, &dir, "--"]).chain(command)))
        };
        let created = match new_tab(&["new-tab", "--no-focus"]) {
            // Before 0.45 there is no such flag, and the new tab takes the focus.
            Err(error) if error.to_string().contains("--no-focus") => new_tab(&["new-tab"])?,
            created => created?,
        };
        // The answer is the tab's id, unless it was lost.
        let is_new = |pane: &Listed| {
            !earlier.contains(&pane.id) && created.trim().parse().ok().is_none_or(|tab: u32| tab == pane.tab_id)
        };
        let found = clock::poll(session.left(), || session.terminals().ok()?.find(is_new));
        let empty = || {
            BackendError::Unavailable(
                "the new tab has no pane; zellij lays one out only while a client is attached".into(),
            )
        };
        Ok(Opened::pane(Pane { socket: session.name.into(), id: found.ok_or_else(empty)?.id.to_string() }))
    }

    fn close(&self, pane: &Pane, budget: Duration) -> Result<(), BackendError> {
        Session::of(pane, budget).action(&["close-pane", &format!("--pane-id=terminal_{}", pane.id)]).map(drop)
    }
}
