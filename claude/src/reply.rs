//! What a hook answers.

use ctxswitch_core::text::BOM;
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
    /// Output that is not JSON, for the events that take it so.
    #[serde(skip)]
    pub plain: Option<String>,
    /// The reason for a block, in an event for which we know no JSON that says so.
    #[serde(skip)]
    pub exit_two: Option<String>,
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
    /// What a hook means by exit code 0 and this output.
    pub fn of_output(event: &Event, stdout: &str) -> Result<Self, String> {
        let text = stdout.trim_start_matches(BOM).trim();
        let mut reply = Self::default();
        if !text.starts_with('{') {
            match event {
                Event::SessionStart | Event::UserPromptSubmit => reply.tell_model(text),
                Event::PreCompact | Event::Other(_) => append(&mut reply.plain, text),
                _ => {}
            }
            return Ok(reply);
        }
        reply = serde_json::from_str(text).map_err(|error| format!("its output is not a valid reply: {error}"))?;
        if let Some(other) = reply.specific.hook_event_name.take().filter(|named| named != event) {
            return Err(format!("it answered a {event} as if it were a {other}"));
        }
        // The older way to say the same.
        if let Some(decision) = reply.decision.take_if(|_| *event == Event::PreToolUse) {
            let permission = if decision == Decision::Block { Permission::Deny } else { Permission::Allow };
            reply.specific.permission_decision = reply.specific.permission_decision.max(Some(permission));
            append(&mut reply.specific.permission_decision_reason, &reply.reason.take().unwrap_or_default());
        }
        Ok(reply)
    }

    /// What a hook means by exit code 2. It becomes JSON where it can, so that the other replies are not lost.
    pub fn blocking(event: &Event, reason: &str) -> Self {
        use Event::*;
        let reason = if reason.is_empty() { "A hook blocked this and gave no reason." } else { reason }.to_owned();
        let mut reply = Self::default();
        match event {
            PreToolUse => {
                reply.specific.permission_decision = Some(Permission::Deny);
                reply.specific.permission_decision_reason = Some(reason);
            }
            PermissionRequest => {
                reply
                    .specific
                    .other
                    .insert("decision".into(), serde_json::json!({"behavior": "deny", "message": reason}));
            }
            UserPromptSubmit | PostToolUse | PostToolUseFailure | PostToolBatch | Stop | SubagentStop | PreCompact => {
                (reply.decision, reply.reason) = (Some(Decision::Block), Some(reason));
            }
            SessionStart | StopFailure | Interrupt | SubagentStart | InstructionsLoaded | Notification => {
                reply.tell_user(&reason)
            }
            Other(_) => reply.exit_two = Some(reason),
        }
        reply
    }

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
    pub fn into_output(mut self, event: &Event) -> Option<String> {
        if self == Self::default() {
            return None;
        }
        self.specific.hook_event_name = Some(event.clone());
        serde_json::to_string(&self).ok().filter(|json| json != "{}").or(self.plain)
    }
}
