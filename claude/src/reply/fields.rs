//! The fields of a reply. Each has the type that Claude Code demands, because one wrong field voids a whole reply.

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

/// The answer to an MCP server's question, in rising order of force.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ElicitationAction {
    Accept,
    Cancel,
    Decline,
}

/// The answer to a permission dialog.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "behavior", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum DialogAnswer {
    Allow { updated_input: Option<Map<String, Value>>, updated_permissions: Option<Vec<Map<String, Value>>> },
    Deny { message: Option<String>, interrupt: Option<bool> },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reply {
    #[serde(rename = "continue")]
    pub proceed: Option<bool>,
    pub stop_reason: Option<String>,
    pub suppress_output: Option<bool>,
    /// For the user only.
    pub system_message: Option<String>,
    pub terminal_sequence: Option<String>,
    pub decision: Option<Decision>,
    pub reason: Option<String>,
    #[serde(default, rename = "hookSpecificOutput")]
    pub specific: Specific,
    /// Output that is not JSON, for the events that take it so.
    #[serde(skip)]
    pub plain: Option<String>,
    /// The reason for exit code 2, in an event that has no JSON to say the same.
    #[serde(skip)]
    pub exit_two: Option<String>,
    /// For the model at its next request, from a hook that runs in the background.
    #[serde(skip)]
    pub later: Option<String>,
    /// Our name for the dialog that the event has opened.
    #[serde(skip)]
    pub dialog: Option<ctxswitch_rules::seat::DialogId>,
    /// Why a hook has failed, which blocks nothing.
    #[serde(skip)]
    pub failure: Option<String>,
    /// Fields that we do not know.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Specific {
    pub hook_event_name: Option<Event>,
    /// For the model. At a Stop it continues the turn.
    pub additional_context: Option<String>,
    pub permission_decision: Option<Permission>,
    pub permission_decision_reason: Option<String>,
    pub updated_input: Option<Map<String, Value>>,
    pub updated_tool_output: Option<Value>,
    #[serde(rename = "updatedMCPToolOutput")]
    pub updated_mcp_tool_output: Option<Value>,
    pub classifier_context: Option<String>,
    pub session_title: Option<String>,
    pub suppress_original_prompt: Option<bool>,
    pub initial_user_message: Option<String>,
    pub watch_paths: Option<Vec<String>>,
    pub reload_skills: Option<bool>,
    pub retry: Option<bool>,
    pub decision: Option<DialogAnswer>,
    pub action: Option<ElicitationAction>,
    pub content: Option<Map<String, Value>>,
    pub display_content: Option<String>,
    /// Fields that we do not know.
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

    /// Whether it stops what its event is about.
    pub fn blocks(&self) -> bool {
        self.decision == Some(Decision::Block)
            || self.specific.permission_decision == Some(Permission::Deny)
            || matches!(self.specific.decision, Some(DialogAnswer::Deny { .. }))
    }

    /// Ends the turn, whatever another Stop hook says.
    pub fn end_turn(&mut self, reason: &str) {
        self.proceed = Some(false);
        append(&mut self.stop_reason, reason);
    }
}
