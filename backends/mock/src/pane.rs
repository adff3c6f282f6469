//! The pane and the session in it. Several processes play them, so they live in a file beside the scenario.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use ctxswitch_core::{Activity, Pid, SessionId, Time};
use ctxswitch_sys::{env, file};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::activity::Doing;
use crate::events::BackgroundTask;
use crate::registry::{self, Entry};
use crate::scenario::{CallCounts, DRAFT, Effect, Faults, Scenario};
use crate::screen::Screen;
use crate::sent::Sent;
use crate::transcript::Unwritten;

#[derive(Debug, Serialize, Deserialize)]
pub struct PaneState {
    pub session: Option<SessionId>,
    pub project: Option<PathBuf>,
    pub screen: Screen,
    pub input: String,
    /// How often `input` has changed, and when it last did.
    pub edits: u64,
    pub edited_at: Time,
    pub calls: CallCounts,
    pub sent: Vec<Sent>,
    /// Names the latest reaction to an Enter that has begun.
    pub reaction: Option<String>,
    /// Whether the session is still acting on a request to the mod.
    pub obeying_mod: bool,
    pub doing: Doing,
    pub unwritten: Unwritten,
    /// Where the session's entry in the process registry is, if it keeps one.
    pub registry: Option<PathBuf>,
}

impl PaneState {
    fn new(scenario: &Scenario) -> Self {
        Self {
            session: env::text("CLAUDE_CODE_SESSION_ID").and_then(|id| id.try_into().ok()),
            project: env::path("CLAUDE_PROJECT_DIR"),
            screen: scenario.screen,
            input: scenario.draft.clone(),
            edits: 0,
            edited_at: Time::now(),
            calls: CallCounts::default(),
            sent: Vec::new(),
            reaction: None,
            obeying_mod: false,
            doing: Doing::nothing(),
            unwritten: Unwritten::default(),
            registry: None,
        }
    }

    /// Does what the faults have the user do just before a call.
    pub fn disturb(&mut self, faults: &Faults) {
        if faults.has(Effect::Draft) {
            self.input += DRAFT;
        }
        if faults.has(Effect::Dialog) {
            self.screen = Screen::Dialog;
        }
    }
}

/// The files of the pane that hosts one process.
#[derive(Debug, Clone)]
pub struct PaneFiles {
    pub dir: PathBuf,
    pub pid: Pid,
}

impl PaneFiles {
    pub fn new(script: &Path, pid: Pid) -> Self {
        Self { dir: script.with_extension("panes"), pid }
    }

    pub fn state(&self) -> PathBuf {
        self.dir.join(format!("{}.json", self.pid))
    }

    /// It names the latest reaction that has finished.
    pub fn reacted(&self) -> PathBuf {
        self.dir.join(format!("{}.reacted", self.pid))
    }

    pub fn transcript(&self, session: &SessionId) -> PathBuf {
        self.dir.join(format!("{session}.jsonl"))
    }

    /// Whether the session is still acting on something that ctxswitch sent.
    pub fn is_reacting(&self, state: &PaneState) -> bool {
        state.obeying_mod
            || (state.reaction.is_some() && std::fs::read_to_string(self.reacted()).ok() != state.reaction)
    }

    /// Whether the main conversation runs a turn or a hook. Background agents do not count.
    pub fn is_working(&self, state: &PaneState) -> bool {
        state.screen == Screen::Busy || state.doing.in_turn || self.is_reacting(state)
    }

    /// What Claude Code would say that it is doing.
    pub fn activity(&self, state: &PaneState) -> Activity {
        let background = &state.doing.background;
        if state.screen == Screen::Dialog || state.doing.asks_permission {
            Activity::Waiting
        } else if self.is_working(state) || background.iter().any(BackgroundTask::is_agent) {
            Activity::Busy
        } else if background.is_empty() {
            Activity::Idle
        } else {
            Activity::Shell
        }
    }

    /// A hook payload: `fields` over what every event has.
    pub fn payload(&self, state: &PaneState, event: &str, fields: Value) -> Value {
        let mut payload = json!({
            "session_id": state.session,
            "transcript_path": state.session.as_ref().map(|session| self.transcript(session)),
            "cwd": state.project,
            "hook_event_name": event,
            "permission_mode": "default",
            "context_window": {"context_window_size": 1_000_000},
        });
        for (key, value) in fields.as_object().into_iter().flatten() {
            payload[key] = value.clone();
        }
        payload
    }

    /// Changes the state under its lock, and brings the transcript and the registry up to date with it.
    pub fn update<T>(&self, scenario: &Scenario, change: impl FnOnce(&mut PaneState) -> T) -> io::Result<T> {
        let mut file = file::lock(&self.state())?;
        let mut json = String::new();
        file.read_to_string(&mut json)?;
        let mut state = if json.is_empty() { PaneState::new(scenario) } else { serde_json::from_str(&json)? };
        let input = state.input.clone();
        let result = change(&mut state);
        if state.input != input {
            (state.edits, state.edited_at) = (state.edits + 1, Time::now());
        }
        state.unwritten.write_what_is_due()?;
        let mut bytes = serde_json::to_vec(&state)?;
        bytes.resize(bytes.len().max(json.len()), b' ');
        if bytes != json.as_bytes() {
            file::write_all_at(&file, &bytes, 0)?;
        }
        if let Some(path) = &state.registry {
            let entry = Entry { pid: self.pid, session_id: state.session.as_ref(), status: self.activity(&state) };
            registry::publish(path, scenario.registry, entry, state.doing.stopped_at)?;
        }
        Ok(result)
    }
}
