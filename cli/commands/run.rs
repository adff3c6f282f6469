use clap::Args;
use ctxswitch_claude::process;
use ctxswitch_claude::version::Version;
use ctxswitch_rules::BackendName;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::limit::Limit;
use ctxswitch_rules::place::{Flags, Place};
use ctxswitch_supervisor::Context;
use ctxswitch_supervisor::headless::{self, Command, Unsupported};
use ctxswitch_sys::{file, os};

use super::globals::{Globals, hooks_of};
use super::install;
use crate::output::{self, Exit};

/// Take a headless `claude -p` through as many resets as it needs. Its output and exit code are those of a plain run
#[derive(Args)]
#[command(after_help = "Examples:
  ctxswitch run -- claude -p 'Port the parser' --max-budget-usd 20
  ctxswitch run --limit 150k -- claude -p --output-format json < task.md")]
pub struct Run {
    /// When to reset: a share of the window (40%) or tokens (250k) [default: as for any session]
    #[arg(long)]
    limit: Option<Limit>,
    /// Claude Code's command line
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    words: Vec<String>,
}

impl Run {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let project = file::canonicalize(".")?;
        let installed = hooks_of(&project);
        let backend = Some(BackendName::builtin(Place::HEADLESS));
        let flags = Flags { limit: self.limit.or(installed.flags.limit), backend, manual: false };
        let place = Place { interactive: true, project, claude_dir: process::config_dir(), flags };
        let context = Context::for_place(&globals.store_of(&installed), &place);
        let command = match Command::parse(&self.words, &place)? {
            Ok(command) => command,
            Err(Unsupported(why)) => {
                output::warn(format!("this runs as it is, with no resets, because {why}."));
                let error = os::become_process(&mut headless::claude_command(
                    &context.store,
                    &place,
                    &self.words[0],
                    &self.words[1..],
                )?);
                return Err(Error::refused(
                    format!("{} could not start: {error}", self.words[0]),
                    "Is it on the PATH?",
                ));
            }
        };
        // Nothing can press Esc, so the events of the oldest version are enough. Handlers are not run from here.
        let mut config = context.config.clone();
        config.handlers.clear();
        let mut hooks = ctxswitch_hooks::registrations(&config, Some(Version::OLDEST));
        hooks.retain(|hook| !ctxswitch_hooks::is_dispensable(&hook.event));
        let rules = install::rules(&context, ctxswitch_supervisor::binary());
        headless::run(&context.store, place, command, &hooks, &rules).map(Exit::Theirs)
    }
}
