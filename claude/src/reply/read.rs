//! What Claude Code makes of one hook's exit code and output.

use ctxswitch_rules::text::BOM;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::denial;
use super::fields::{Decision, DialogAnswer, ElicitationAction, Permission, Reply, append};
use crate::event::Event::{self, *};
use crate::lossy;

const COMMON_FIELDS: [&str; 8] = [
    "continue",
    "stopReason",
    "suppressOutput",
    "systemMessage",
    "terminalSequence",
    "decision",
    "reason",
    "hookSpecificOutput",
];

/// Each field of `hookSpecificOutput`, and the events that take it. Any other event ignores it.
const SPECIFIC_FIELDS: [(&str, &[Event]); 17] = [
    (
        "additionalContext",
        &[
            SessionStart,
            Setup,
            UserPromptSubmit,
            UserPromptExpansion,
            PreToolUse,
            PostToolUse,
            PostToolUseFailure,
            PostToolBatch,
            Stop,
            SubagentStart,
            SubagentStop,
            Notification,
            PostModelSwitch,
        ],
    ),
    ("permissionDecision", &[PreToolUse, PreModelSwitch]),
    ("permissionDecisionReason", &[PreToolUse, PreModelSwitch]),
    ("updatedInput", &[PreToolUse]),
    ("updatedToolOutput", &[PostToolUse]),
    ("updatedMCPToolOutput", &[PostToolUse]),
    ("classifierContext", &[PostToolUse]),
    ("sessionTitle", &[SessionStart, UserPromptSubmit]),
    ("suppressOriginalPrompt", &[UserPromptSubmit, UserPromptExpansion]),
    ("initialUserMessage", &[SessionStart]),
    ("watchPaths", &[SessionStart, CwdChanged, FileChanged]),
    ("reloadSkills", &[SessionStart]),
    ("retry", &[PermissionDenied]),
    ("decision", &[PermissionRequest]),
    ("action", &[Elicitation, ElicitationResult]),
    ("content", &[Elicitation, ElicitationResult]),
    ("displayContent", &[MessageDisplay]),
];

/// How a hook has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    Signal,
}

impl Reply {
    /// As Claude Code reads it, but what plainly denies is a denial even in a reply that Claude Code would pass over.
    pub fn read(event: &Event, exit: Exit, stdout: &str, stderr: &str) -> Result<Self, String> {
        let (stdout, stderr) = (stdout.trim_start_matches(BOM).trim(), stderr.trim());
        let mut read = Self::read_strictly(event, exit, stdout, stderr);
        if !read.as_ref().is_ok_and(|reply| reply.blocks() || reply.exit_two.is_some()) {
            denial::heed(event, stdout, &mut read);
        }
        read
    }

    /// JSON counts on every exit code, and exit code 2 blocks whatever it says. An error says why the hook has failed.
    fn read_strictly(event: &Event, exit: Exit, stdout: &str, stderr: &str) -> Result<Self, String> {
        let json = parse(event, stdout);
        if exit == Exit::Code(2) && !is_missing_script(event, stdout, stderr) {
            let mut reply = json.ok().flatten().unwrap_or_default();
            // A field that we do not know could void the JSON in which we pass the block on.
            (reply.other, reply.specific.other) = Default::default();
            reply.take_exit_two(event, stderr);
            return Ok(reply);
        }
        let failed = match exit {
            Exit::Code(0) => None,
            Exit::Code(code) => Some(format!("exited with {code}: {stderr}")),
            Exit::Signal => Some(format!("crashed: {stderr}")),
        };
        match json? {
            Some(mut reply) if reply.decision == Some(Decision::Block) && event.takes_output_as_text() => {
                reply.reason.get_or_insert_with(|| stderr.into());
                Ok(reply)
            }
            // A form is answered only by a hook that has ended well.
            Some(reply)
                if matches!(event, Elicitation | ElicitationResult) && reply.decision != Some(Decision::Block) =>
            {
                failed.map_or(Ok(reply), Err)
            }
            Some(reply) if !event.takes_output_as_text() => Ok(reply),
            _ => failed.map_or_else(|| Ok(Self::of_text(event, stdout)), Err),
        }
    }

    /// Whether `stdout` names a field that decides, and yet counts as text: it has other lines round it, or is cut off.
    pub fn is_buried_in(stdout: &str) -> bool {
        let stdout = stdout.trim_start_matches(BOM).trim();
        let names = |field: &&str| stdout.contains(&format!("\"{field}\""));
        lossy::object(stdout).is_err() && ["continue", "decision", "hookSpecificOutput"].iter().any(names)
    }

    fn of_text(event: &Event, text: &str) -> Self {
        let mut reply = Self::default();
        match event {
            SessionStart | UserPromptSubmit | UserPromptExpansion | PostModelSwitch => reply.tell_model(text),
            Other(_) => append(&mut reply.plain, text),
            _ if event.takes_output_as_text() => append(&mut reply.plain, text),
            _ => {}
        }
        reply
    }

    /// A reason that the JSON has given for a block comes before what is on stderr.
    fn take_exit_two(&mut self, event: &Event, stderr: &str) {
        let reason = if stderr.is_empty() { "A hook blocked this and gave no reason." } else { stderr };
        if *event != PermissionRequest && !self.blocks() {
            self.block(event, reason);
        } else if *event != PermissionRequest && self.decision.is_some() {
            // Some events heed only the exit code.
            let given = self.reason.take().unwrap_or_else(|| reason.into());
            self.decision = None;
            self.block(event, &given);
        }
    }

    /// A reply that stops what `event` is about, if that can be stopped.
    pub fn blocking(event: &Event, reason: &str) -> Self {
        let mut reply = Self::default();
        reply.block(event, reason);
        reply
    }

    /// It is said in JSON where that can be done, so that it can stand beside other replies.
    pub(super) fn block(&mut self, event: &Event, reason: &str) {
        let (specific, given) = (&mut self.specific, Some(reason.to_owned()));
        match event {
            PreToolUse | PreModelSwitch => {
                (specific.permission_decision, specific.permission_decision_reason) = (Some(Permission::Deny), given);
            }
            PermissionRequest => specific.decision = Some(DialogAnswer::Deny { message: given, interrupt: None }),
            UserPromptSubmit | UserPromptExpansion | PostToolUse | PostToolUseFailure | PostToolBatch | Stop
            | SubagentStop | PreCompact => (self.decision, self.reason) = (Some(Decision::Block), given),
            Elicitation | ElicitationResult => {
                (specific.action, specific.content, self.reason) = (Some(ElicitationAction::Decline), None, given);
            }
            SessionStart => self.tell_user(reason),
            _ => self.exit_two = given,
        }
    }
}

/// Python and some shells exit 2 when their script is not there. Claude Code does not let that hold an agent.
fn is_missing_script(event: &Event, stdout: &str, stderr: &str) -> bool {
    matches!(event, Stop | SubagentStop | TaskCompleted | TeammateIdle)
        && stdout.is_empty()
        && ["no such file", "can't open"].iter().any(|sign| stderr.to_lowercase().contains(sign))
}

/// `None` if the output is plain text.
fn parse(event: &Event, stdout: &str) -> Result<Option<Reply>, String> {
    if !(stdout.starts_with('{') && stdout.ends_with('}')) {
        return Ok(None);
    }
    match lossy::object(stdout) {
        Ok(object) => {
            validate(event, object).map(Some).map_err(|why| format!("its output is not a valid reply: {why}"))
        }
        Err(_) if is_json_log(stdout) => Ok(None),
        Err(error) => Err(format!("its output is not valid JSON: {error}")),
    }
}

/// Whether it is several lines of JSON, none of which is a reply.
fn is_json_log(stdout: &str) -> bool {
    let is_log =
        |line: &str| lossy::object(line).is_ok_and(|row| !COMMON_FIELDS.iter().any(|key| row.contains_key(*key)));
    stdout.lines().filter(|line| !line.trim().is_empty()).all(is_log)
}

fn validate(event: &Event, mut object: Map<String, Value>) -> Result<Reply, String> {
    if object.get("async") == Some(&Value::Bool(true)) {
        return Ok(Reply::default());
    }
    refuse_null(&object, COMMON_FIELDS)?;
    if let Some(Value::Object(specific)) = object.get_mut("hookSpecificOutput") {
        match specific.get("hookEventName").and_then(Value::as_str).map(Event::named) {
            Some(named) if named != *event && !matches!(named, Other(_)) => return keep_block(event, &named, object),
            _ => keep_fields_of(event, specific)?,
        }
    } else if object.contains_key("hookSpecificOutput") {
        return Err("`hookSpecificOutput` must be an object".into());
    }
    let mut reply = Reply::deserialize(Value::Object(object)).map_err(|error| error.to_string())?;
    reply.terminal_sequence.take_if(|sequence| !is_allowed_sequence(sequence));
    if *event == PreModelSwitch && reply.specific.permission_decision == Some(Permission::Defer) {
        return Err("a model switch cannot be deferred".into());
    }
    if matches!(event, PreToolUse | PreModelSwitch) {
        take_older_decision(&mut reply);
    }
    Ok(reply)
}

/// Of a reply that would be valid in the event that it names, a top-level block still counts.
fn keep_block(event: &Event, named: &Event, mut object: Map<String, Value>) -> Result<Reply, String> {
    validate(named, object.clone())?;
    if object.get("decision") != Some(&"block".into()) {
        return Err(format!("`hookSpecificOutput` needs \"hookEventName\": \"{event}\""));
    }
    object.remove("hookSpecificOutput");
    validate(event, object)
}

fn keep_fields_of(event: &Event, specific: &mut Map<String, Value>) -> Result<(), String> {
    if specific.remove("hookEventName") != Some(event.to_string().into()) {
        return Err(format!("`hookSpecificOutput` needs \"hookEventName\": \"{event}\""));
    }
    if !matches!(event, Other(_)) {
        let (own, foreign): (Vec<_>, Vec<_>) = SPECIFIC_FIELDS.iter().partition(|(_, events)| events.contains(event));
        if own.is_empty() {
            return Err(format!("{event} takes no `hookSpecificOutput`"));
        }
        foreign.into_iter().for_each(|(name, _): &(&str, _)| drop(specific.remove(*name)));
    }
    match specific.get("decision") {
        Some(Value::Object(answer)) if answer.get("behavior") == Some(&"deny".into()) => {
            refuse_null(answer, ["message", "interrupt"])?
        }
        Some(Value::Object(answer)) => refuse_null(answer, ["updatedInput", "updatedPermissions"])?,
        None if *event == PermissionRequest => return Err("`decision` is missing".into()),
        _ => {}
    }
    // A tool's output can be of any type.
    refuse_null(specific, SPECIFIC_FIELDS.iter().map(|(name, _)| *name).filter(|name| !name.ends_with("ToolOutput")))
}

/// Only bells, titles and notifications. Joined to another hook's sequence, anything else would void that one too.
fn is_allowed_sequence(sequence: &str) -> bool {
    const ALLOWED: &str = r"^(?:\x07|\x1b\](?:(?:[012]|99|777);|9;(?:4;|(?!\d)))[^\x07\x1b]*(?:\x07|\x1b\\))*$";
    regress::Regex::new(ALLOWED).is_ok_and(|allowed| allowed.find(sequence).is_some())
}

/// serde takes null for a missing field, and Claude Code does not.
fn refuse_null<'a>(object: &Map<String, Value>, names: impl IntoIterator<Item = &'a str>) -> Result<(), String> {
    let null = names.into_iter().find(|name| object.get(*name).is_some_and(Value::is_null));
    null.map_or(Ok(()), |name| Err(format!("`{name}` is null; leave it out")))
}

/// `decision` and `reason` are the older way to say `permissionDecision` and its reason.
fn take_older_decision(reply: &mut Reply) {
    let (specific, reason) = (&mut reply.specific, reply.reason.take());
    let older =
        reply.decision.take().map(|older| if older == Decision::Block { Permission::Deny } else { Permission::Allow });
    if older > specific.permission_decision {
        (specific.permission_decision, specific.permission_decision_reason) = (older, reason);
    } else if specific.permission_decision == Some(Permission::Deny) {
        specific.permission_decision_reason = specific.permission_decision_reason.take().or(reason);
    }
}
