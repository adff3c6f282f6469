//! One request, as `status` shows it.

use std::fmt::Write;
use std::path::PathBuf;

use anstyle::Style;
use ctxswitch_rules::chain::{Chain, Recovery};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::reset::{Cause, Outcome, PassedOver, Receipt, Stage};
use ctxswitch_rules::text::sanitize_line;
use ctxswitch_rules::{BackendName, Pid, RequestId, SessionId, Time};
use ctxswitch_store::{Logs, Storage, Store};
use serde::Serialize;

use crate::output::{self, BAD, Exit, GOOD, WARN};

#[derive(Serialize)]
pub struct Shown {
    pub request_id: RequestId,
    pub stage: Stage,
    pub outcome: Option<Outcome>,
    /// Why it ended, or what it waits for.
    pub reason: Option<String>,
    pub reason_code: Option<Cause>,
    pub helper_pid: Option<Pid>,
    pub retry_eligible: bool,
    /// The request that has superseded this one.
    pub current_request_id: Option<RequestId>,
    pub advice: String,
    /// Whether the agent was told to carry on after a refusal.
    pub carried_on: bool,
    pub warning: Option<String>,
    pub project: PathBuf,
    pub session_id: SessionId,
    pub new_session_id: Option<SessionId>,
    pub backend: BackendName,
    pub passed_over: Vec<PassedOver>,
    /// For a launch: what opened the tab, and the command that shows it if nobody can see it.
    pub launcher: Option<BackendName>,
    pub attach: Option<String>,
    /// For a launch: the caller's options that the new process was not given.
    pub dropped_options: Vec<String>,
    pub folder: PathBuf,
    pub stages: Vec<ShownStage>,
    pub recoveries: Vec<Recovery>,
}

#[derive(Serialize)]
pub struct ShownStage {
    stage: Stage,
    #[serde(serialize_with = "output::rfc3339")]
    pub at: Time,
}

pub fn style(outcome: Option<Outcome>) -> Style {
    match outcome {
        Some(Outcome::Resumed) => GOOD,
        None | Some(Outcome::NotCleared) => WARN,
        Some(_) => BAD,
    }
}

impl Shown {
    pub fn find(store: &Store, id: &RequestId) -> Result<Self> {
        let chain = store.chain_with(id)?;
        Ok(Self::new(store, &chain, &store.receipt_of(&chain.requests[id])?))
    }

    pub fn new(store: &Store, chain: &Chain, receipt: &Receipt) -> Self {
        let (request, outcome) = (&receipt.request, receipt.outcome());
        let progress = &request.progress;
        let (reason, folder) = (receipt.reason(), store.folder(&request.id));
        let latest = chain.claimant_of(&request.session).map(|latest| latest.request.id.clone());
        let current =
            latest.filter(|id| *id != request.id && outcome.is_some_and(|outcome| outcome != Outcome::Resumed));
        let failed = chain.requests.get(&request.id).filter(|_| receipt.has_failed());
        Self {
            request_id: request.id.clone(),
            stage: progress.stage(),
            outcome,
            reason: reason.map(|reason| reason.detail.clone()),
            reason_code: reason.map(|reason| reason.cause),
            helper_pid: progress.helper_pid,
            retry_eligible: receipt.left_session_intact() && current.is_none(),
            advice: current.as_ref().map_or_else(|| receipt.advice(), |id| format!("Request {id} has superseded it.")),
            current_request_id: current,
            carried_on: progress.carried_on,
            warning: receipt.warning(),
            project: request.place.project.clone(),
            session_id: request.session.clone(),
            new_session_id: chain.requests.get(&request.id).and_then(|record| record.created.clone()),
            backend: request.route.backend.clone(),
            launcher: request
                .launch
                .as_ref()
                .filter(|_| !request.is_stop())
                .map(|launch| launch.route.launcher.clone()),
            attach: progress.opened.as_ref().and_then(|opened| opened.attach.clone()),
            dropped_options: progress.dropped_options.clone(),
            passed_over: request.route.passed_over.clone(),
            stages: progress.stages.iter().map(|reached| ShownStage { stage: reached.stage, at: reached.at }).collect(),
            recoveries: failed.map(|record| record.recoveries.clone()).unwrap_or_default(),
            folder: folder.path().into(),
        }
    }

    /// The outcome, or the stage while there is none.
    pub fn state(&self) -> String {
        self.outcome.map_or_else(|| self.stage.to_string(), |outcome| outcome.to_string())
    }

    pub fn exit(&self) -> Exit {
        if self.outcome.is_some_and(|outcome| outcome != Outcome::Resumed) { Exit::Unsuccessful } else { Exit::Success }
    }

    pub fn describe(&self) -> String {
        let mut text = format!("Request {}: {}\n", self.request_id, output::paint(style(self.outcome), self.state()));
        let mut row =
            |name: &str, value: &str| text += &output::wrapped(&format!("  {name:<9}"), &sanitize_line(value));
        self.reason.iter().for_each(|reason| row("reason", reason));
        self.warning.iter().for_each(|warning| row("warning", warning));
        if self.carried_on {
            row("then", "the agent was told to carry on");
        }
        row("project", &output::path(&self.project));
        row("session", self.session_id.as_str());
        self.new_session_id.iter().for_each(|session| row("became", session.as_str()));
        row("backend", self.backend.as_str());
        self.passed_over.iter().for_each(|other| row("", &format!("not {}: {}", other.backend, other.why)));
        self.launcher.iter().for_each(|launcher| row("launcher", launcher.as_str()));
        self.attach.iter().for_each(|command| row("attach", command));
        if !self.dropped_options.is_empty() {
            row("dropped", &self.dropped_options.join(", "));
        }
        row("folder", &output::path(&self.folder));
        row("next", &self.advice);
        for reached in &self.stages {
            let _ = writeln!(text, "  {}  {}", output::clock(reached.at, "%F %T%.3f"), reached.stage);
        }
        for recovery in &self.recoveries {
            let _ = writeln!(text, "  {}  recover: {}", output::clock(recovery.at, "%F %T%.3f"), recovery.finding);
        }
        text
    }
}
