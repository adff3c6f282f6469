//! The TOML file that scripts the mock.

use std::path::Path;

use ctxswitch_core::text;
use ctxswitch_sys::file;
use serde::Deserialize;

use crate::Screen;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scenario {
    pub screen: Screen,
    pub draft: String,
    /// Whether the session reads the handoff that a prompt names.
    pub reads_handoff: bool,
    /// Whether the pane knows its session's id, as strict evidence needs.
    pub reports_session: bool,
    pub fault: Vec<Fault>,
}

impl Default for Scenario {
    fn default() -> Self {
        Self { screen: Screen::Prompt, draft: String::new(), reads_handoff: true, reports_session: true, fault: vec![] }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fault {
    on: PaneCall,
    /// Which call of that kind, from 1. Without it, every one.
    nth: Option<u32>,
    #[serde(rename = "do")]
    pub effect: Effect,
    #[serde(default)]
    pub ms: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PaneCall {
    View,
    Paste,
    Enter,
}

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
    /// The session acts on an Enter `ms` later.
    Late,
    /// The user types just before the call.
    Draft,
    /// A dialog opens just before the call.
    Dialog,
    /// From this call on, the pane hosts something else.
    ChangeIdentity,
}

impl Scenario {
    pub fn load(path: &Path) -> Result<Self, String> {
        let text = file::read_text(path, 1 << 20).map_err(|error| error.to_string())?;
        toml::from_str(text.trim_start_matches(text::BOM)).map_err(|error| format!("{}: {error}", path.display()))
    }

    pub fn faults(&self, call: PaneCall, count: u32) -> impl Iterator<Item = &Fault> {
        self.fault.iter().filter(move |fault| fault.on == call && fault.nth.is_none_or(|nth| nth == count))
    }
}
