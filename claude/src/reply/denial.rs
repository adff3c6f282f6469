//! Denials that Claude Code would pass over, because a field is missing, null, misplaced or of another type, or because
//! the reply is cut off or has other lines round it.

use serde_json::{Map, Value};

use super::fields::{Permission, Reply};
use crate::event::Event;
use crate::lossy;

type Object = Map<String, Value>;

/// How many lines are tried as the start of a reply.
const MAX_STARTS: usize = 16;

/// Makes `read` say what `stdout` plainly means, if that is to stop something.
pub(super) fn heed(event: &Event, stdout: &str, read: &mut Result<Reply, String>) {
    let is_gate = event.is_gate() || *event == Event::PermissionRequest;
    let takes_context = matches!(event, Event::UserPromptSubmit | Event::UserPromptExpansion | Event::SessionStart);
    // Elsewhere a sound reply means what it says, and text is text.
    let Some(said) = (is_gate || read.is_err()).then(|| reply_in(stdout, !takes_context)).flatten() else { return };
    let specific = field(&said, "hookSpecificOutput").and_then(Value::as_object);
    let answer = specific.into_iter().chain([&said]).find_map(|part| field(part, "decision")?.as_object());
    let values = |names: &'static [&str]| {
        let parts = answer.into_iter().chain(specific).chain([&said]);
        parts.flat_map(|part| names.iter().filter_map(|name| field(part, name)?.as_str()))
    };
    let says = |words: &[&str]| {
        let names: &[_] = if is_gate { &["permissionDecision", "decision", "behavior"] } else { &["decision"] };
        values(names).any(|value| words.contains(&value.trim().to_lowercase().as_str()))
    };
    let reason = values(&["permissionDecisionReason", "reason", "message", "stopReason"]).next();
    let reason = reason.unwrap_or("A hook blocked this and gave no reason.");
    let mut reply = read.clone().unwrap_or_default();
    if says(if is_gate { &["deny", "denied", "block", "blocked"] } else { &["block"] }) {
        // What we do not know could void the reply in which the denial is passed on.
        reply = Reply { system_message: reply.system_message, ..Reply::blocking(event, reason) };
    } else if *event == Event::PreToolUse
        && says(&["ask"])
        && reply.specific.permission_decision < Some(Permission::Ask)
    {
        reply = Reply::default();
        (reply.specific.permission_decision, reply.specific.permission_decision_reason) =
            (Some(Permission::Ask), Some(reason.into()));
    }
    if field(&said, "continue") == Some(&Value::Bool(false)) && reply.proceed.is_none() {
        reply.end_turn(reason);
    }
    if reply != Reply::default() {
        *read = Ok(reply);
    }
}

/// In any case, and with or without underscores.
fn field<'a>(object: &'a Object, name: &str) -> Option<&'a Value> {
    let is_it = |key: &str| key.replace('_', "").eq_ignore_ascii_case(name);
    object.iter().find(|(key, value)| is_it(key) && !value.is_null()).map(|(_, value)| value)
}

/// The last reply that begins a line. Where text is context for the model, one in the middle may be a quotation.
fn reply_in(stdout: &str, may_be_in_middle: bool) -> Option<Object> {
    let line_starts =
        || stdout.rmatch_indices('\n').map(|(at, _)| stdout[at..].trim_start()).filter(|rest| rest.starts_with('{'));
    let starts = || line_starts().take(MAX_STARTS).chain(stdout.starts_with('{').then_some(stdout));
    let is_reply = |object: &Object| {
        ["hookSpecificOutput", "permissionDecision", "decision", "continue"]
            .iter()
            .any(|name| field(object, name).is_some())
    };
    let leading = |rest: &str| {
        let may_have_more = may_be_in_middle || rest.len() == stdout.len();
        may_have_more.then(|| serde_json::Deserializer::from_str(rest).into_iter().next()?.ok())?
    };
    let whole = starts().filter_map(|rest| lossy::object(rest).ok().or_else(|| leading(rest)));
    // A part of an object that is spread over lines is no reply of its own.
    lossy::object(stdout).ok().or_else(|| whole.chain(starts().filter_map(before_fault)).find(is_reply))
}

/// What JSON that is cut off, or broken by a quote or a line break in a reason, says before that.
fn before_fault(json: &str) -> Option<Object> {
    let mut ends = json.match_indices('"').map(|(at, _)| &json[..=at]).take(MAX_STARTS * 2).collect::<Vec<_>>();
    ends.reverse();
    let closed = |start: &str| ["}", "}}", "}}}"].iter().find_map(|end| lossy::object(&format!("{start}{end}")).ok());
    serde_json::Deserializer::from_str(json).into_iter::<Object>().next()?.err()?;
    ends.into_iter().find_map(closed)
}
