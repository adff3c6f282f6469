use clap::Args;
use ctxswitch_config::Setting;
use ctxswitch_rules::error::Result;
use ctxswitch_rules::text::sanitize_line;
use serde::Serialize;

use super::args::ProjectArg;
use super::globals::Globals;
use crate::output::{self, Exit};

/// Print the effective configuration, and where each value came from
#[derive(Args)]
pub struct Config {
    #[command(flatten)]
    project: ProjectArg,
}

#[derive(Serialize)]
struct Report<'a> {
    settings: Vec<Setting>,
    untrusted: &'a [String],
    faults: Vec<String>,
}

impl Config {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let config = globals.context_for(&self.project.resolve()?).config;
        let faults = config.all_faults().map(ToString::to_string).collect();
        globals.output.print(&Report { settings: config.settings(), untrusted: &config.untrusted, faults }, |report| {
            let line = |setting: &Setting| {
                sanitize_line(&format!("{:<44} # {}", format!("{} = {}", setting.key, setting.value), setting.origin))
            };
            report.settings.iter().map(|setting| line(setting) + "\n").collect()
        });
        config.notices().iter().for_each(output::warn);
        Ok(if config.check_strictly().is_ok() { Exit::Success } else { Exit::Refused })
    }
}
