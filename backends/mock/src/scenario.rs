//! The TOML file that scripts the mock.

use std::path::Path;
use std::time::Duration;

use ctxswitch_rules::text;
use ctxswitch_sys::file;
use serde::{Deserialize, Serialize};

use crate::screen::Screen;

/// What the user types when a scenario calls for a draft.
pub const DRAFT: &str = "half a thought";

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    pub route: Route,
    pub screen: Screen,
    pub draft: String,
    /// Whether the session reads the handoff that a prompt names.
    pub reads_handoff: bool,
    /// Whether the pane knows its session's id, as strict evidence needs.
    pub reports_session: bool,
    /// How long a row takes to reach the transcript.
    pub transcript_lag_ms: u64,
    pub registry: RegistryKind,
    fault: Vec<Fault>,
    pub event: Vec<TimedEvent>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            route: Route::Terminal,
            screen: Screen::Prompt,
            draft: String::new(),
            reads_handoff: true,
            reports_session: true,
            transcript_lag_ms: 0,
            registry: RegistryKind::Absent,
            fault: Vec::new(),
            event: Vec::new(),
        }
    }
}

/// How ctxswitch reaches a rig's sessions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Terminal,
    Native,
}

/// How the session keeps its entry in Claude Code's process registry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RegistryKind {
    Absent,
    Steady,
    Flickering,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fault {
    on: Call,
    /// Which call of that kind, from 1. Without it, every one.
    nth: Option<u32>,
    #[serde(rename = "do")]
    effect: Effect,
    #[serde(default)]
    ms: u64,
}

/// A moment at which a fault can strike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    View,
    Paste,
    Enter,
    Probe,
    Clear,
    Submit,
    Goal,
    TurnEnd,
    Telemetry,
    Evidence,
}

/// How many calls of each kind there have been, in the order of [`Call`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct CallCounts([u32; Call::Evidence as usize + 1]);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// The call takes `ms` longer.
    Delay,
    Refuse,
    /// The call reports success and does nothing.
    Drop,
    /// The call works, and its reply is lost.
    LoseReply,
    /// What the call starts, or the evidence of a clear, comes `ms` later.
    Late,
    /// The user types just before the call.
    Draft,
    /// A dialog opens just before the call.
    Dialog,
    /// From this call on, the pane hosts something else, or the process runs another session.
    ChangeIdentity,
    /// The mod is unloaded, and is loaded afresh `ms` later.
    Reload,
}

/// The faults that strike one call.
pub struct Faults(Vec<Fault>);

impl Faults {
    pub fn has(&self, effect: Effect) -> bool {
        self.0.iter().any(|fault| fault.effect == effect)
    }

    /// The `ms` of this effect, or zero without it.
    pub fn time(&self, effect: Effect) -> Duration {
        Duration::from_millis(self.0.iter().find(|fault| fault.effect == effect).map_or(0, |fault| fault.ms))
    }
}

/// Something that happens to a session in memory, `at_ms` after it was made.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TimedEvent {
    pub at_ms: u32,
    #[serde(rename = "do")]
    pub happening: Happening,
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Happening {
    Draft,
    EraseDraft,
    Dialog,
    CloseDialog,
    Prompt,
    Esc,
    StartAgent,
    EndAgent,
    Exit,
}

/// What acts a scenario out.
#[derive(Clone, Copy)]
enum Player {
    Rig(Route),
    Memory,
}

impl Player {
    fn plays(self, fault: &Fault) -> bool {
        use Call::*;
        match (self, fault.on) {
            (Self::Rig(Route::Terminal), View | Paste | Enter) => fault.effect != Effect::Reload,
            (Self::Rig(Route::Native), Probe | Clear | Submit | Goal) => true,
            (Self::Rig(Route::Native), TurnEnd) => fault.effect == Effect::Reload,
            (Self::Memory, Probe | Clear | Submit) => fault.effect != Effect::Reload,
            (Self::Memory, Telemetry) => matches!(fault.effect, Effect::Refuse | Effect::Delay),
            (Self::Memory, Evidence) => matches!(fault.effect, Effect::Refuse | Effect::Late),
            _ => false,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Rig(Route::Terminal) => "the terminal route",
            Self::Rig(Route::Native) => "the native route",
            Self::Memory => "a session in memory",
        }
    }
}

impl Scenario {
    /// Reads the scenario of a rig.
    pub fn load(path: &Path) -> Result<Self, String> {
        let text = file::read_text(path, 1 << 20).map_err(|error| error.to_string())?;
        let scenario =
            Self::parse(&text).and_then(|scenario| scenario.check(Player::Rig(scenario.route)).map(|()| scenario));
        scenario.map_err(|error| format!("{}: {error}", path.display()))
    }

    /// Reads the scenario of a session in memory.
    pub fn in_memory(text: &str) -> Result<Self, String> {
        Self::parse(text).and_then(|scenario| scenario.check(Player::Memory).map(|()| scenario))
    }

    fn parse(text: &str) -> Result<Self, String> {
        toml::from_str(text.trim_start_matches(text::BOM)).map_err(|error| error.to_string())
    }

    /// Refuses what `player` would ignore, since a test would then pass without its fault.
    fn check(&self, player: Player) -> Result<(), String> {
        let has_files = self.transcript_lag_ms > 0 || self.registry != RegistryKind::Absent;
        let unplayed = match (player, self.fault.iter().position(|fault| !player.plays(fault))) {
            (_, Some(index)) => format!("fault {}", index + 1),
            (Player::Rig(_), None) if !self.event.is_empty() => "`[[event]]`".into(),
            (Player::Memory, None) if has_files || self.route == Route::Native => {
                "`route`, `registry` or `transcript_lag_ms`".into()
            }
            _ => return Ok(()),
        };
        Err(format!("{} cannot play {unplayed}", player.name()))
    }

    /// Counts one more call, and returns the faults that strike it.
    pub fn faults(&self, call: Call, counts: &mut CallCounts) -> Faults {
        let count = &mut counts.0[call as usize];
        *count += 1;
        let strikes = |fault: &&Fault| fault.on == call && fault.nth.is_none_or(|nth| nth == *count);
        Faults(self.fault.iter().filter(strikes).cloned().collect())
    }
}
