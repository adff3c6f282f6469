//! What a pretend session is doing, as it follows from the events that it fires and the replies that it gets.

use std::time::Duration;

use ctxswitch_core::Time;
use serde::{Deserialize, Serialize};

use crate::events::{BackgroundTask, Ruling};

/// The part of a hook's payload that changes what the session is doing.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Fired {
    hook_event_name: EventName,
    agent_id: Option<String>,
    agent_type: String,
    source: String,
    reason: String,
    prompt: String,
    background_tasks: Vec<BackgroundTask>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
enum EventName {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    PostToolUseFailure,
    PostToolBatch,
    PermissionRequest,
    SubagentStart,
    SubagentStop,
    Stop,
    StopFailure,
    Interrupt,
    #[default]
    #[serde(other)]
    Other,
}

/// The mod's variables, which start afresh each time that it is loaded.
#[derive(Debug, Serialize, Deserialize)]
pub struct ModMemory {
    /// Differs for each load.
    pub load: String,
    /// In the future while the mod is away for a reload.
    pub loaded_at: Time,
    /// How many prompts and turns there have been.
    pub moves: u64,
    pub interrupted: bool,
}

impl ModMemory {
    pub fn loaded_after(delay: Duration) -> Self {
        let load = uuid::Uuid::new_v4().simple().to_string();
        Self { load, loaded_at: Time::now() + delay, moves: 0, interrupted: false }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Doing {
    /// Whether the main conversation is in a turn, which lasts until its Stop hook has returned.
    pub in_turn: bool,
    pub asks_permission: bool,
    /// After Esc, Claude Code drops what a mod submits until the user sends something. A reload does not end that.
    pub drops_submits: bool,
    pub background: Vec<BackgroundTask>,
    /// When the latest Stop hook returned.
    pub stopped_at: Option<Time>,
    pub mod_memory: ModMemory,
}

impl Doing {
    pub fn nothing() -> Self {
        Self {
            in_turn: false,
            asks_permission: false,
            drops_submits: false,
            background: Vec::new(),
            stopped_at: None,
            mod_memory: ModMemory::loaded_after(Duration::ZERO),
        }
    }

    /// Takes note of an event whose hook is about to run.
    pub fn before_hook(&mut self, fired: &Fired) {
        use EventName::*;
        match (fired.hook_event_name, &fired.agent_id) {
            (SubagentStart, Some(id)) => self.background.push(BackgroundTask::agent(id, &fired.agent_type)),
            (SubagentStop, Some(id)) => self.background.retain(|task| task.id != *id),
            (PermissionRequest, _) => self.asks_permission = true,
            (PostToolUse | PostToolUseFailure | PostToolBatch, _) => self.asks_permission = false,
            (_, Some(_)) => {}
            (UserPromptSubmit, None) => {
                self.mod_memory.moves += 1;
                // A prompt that joins a running turn leaves an Esc standing.
                if !self.in_turn && !fired.prompt.starts_with("<task-notification>") {
                    (self.drops_submits, self.mod_memory.interrupted) = (false, false);
                }
                self.begin_turn();
            }
            (PreToolUse, None) => self.begin_turn(),
            (Stop, None) => (self.in_turn, self.background) = (true, fired.background_tasks.clone()),
            (Interrupt, None) if fired.reason != "permission_denied" => {
                (self.drops_submits, self.mod_memory.interrupted) = (true, true);
            }
            _ => {}
        }
    }

    /// Acts on the hook's reply. `was_in_turn` is from before the event. Returns whether a turn has ended.
    pub fn after_hook(&mut self, fired: &Fired, ruling: Ruling, was_in_turn: bool) -> bool {
        use EventName::*;
        if fired.hook_event_name == Stop {
            self.stopped_at = Some(Time::now());
        }
        let ends = match fired.hook_event_name {
            _ if fired.agent_id.is_some() => false,
            UserPromptSubmit => !was_in_turn && matches!(ruling, Ruling::Block | Ruling::EndTurn),
            Stop => matches!(ruling, Ruling::Nothing | Ruling::EndTurn),
            StopFailure | Interrupt => true,
            SessionStart => fired.source != "compact",
            _ => ruling == Ruling::EndTurn,
        };
        if ends {
            self.asks_permission = false;
        }
        ends && std::mem::take(&mut self.in_turn)
    }

    fn begin_turn(&mut self) {
        self.mod_memory.moves += u64::from(!self.in_turn);
        self.in_turn = true;
    }
}
