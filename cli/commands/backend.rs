use clap::Subcommand;
use ctxswitch_backends::Availability;
use ctxswitch_backends::conformance::{self, Check};
use ctxswitch_claude::process;
use ctxswitch_rules::BackendName;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::text::sanitize_line;

use super::args;
use super::globals::Globals;
use crate::output::{self, BAD, Exit, GOOD};

/// List the backends, or try one
#[derive(Subcommand)]
pub enum Backend {
    /// Show which backends are available here
    List,
    /// Run the conformance suite against a multiplexer, in scratch panes
    Check { name: BackendName },
}

impl Backend {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let context = globals.context_for(&args::project(None)?).checked()?;
        context.config.notices().iter().for_each(output::warn);
        let backends = context.backends();
        let Self::Check { name } = self else {
            let line = |found: &Availability| {
                output::wrapped(
                    &format!("{:<8} {:<4}", found.name, if found.available { "yes" } else { "no" }),
                    &sanitize_line(&found.detail),
                )
            };
            let survey = backends.survey(&process::config_dir());
            return globals.done(&serde_json::json!({"backends": survey}), |_| survey.iter().map(line).collect());
        };
        let terminal = backends
            .multiplexer(&name)
            .map_err(|error| Error::refused(error.to_string(), "See `ctxswitch backend list`."))?;
        let checks = conformance::run(&*terminal, tempfile::tempdir()?.path());
        let line = |check: &Check| match &check.failure {
            None => format!("{} {}\n", output::paint(GOOD, "ok  "), check.name),
            Some(why) => format!("{} {}: {}\n", output::paint(BAD, "FAIL"), check.name, sanitize_line(why)),
        };
        globals.output.print(&serde_json::json!({"checks": checks}), |_| checks.iter().map(line).collect());
        Ok(if checks.iter().all(|check| check.failure.is_none()) { Exit::Success } else { Exit::Refused })
    }
}
