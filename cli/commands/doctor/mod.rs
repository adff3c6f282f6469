mod checks;
mod examination;
mod finding;
mod installation;
mod live;
mod sessions;

use std::path::Path;

use clap::Args;
use ctxswitch_claude::version::Version;
use ctxswitch_rules::error::Result;
use ctxswitch_supervisor::Context;
pub use finding::Finding;
use finding::{Check, Level};

use super::args::ProjectArg;
use super::globals::Globals;
use crate::output::Exit;

/// Check everything that a reset needs. Exits 3 if resets cannot work
#[derive(Args)]
#[command(after_help = "Examples:\n  ctxswitch doctor\n  ctxswitch doctor --live --model sonnet --max-usd 0.50")]
pub struct Doctor {
    #[command(flatten)]
    project: ProjectArg,
    /// Instead, take your own Claude Code and account through one small reset in a temporary folder. It costs money, and
    /// exits 4 if the trial fails
    #[arg(long)]
    live: bool,
    /// The model for that trial [default: your usual one]
    #[arg(long, requires = "live", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    model: Option<String>,
    #[command(flatten)]
    caps: live::Caps,
}

/// Only what is wrong.
pub fn problems(context: &Context, project: &Path, version: Option<Version>) -> Vec<Finding> {
    checks::all(context, project, version).into_iter().filter(|finding| finding.level != Level::Ok).collect()
}

pub fn summary(findings: &[Finding]) -> String {
    let is_doubt = |found: &Finding| {
        found.level == Level::Warning
            && matches!(found.check, Check::Claude | Check::Mod | Check::Limit | Check::Sessions)
    };
    let verdict = match (works(findings), findings.iter().any(is_doubt)) {
        (false, _) => "Resets cannot work until the failures above are fixed.",
        (true, true) => "Some resets may not happen. See the warnings above.",
        (true, false) => "Resets can work.",
    };
    findings.iter().map(Finding::line).collect::<String>() + verdict
}

fn works(findings: &[Finding]) -> bool {
    findings.iter().all(|finding| finding.level != Level::Failure)
}

impl Doctor {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let project = self.project.resolve()?;
        let context = globals.context_for(&project);
        if self.live {
            // A mistake in the config could be in the wrapper that confines Claude Code.
            return live::run(&context.checked()?, self.model.as_deref(), self.caps, globals.output);
        }
        ctxswitch_supervisor::replace_lost_supervisors(&context.store);
        let findings = checks::all(&context, &project, Version::installed());
        globals
            .output
            .print(&serde_json::json!({"ok": works(&findings), "findings": findings}), |_| summary(&findings));
        Ok(if works(&findings) { Exit::Success } else { Exit::Refused })
    }
}
