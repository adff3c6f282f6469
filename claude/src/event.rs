//! Hook payloads.

use std::fmt;
use std::mem::discriminant;
use std::path::PathBuf;
use std::time::Duration;

use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::limit::Tokens;
use ctxswitch_rules::place::{Mode, Model};
use ctxswitch_rules::reset::StopRecord;
use ctxswitch_rules::seat::{CallId, Ending, Fact, Report, Start, Stop, TaskId, TurnId};
use ctxswitch_rules::text::{BOM, clip};
use ctxswitch_rules::{Sender, SessionId};
use ctxswitch_sys::env;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::failure;
use crate::lossy::{Text, field, text};
use crate::tool::ToolCall;

/// The reasons for a SessionEnd that end the process too. A clear is not kept waiting for our hook.
pub const EXIT_MATCHER: &str = "prompt_input_exit|logout|other";

/// A hook event, known to us or not.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Event {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    PostToolBatch,
    Stop,
    StopFailure,
    Interrupt,
    SubagentStart,
    SubagentStop,
    PreCompact,
    InstructionsLoaded,
    Notification,
    SessionEnd,
    // Only the user's handlers act on these.
    ConfigChange,
    CwdChanged,
    DirectoryAdded,
    Elicitation,
    ElicitationResult,
    FileChanged,
    MessageDisplay,
    PermissionDenied,
    PostCompact,
    PostModelSwitch,
    PreModelSwitch,
    Setup,
    TaskCompleted,
    TaskCreated,
    TeammateIdle,
    UserPromptExpansion,
    WorktreeCreate,
    WorktreeRemove,
    #[serde(untagged)]
    Other(String),
}

impl Event {
    #[rustfmt::skip]
    pub const KNOWN: &[Self] = {
        use Event::*;
        &[
            SessionStart, UserPromptSubmit, PreToolUse, PermissionRequest, PostToolUse, PostToolUseFailure,
            PostToolBatch, Stop, StopFailure, Interrupt, SubagentStart, SubagentStop, PreCompact, InstructionsLoaded,
            Notification, ConfigChange, CwdChanged, DirectoryAdded, Elicitation, ElicitationResult, FileChanged,
            MessageDisplay, PermissionDenied, PostCompact, PostModelSwitch, PreModelSwitch, SessionEnd, Setup,
            TaskCompleted, TaskCreated, TeammateIdle, UserPromptExpansion, WorktreeCreate, WorktreeRemove,
        ]
    };

    pub fn named(name: &str) -> Self {
        let deserializer = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(name);
        Self::deserialize(deserializer).unwrap_or_else(|_| Self::Other(name.into()))
    }

    /// Whether what a hook prints is the answer itself, even if it is JSON: a path, or words for a compaction.
    pub fn takes_output_as_text(&self) -> bool {
        matches!(self, Self::PreCompact | Self::PostCompact | Self::WorktreeCreate)
    }

    /// Whether the user sees a hook's `systemMessage`.
    pub fn shows_messages(&self) -> bool {
        use Event::*;
        let is_quiet = matches!(self, StopFailure | Notification | InstructionsLoaded | SessionEnd | WorktreeRemove)
            || matches!(self, ConfigChange | Elicitation | ElicitationResult | MessageDisplay | Interrupt);
        !is_quiet && !self.takes_output_as_text()
    }

    /// How long Claude Code waits for a hook that sets no timeout.
    pub fn default_timeout(&self) -> Duration {
        match self {
            Self::SessionEnd => {
                let set = env::text("CLAUDE_CODE_SESSIONEND_HOOKS_TIMEOUT_MS").and_then(|millis| millis.parse().ok());
                Duration::from_millis(set.unwrap_or(1500))
            }
            Self::MessageDisplay => Duration::from_secs(10),
            Self::UserPromptSubmit | Self::PreModelSwitch => Duration::from_secs(30),
            _ => Self::USUAL_TIMEOUT,
        }
    }

    /// Whether a hook that runs out of time stops what the event is about.
    pub fn is_blocked_by_timeout(&self) -> bool {
        *self == Self::PreModelSwitch
    }

    /// Whether it comes before something that a hook can forbid, and that is then not done.
    pub fn is_gate(&self) -> bool {
        use Event::*;
        matches!(self, PreToolUse | UserPromptSubmit | UserPromptExpansion | PreModelSwitch | ConfigChange)
            || matches!(self, Other(name) if name == "PreSkillShellCommand")
    }

    pub const USUAL_TIMEOUT: Duration = Duration::from_secs(600);

    /// One that we do not know may be.
    pub fn is_about_one_tool(&self) -> bool {
        use Event::*;
        matches!(self, PreToolUse | PostToolUse | PostToolUseFailure | PermissionRequest | PermissionDenied | Other(_))
    }

    pub fn is_per_tool(&self) -> bool {
        matches!(self, Self::PreToolUse | Self::PostToolUse | Self::PostToolUseFailure | Self::PostToolBatch)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A payload, parsed once and no further than needed. The same field can have another shape in an event that we do
/// not know, so all but the event's name stay raw until they are asked for.
#[derive(Debug, Deserialize)]
pub struct Payload<'a> {
    pub hook_event_name: Event,
    #[serde(borrow)]
    session_id: Option<&'a RawValue>,
    transcript_path: Option<&'a RawValue>,
    cwd: Option<&'a RawValue>,
    prompt_id: Option<&'a RawValue>,
    permission_mode: Option<&'a RawValue>,
    model: Option<&'a RawValue>,
    context_window: Option<&'a RawValue>,
    agent_id: Option<&'a RawValue>,
    agent_type: Option<&'a RawValue>,
    source: Option<&'a RawValue>,
    prompt: Option<&'a RawValue>,
    tool_name: Option<&'a RawValue>,
    tool_use_id: Option<&'a RawValue>,
    tool_input: Option<&'a RawValue>,
    tool_response: Option<&'a RawValue>,
    /// Not raw, because it can be huge, and would then be scanned twice.
    tool_calls: Option<Vec<ToolCall<'a>>>,
    last_assistant_message: Option<&'a RawValue>,
    background_tasks: Option<&'a RawValue>,
    session_crons: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
    error_details: Option<&'a RawValue>,
    file_path: Option<&'a RawValue>,
    notification_type: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    reason: Option<&'a RawValue>,
    trigger: Option<&'a RawValue>,
    load_reason: Option<&'a RawValue>,
    command_name: Option<&'a RawValue>,
    mcp_server_name: Option<&'a RawValue>,
    stop_hook_active: Option<&'a RawValue>,
    to_model: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Window {
    context_window_size: Tokens,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Task {
    id: TaskId,
    #[serde(rename = "type")]
    kind: String,
    status: String,
    description: Text,
    command: Option<Text>,
    agent_type: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Cron {
    id: String,
    schedule: String,
    prompt: Text,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notification {
    #[serde(alias = "worker_permission_prompt", alias = "elicitation_dialog", alias = "elicitation_url_dialog")]
    PermissionPrompt,
    AgentNeedsInput,
    /// Claude Code has given up its wait for a usage limit, or wants Enter before it goes on.
    #[serde(alias = "quota_auto_resume_stale")]
    QuotaAutoResumeDisabled,
    #[serde(other)]
    Other,
}

impl<'a> Payload<'a> {
    pub fn parse(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json.trim_start_matches(BOM))
    }

    /// The event of a payload that is cut off or broken. Claude Code names it before anything long.
    pub fn event_in(start: &str) -> Option<Event> {
        let (_, rest) = start.split_once("\"hook_event_name\"")?;
        rest.split('"').nth(1).map(Event::named)
    }

    pub fn session(&self) -> Option<SessionId> {
        field(self.session_id)
    }

    pub fn cwd(&self) -> Option<PathBuf> {
        field(self.cwd)
    }

    pub fn prompt(&self) -> Option<String> {
        text(self.prompt)
    }

    /// What a matcher is compared with. `None` for an event that ignores matchers.
    pub fn subject(&self) -> Option<String> {
        use Event::*;
        let raw = match self.hook_event_name {
            SessionStart | ConfigChange | DirectoryAdded => self.source,
            SessionEnd => self.reason,
            PreCompact | PostCompact | Setup => self.trigger,
            Notification => self.notification_type,
            SubagentStart | SubagentStop => self.agent_type,
            StopFailure => self.error,
            InstructionsLoaded => self.load_reason,
            UserPromptExpansion => self.command_name,
            Elicitation | ElicitationResult => self.mcp_server_name,
            PreModelSwitch | PostModelSwitch => self.to_model,
            FileChanged => return text(self.file_path)?.rsplit(std::path::is_separator).next().map(String::from),
            _ => self.tool_name,
        };
        text(raw)
    }

    pub fn transcript(&self) -> Option<PathBuf> {
        field(self.transcript_path)
    }

    /// How the session began, if this is a SessionStart.
    pub fn start(&self) -> Option<Start> {
        (self.hook_event_name == Event::SessionStart).then(|| field(self.source).unwrap_or(Start::Resume))
    }

    /// The SessionStart that came before this event, for when nobody was listening yet.
    pub fn missed_start(&self, source: &str) -> String {
        let (session, transcript, cwd) = (self.session_id, self.transcript_path, self.cwd);
        let start = serde_json::json!({
            "hook_event_name": Event::SessionStart, "source": source,
            "session_id": session, "transcript_path": transcript, "cwd": cwd,
        });
        start.to_string()
    }

    pub fn is_from_subagent(&self) -> bool {
        text(self.agent_id).is_some_and(|id| !id.is_empty())
    }

    pub fn continues_a_blocked_stop(&self) -> bool {
        field(self.stop_hook_active) == Some(true)
    }

    pub fn notification(&self) -> Option<Notification> {
        field(self.notification_type)
    }

    /// The words of a notification.
    pub fn message(&self) -> Option<String> {
        text(self.message)
    }

    pub fn tool(&self) -> ToolCall<'a> {
        ToolCall {
            tool_name: text(self.tool_name).unwrap_or_default(),
            tool_use_id: CallId(text(self.tool_use_id).unwrap_or_default()),
            tool_input: self.tool_input,
            tool_response: self.tool_response,
        }
    }

    /// Whether `output` could stand in for what the tool has returned, as far as that shows its shape.
    pub fn fits_output(&self, output: &Value) -> bool {
        let tool = self.tool();
        let raw: Map<String, Value> = field(self.tool_response).unwrap_or_default();
        let is_required = |name: &str| tool.tool_name == "Bash" && matches!(name, "stdout" | "stderr" | "interrupted");
        let is_kept = |(name, was): (&String, &Value)| match output.get(name) {
            Some(now) => was.is_null() || now.is_null() && !is_required(name) || discriminant(was) == discriminant(now),
            None => !is_required(name),
        };
        tool.could_return(output) && (tool.tool_name.starts_with("mcp__") || raw.iter().all(is_kept))
    }

    pub fn batch(&self) -> &[ToolCall<'a>] {
        self.tool_calls.as_deref().unwrap_or_default()
    }

    fn tasks(&self) -> Option<Vec<Task>> {
        let mut tasks: Vec<Task> = field(self.background_tasks)?;
        tasks.retain(|task| !matches!(task.status.as_str(), "completed" | "failed" | "killed" | "stopped"));
        Some(tasks)
    }

    fn crons(&self) -> Vec<Cron> {
        field(self.session_crons).unwrap_or_default()
    }

    /// The texts of a Stop, which belong in a handoff and not in telemetry.
    pub fn stop_record(&self) -> StopRecord {
        let task = |task: Task| {
            let command = task.command.map(|command| format!(": {}", clip(&command.0, 1000))).unwrap_or_default();
            format!("{} {} ({}){command}", task.kind, task.id.0, clip(&task.description.0, 200))
        };
        let cron = |cron: Cron| format!("{} ({}): {}", cron.id, cron.schedule, clip(&cron.prompt.0, 1000));
        StopRecord {
            last_reply: text(self.last_assistant_message),
            background: self.tasks().unwrap_or_default().into_iter().map(task).collect(),
            schedules: self.crons().into_iter().map(cron).collect(),
            ..StopRecord::default()
        }
    }

    /// What the event means for a seat. `None` if it names no usable session.
    ///
    /// `sender` tells who a prompt is from, and `is_work` whether a call can make a checkpoint stale.
    pub fn report(
        &self,
        sender: impl FnOnce(&str) -> Sender,
        is_work: impl Fn(&ToolCall<'_>) -> bool,
    ) -> Option<Report> {
        let call = |tool: &ToolCall<'_>| tool.call(is_work(tool));
        let fact = match &self.hook_event_name {
            Event::SessionStart => Fact::Started(self.start()?),
            Event::UserPromptSubmit => Fact::Input(sender(&self.prompt().unwrap_or_default())),
            Event::PreToolUse => Fact::ToolBegan(call(&self.tool())),
            Event::PermissionRequest => Fact::Dialog,
            Event::Notification => match self.notification() {
                Some(Notification::PermissionPrompt | Notification::AgentNeedsInput) => Fact::DialogAnnounced,
                Some(Notification::QuotaAutoResumeDisabled) => Fact::LimitWaitDropped,
                Some(Notification::Other) | None => Fact::Other,
            },
            Event::PostToolUse => self.tool().worker_fact().unwrap_or(Fact::Other),
            Event::PostToolBatch => Fact::BatchEnded(self.tool_calls.iter().flatten().map(call).collect()),
            Event::Stop => Fact::Stopped(self.stop()),
            Event::StopFailure => Fact::Failed(failure::read(
                text(self.error),
                text(self.last_assistant_message),
                text(self.error_details),
            )),
            Event::SessionEnd => match text(self.reason).as_deref() {
                Some("prompt_input_exit" | "logout") => Fact::Ending(Ending::Quit),
                Some("other") => Fact::Ending(Ending::Signal),
                _ => Fact::Other,
            },
            Event::Interrupt => Fact::Interrupted,
            Event::SubagentStart => Fact::WorkerStarted(text(self.agent_type).unwrap_or("agent".into())),
            Event::SubagentStop => Fact::WorkerStopped,
            Event::PreCompact => Fact::Compacting,
            Event::InstructionsLoaded => field(self.file_path).map_or(Fact::Other, Fact::Instructions),
            _ => Fact::Other,
        };
        Some(Report {
            turn: text(self.prompt_id).map(TurnId),
            worker: text(self.agent_id).filter(|id| !id.is_empty()).map(TaskId),
            mode: text(self.permission_mode).map(Mode),
            model: text(self.model).map(Model),
            window: field::<Window>(self.context_window).map(|window| window.context_window_size),
            transcript: self.transcript(),
            cwd: self.cwd(),
            fact,
        })
    }

    /// Adds to a Stop's agents those of `running` that are teammates at work.
    ///
    /// A Stop lists a teammate in the same way whether it works or rests, and under another id than its own events
    /// have. Only its SubagentStart and SubagentStop, which fire for each of its turns, tell the two apart.
    pub fn add_working_teammates<'r>(&self, stop: &mut Stop, running: impl Iterator<Item = (&'r TaskId, &'r str)>) {
        let listed = self.tasks().iter().flatten().filter(|task| task.kind == "teammate").count();
        // A teammate's id is `a<name>-<hex>`, and any other agent's is `a<hex>`.
        let teammates = running.filter(|(id, _)| id.0.contains('-')).take(listed);
        if let Some(workers) = &mut stop.workers {
            workers.extend(teammates.map(|(id, kind)| (id.clone(), kind.to_owned())));
        }
    }

    /// A monitor or a teammate stays listed for as long as it exists, and may never report, so it is carried like a
    /// shell. Whatever is unknown counts as an agent.
    fn stop(&self) -> Stop {
        let tasks = self.tasks();
        let listed = tasks.is_some();
        let is_carried = |task: &Task| matches!(task.kind.as_str(), "shell" | "monitor" | "teammate");
        let (shells, agents): (Vec<_>, Vec<_>) = tasks.into_iter().flatten().partition(is_carried);
        let agent = |task: Task| (task.id, task.agent_type.unwrap_or(task.kind));
        Stop {
            workers: listed.then(|| agents.into_iter().map(agent).collect()),
            has_teammates: shells.iter().any(|task| task.kind == "teammate"),
            shells: shells.into_iter().map(|task| task.id).collect(),
            schedules: self.crons().iter().map(|cron| Sha256::of(cron.prompt.0.trim())).collect(),
        }
    }
}
