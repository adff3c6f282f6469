//! What Claude Code says of its own process: in the environment of its children, and in its registry.

use std::path::{Path, PathBuf};

use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::{Activity, Pid, SessionId};
use ctxswitch_store as store;
use ctxswitch_sys::{env, file, os};
use serde::Deserialize;

use crate::options::Options;

pub fn config_dir() -> PathBuf {
    let dir = env::path(CONFIG_DIR).unwrap_or_else(|| env::home().join(".claude"));
    std::path::absolute(&dir).unwrap_or(dir)
}

/// Where `claude` is. On Windows npm puts a batch file on the PATH, which can pass on no line break, and would stand
/// between us and the real process.
pub fn find(program: &str) -> Option<PathBuf> {
    let found = os::which(program)?;
    let behind = found.with_file_name("node_modules/@anthropic-ai/claude-code/bin/claude.exe");
    let is_batch_file = found.file_name().is_some_and(|name| name.eq_ignore_ascii_case("claude.cmd"));
    Some(if is_batch_file && behind.is_file() { behind } else { found })
}

/// The program that a process was started as, from `dir`, if that is Claude Code.
pub fn program_of(pid: Pid, dir: &Path) -> Option<PathBuf> {
    let started = os::started_with(pid)?;
    let found = os::which_in(&started.program, started.environment.get(std::ffi::OsStr::new("PATH")), dir)?;
    let is_claude =
        |path: &Path| path.iter().rev().take(3).any(|part| part.to_string_lossy().to_lowercase().contains("claude"));
    (is_claude(&found) || file::canonicalize(&found).is_ok_and(|real| is_claude(&real))).then_some(found)
}

/// The shells in which the agent's commands still run, though this process of Claude Code has died. What a command has
/// detached on purpose is not among them, and would outlive a clean exit too.
pub fn commands_of(dead: SeatId) -> Vec<Pid> {
    let is_its_shell = |started: os::StartedWith| {
        let is_tool_call = |word: &String| word.contains("shell-snapshots") || word.contains("-cwd");
        started.environment.get(std::ffi::OsStr::new(PID)).is_some_and(|pid| *pid == *dead.pid.to_string())
            && started.arguments.first().is_some_and(|first| first == "-c")
            && started.arguments.iter().any(is_tool_call)
    };
    // A later process may have been given the same id.
    let is_before_reuse = |start| os::seat_of(dead.pid).is_none_or(|later| start < later.start);
    let is_in_time =
        |pid: &Pid| os::seat_of(*pid).is_some_and(|it| it.start >= dead.start && is_before_reuse(it.start));
    let shells = Vec::from_iter(
        os::pids().into_iter().filter(is_in_time).filter(|pid| os::started_with(*pid).is_some_and(is_its_shell)),
    );
    // A subshell has the arguments of its shell.
    shells.iter().copied().filter(|pid| os::process(*pid).is_some_and(|it| !shells.contains(&it.parent))).collect()
}

/// The process whose agent has started this one, going by its environment. What a hook starts is not an agent's.
pub fn agent_of(pid: Pid) -> Option<Pid> {
    let environment = os::started_with(pid)?.environment;
    let named = environment.get(std::ffi::OsStr::new(PID))?.to_str()?.parse().ok().map(Pid)?;
    // The id may have been given to a later process.
    let is_older = os::seat_of(named)?.start <= os::seat_of(pid)?.start;
    (is_older && !environment.contains_key(std::ffi::OsStr::new(PROJECT_DIR))).then_some(named)
}

pub fn command(program: &str) -> std::process::Command {
    std::process::Command::new(find(program).unwrap_or(program.into()))
}

/// Hooks and the status line get this; the agent's Bash does not.
pub fn project_dir() -> Option<PathBuf> {
    env::path(PROJECT_DIR)
}

pub const PROJECT_DIR: &str = "CLAUDE_PROJECT_DIR";
pub const CONFIG_DIR: &str = "CLAUDE_CONFIG_DIR";
pub const PID: &str = "CLAUDE_PID";

/// The process that the environment names. Anything that it starts inherits the name, so it can be stale.
pub fn named_pid() -> Option<Pid> {
    env::text(PID)?.parse().ok().map(Pid)
}

pub fn named_seat() -> Option<SeatId> {
    os::seat_of(named_pid()?)
}

pub fn named_session() -> Option<SessionId> {
    env::text("CLAUDE_CODE_SESSION_ID")?.parse().ok()
}

/// False under `claude -p` and the SDK. A background session is unattended too, but it is a job.
pub fn is_interactive() -> bool {
    let is_attended = env::text("CLAUDE_CODE_SESSION_ATTENDED").is_none_or(|attended| attended != "0");
    (is_attended || env::path(JOB_DIR).is_some()) && !is_sdk(env::text("CLAUDE_CODE_ENTRYPOINT").as_deref())
}

const JOB_DIR: &str = "CLAUDE_JOB_DIR";

fn is_sdk(entrypoint: Option<&str>) -> bool {
    entrypoint.is_some_and(|entrypoint| entrypoint.starts_with("sdk"))
}

/// An entry of the process registry. The file is Claude Code's own, so anything unexpected is no entry.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Registered {
    pub session_id: SessionId,
    pub status: Activity,
    /// It moves whenever the status does.
    #[serde(default)]
    pub status_updated_at: Option<f64>,
}

/// What kind of session a process runs, from the same entry. That has a status only a moment later.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Role {
    pub session_id: Option<SessionId>,
    pub cwd: PathBuf,
    name: Option<String>,
    name_source: Option<String>,
    entrypoint: Option<String>,
    proc_start: Option<String>,
    proc_start_ft: Option<String>,
    /// What the background service calls it.
    pub job_id: Option<String>,
    /// It was started ahead of time, and has no task.
    spare: bool,
    parked_job_id: Option<String>,
}

impl Role {
    pub fn of(claude_dir: &Path, pid: Pid) -> Self {
        store::read_record(&entry_file(claude_dir, pid)).ok().flatten().unwrap_or_default()
    }

    /// A killed process leaves its entry behind, and its pid can be given to another. macOS has no number there.
    pub fn describes(&self, seat: SeatId) -> bool {
        self.proc_start_ft
            .as_ref()
            .or(self.proc_start.as_ref())
            .and_then(|start| start.parse::<u64>().ok())
            .is_none_or(|start| start == seat.start)
    }

    /// The name that the user has given it, as with `/rename`. Claude Code's own change at every clear.
    pub fn given_name(&self, claude_dir: &Path) -> Option<&str> {
        // `/branch` makes one up from the first prompt, and passes it off as the user's.
        let is_of_branch = |name: &str| name.rsplit_once(" (").is_some_and(|(_, end)| end.starts_with("Branch"));
        let is_users = match self.name_source.as_deref() {
            Some("derived" | "auto") => false,
            Some("user") => true,
            // A background job is first named after its prompt, and only the job's own file tells that from `--name`.
            _ if self.is_background() => self.job(claude_dir).is_some_and(|job| job.name_source == "user"),
            _ => true,
        };
        self.name.as_deref().filter(|name| is_users && !name.trim().is_empty() && !is_of_branch(name))
    }

    fn job(&self, claude_dir: &Path) -> Option<Job> {
        store::read_record(&claude_dir.join(format!("jobs/{}/state.json", self.job_id.as_ref()?))).ok()?
    }

    pub fn is_headless(&self) -> bool {
        is_sdk(self.entrypoint.as_deref())
    }

    pub fn is_background(&self) -> bool {
        self.job_id.is_some()
    }

    /// Whether its session has moved to the background, in another process.
    pub fn is_abandoned(&self) -> bool {
        self.parked_job_id.is_some()
    }

    pub fn is_session(&self) -> bool {
        !self.spare && !self.is_abandoned()
    }
}

/// What the background service keeps of a session.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Job {
    respawn_flags: Option<Vec<String>>,
    #[serde(default)]
    name_source: String,
}

/// The options that a session runs with. Those of a background session are kept with its job.
pub fn options(claude_dir: &Path, pid: Pid) -> Options {
    let of_job = Role::of(claude_dir, pid).job(claude_dir).and_then(|job| job.respawn_flags);
    Options::parse(of_job.unwrap_or_else(|| os::started_with(pid).unwrap_or_default().arguments))
}

pub fn registry_dir(claude_dir: &Path) -> PathBuf {
    claude_dir.join("sessions")
}

fn entry_file(claude_dir: &Path, pid: Pid) -> PathBuf {
    registry_dir(claude_dir).join(format!("{pid}.json"))
}

pub fn registered(claude_dir: &Path, pid: Pid) -> Option<Registered> {
    store::read_record(&entry_file(claude_dir, pid)).ok()?
}

pub fn registered_pids(claude_dir: &Path) -> Vec<Pid> {
    let names = file::names_in(&registry_dir(claude_dir)).unwrap_or_default();
    names.iter().filter_map(|name| name.strip_suffix(".json")?.parse().ok()).map(Pid).collect()
}

/// Names the file in which a hook can set variables for the agent's Bash.
pub const ENV_FILE: &str = "CLAUDE_ENV_FILE";

/// Whether a session or the background service gives this variable to its children, so that a new session must not
/// inherit it.
pub fn is_session_variable(name: &str) -> bool {
    let of_claude_code = [
        "SESSION_ID",
        "SESSION_ATTENDED",
        "SESSION_KIND",
        "SESSION_NAME",
        "ENTRYPOINT",
        "EXECPATH",
        "OWN_RESTART",
        "CHILD_",
        "MESSAGING_",
        "STARTER_",
        "PERSONS_",
        "LAUNCHED_BY_",
        "RESUME_INTERRUPTED_TURN",
    ];
    ["CLAUDECODE", PID, PROJECT_DIR, ENV_FILE, JOB_DIR, "CLAUDE_EFFORT", "AI_AGENT"].contains(&name)
        || ["CLAUDE_BG_", "CLAUDE_PLUGIN_"].iter().any(|start| name.starts_with(start))
        || name.strip_prefix("CLAUDE_CODE_").is_some_and(|rest| of_claude_code.iter().any(|own| rest.starts_with(own)))
}
