//! What a hook answers.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::event::Event;

/// Above this many UTF-16 units, the model gets a file path and a short preview instead of the context.
pub const MAX_CONTEXT: usize = 10_000;

/// In rising order of force.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Allow,
    Ask,
    Defer,
    Deny,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approve,
    Block,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    #[serde(rename = "continue", skip_serializing_if = "Option::is_none")]
    pub proceed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suppress_output: Option<bool>,
    /// For the user only.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, rename = "hookSpecificOutput", skip_serializing_if = "Specific::is_empty")]
    pub specific: Specific,
    /// Fields that we do not know, passed on as they are.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Specific {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook_event_name: Option<Event>,
    /// For the model. At a Stop it continues the turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_context: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission_decision: Option<Permission>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub permission_decision_reason: Option<String>,
    /// Rewrites such as `updatedInput`, and fields that we do not know.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Specific {
    pub fn is_empty(&self) -> bool {
        *self == Self { hook_event_name: self.hook_event_name.clone(), ..Self::default() }
    }
}

/// Adds `more` to a text field, on a line of its own.
pub fn append(field: &mut Option<String>, more: &str) {
    match field {
        _ if more.is_empty() => {}
        Some(text) => *text = format!("{text}\n{more}"),
        None => *field = Some(more.into()),
    }
}

impl Reply {
    pub fn tell_model(&mut self, text: &str) {
        append(&mut self.specific.additional_context, text);
    }

    pub fn tell_user(&mut self, text: &str) {
        append(&mut self.system_message, text);
    }

    /// Ends the turn, whatever another Stop hook says.
    pub fn end_turn(&mut self, reason: &str) {
        self.proceed = Some(false);
        append(&mut self.stop_reason, reason);
    }

    /// The hook's stdout; `None` if there is nothing to say.
    pub fn to_json(mut self, event: &Event) -> Option<String> {
        self.specific.hook_event_name = Some(event.clone());
        serde_json::to_string(&self).ok().filter(|json| json != "{}")
    }
}
