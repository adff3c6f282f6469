//! What every check can look at, and where it records what it finds.

use std::path::Path;

use ctxswitch_claude::settings::{Layers, Settings};
use ctxswitch_claude::version::Version;
use ctxswitch_rules::watcher::Attention;
use ctxswitch_supervisor::Context;

use super::finding::{Check, Finding, Level};

pub const REINSTALL: &str = "Run `ctxswitch install` again.";

pub struct Examination<'a> {
    pub context: &'a Context,
    pub project: &'a Path,
    pub claude_dir: &'a Path,
    pub version: Option<Version>,
    /// The one that wins first.
    pub settings: Vec<Settings>,
    pub layers: Layers,
    pub findings: Vec<Finding>,
}

impl Examination<'_> {
    pub fn found(&mut self, check: Check, level: Level, detail: impl ToString, remedy: &str) {
        self.findings.push(Finding { check, level, detail: detail.to_string(), remedy: Some(remedy.into()) });
    }

    pub fn flag(&mut self, check: Check, level: Level, attention: Attention) {
        self.found(check, level, attention.problem, &attention.remedy);
    }

    /// Recorded only if this check has found nothing wrong.
    pub fn otherwise_ok(&mut self, check: Check, detail: impl ToString) {
        if self.findings.iter().all(|finding| finding.check != check || finding.level == Level::Ok) {
            self.findings.push(Finding { check, level: Level::Ok, detail: detail.to_string(), remedy: None });
        }
    }
}
