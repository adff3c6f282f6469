//! What is on record to start a chain's process again, and the permission mode that a later process may have.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Time;
use crate::confinement::Confinement;
use crate::hash::Sha256;
use crate::place::Mode;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Restart {
    /// Claude Code itself, which need not be on the PATH.
    pub program: Option<PathBuf>,
    pub options: Vec<String>,
    /// Copies of the files that those name, since a temporary one goes with its process.
    pub files: Vec<OptionFile>,
    /// Options that it had, and that are not stored.
    pub withheld: Vec<Withheld>,
    /// The names of whatever chose its endpoint and its account.
    pub variables: Vec<String>,
    /// Salted hashes of their values. Release 0.2.0 has none, and only a few names, all of the environment.
    pub values: Option<BTreeMap<String, Sha256>>,
    pub confinement: Confinement,
    /// The permission mode as the mod last reported it, if the mod was there until the end.
    pub followed_mode: Option<Mode>,
    pub keys: Keys,
    /// Claude Code's background service starts such a session again by itself.
    pub is_background: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OptionFile {
    pub option: String,
    pub path: PathBuf,
    pub text: String,
    /// What the file had, and this copy lacks.
    pub withheld: Vec<Withheld>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Withheld {
    pub name: String,
    /// Whether the agent might do more without it.
    pub may_restrict: bool,
}

/// Whether the user pressed a key after the last hook that named the mode. Shift+Tab fires no hook.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keys {
    None,
    #[default]
    Unknown,
    Some,
}

impl Keys {
    /// Linux notes the time of a terminal's last input only this exactly.
    const INPUT_TIME_STEP: Duration = Duration::from_secs(8);

    /// For a process that has just ended: from when its terminal last had input, and when a hook last named its mode.
    pub fn at_end(self, last_input: Option<Time>, mode_named_at: Option<Time>) -> Self {
        match last_input.zip(mode_named_at) {
            _ if self == Self::None => Self::None,
            Some((input, hook)) if input > hook => Self::Some,
            Some((input, hook)) if hook.since(input) > Self::INPUT_TIME_STEP => Self::None,
            _ => Self::Unknown,
        }
    }
}

impl Mode {
    pub const BYPASS: &str = "bypassPermissions";

    pub fn named(name: &str) -> Self {
        Self(name.into())
    }

    /// How much runs unasked, beyond what the rules allow. One that we do not know may allow anything.
    pub fn width(&self) -> u8 {
        match self.0.as_str() {
            "default" | "manual" | "plan" | "dontAsk" => 0,
            "acceptEdits" => 1,
            "auto" => 2,
            _ => 3,
        }
    }

    /// The mode to start again in, for a process whose last hook named this one, and that had no mod to say more.
    pub fn after(self, keys: Keys) -> Self {
        match keys {
            Keys::None => self,
            Keys::Unknown if self.width() == 0 => self,
            Keys::Unknown | Keys::Some => Self::named("plan"),
        }
    }

    /// The mode for a session that one in this mode starts without its permissions: this one, or the settings' `usual`
    /// if that is narrower. `None` leaves it to Claude Code, whose own choice is at most `auto`.
    pub fn narrowed_to(self, usual: Option<Self>) -> Option<Self> {
        match usual {
            _ if self.width() <= usual.as_ref().map_or(0, Self::width) => Some(self),
            None if self.width() < Self::named("auto").width() => Some(Self::named("default")),
            usual => usual,
        }
    }
}
