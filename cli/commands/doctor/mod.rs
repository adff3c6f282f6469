mod checks;
mod installation;

use std::fmt;
use std::path::Path;

use clap::Args;
use ctxswitch_claude::version::Version;
use ctxswitch_core::error::Result;
use ctxswitch_core::text::sanitize_line;
use ctxswitch_supervisor::Context;
use serde::Serialize;

use super::args::ProjectArg;
use super::globals::Globals;
use crate::output::{self, BAD, Exit, GOOD, WARN};

/// Check everything that a reset needs. Exits 3 if resets cannot work
#[derive(Args)]
pub struct Doctor {
    #[command(flatten)]
    project: ProjectArg,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Warning,
    /// Resets cannot work.
    Failure,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Check {
    Settings,
    Claude,
    Config,
    Hooks,
    #[serde(rename = "status line")]
    StatusLine,
    Rules,
    State,
    Mod,
    Backends,
    Limit,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Serialize)]
pub struct Finding {
    check: Check,
    level: Level,
    detail: String,
    remedy: Option<String>,
}

impl Finding {
    fn line(&self) -> String {
        let (style, mark) = match self.level {
            Level::Ok => (GOOD, "ok  "),
            Level::Warning => (WARN, "warn"),
            Level::Failure => (BAD, "FAIL"),
        };
        let remedy = self.remedy.as_ref().map(|remedy| format!(". {remedy}")).unwrap_or_default();
        let text = output::wrapped(
            &format!("{mark} {:<12}", self.check.to_string()),
            &sanitize_line(&format!("{}{remedy}", self.detail)),
        );
        output::paint(style, mark) + &text[mark.len()..]
    }
}

/// Only what is wrong.
pub fn problems(context: &Context, project: &Path, version: Option<Version>) -> Vec<Finding> {
    checks::all(context, project, version).into_iter().filter(|finding| finding.level != Level::Ok).collect()
}

pub fn summary(findings: &[Finding]) -> String {
    let verdict =
        if works(findings) { "Resets can work." } else { "Resets cannot work until the failures above are fixed." };
    findings.iter().map(Finding::line).collect::<String>() + verdict
}

fn works(findings: &[Finding]) -> bool {
    findings.iter().all(|finding| finding.level != Level::Failure)
}

impl Doctor {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let project = self.project.resolve()?;
        let findings = checks::all(&globals.context_for(&project), &project, Version::installed());
        globals
            .output
            .print(&serde_json::json!({"ok": works(&findings), "findings": findings}), |_| summary(&findings));
        Ok(if works(&findings) { Exit::Success } else { Exit::Refused })
    }
}
