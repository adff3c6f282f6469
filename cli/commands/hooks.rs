use clap::Args;
use ctxswitch_claude::settings::Invocation;
use ctxswitch_claude::version::Version;
use ctxswitch_config::Config;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::place::Flags;
use ctxswitch_supervisor::Context;
use serde_json::json;

use super::args::ProjectArg;
use super::globals::Globals;
use super::install;
use crate::output::{Exit, Output};

/// Print a settings fragment that records sessions and asks for nothing. Changes no file
#[derive(Args)]
pub struct Hooks {
    #[command(flatten)]
    project: ProjectArg,
}

impl Hooks {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let flags = Flags { manual: true, ..Flags::default() };
        let config = Config::load(&globals.store, &self.project.resolve()?, &flags).checked()?;
        let invocation = Invocation { state_dir: Some(globals.store.root().into()), flags, ..Invocation::default() };
        let context = Context { store: globals.store.clone(), config };
        let wanted = install::wanted(&context, invocation, Version::installed(), Vec::new());
        let fragment = json!({"hooks": wanted.hooks(), "permissions": {"allow": wanted.rules}});
        Output { json: true }.print(&fragment, |_| String::new());
        Ok(Exit::Success)
    }
}
