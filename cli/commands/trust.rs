use clap::Args;
use ctxswitch_claude::project::Project;
use ctxswitch_config::{Config, trust};
use ctxswitch_core::error::Result;
use ctxswitch_core::place::Flags;

use super::args::ProjectArg;
use super::globals::Globals;
use crate::output::{self, Exit};

/// Let the project's .ctxswitch.toml run code and send data, until its contents change
#[derive(Args)]
pub struct Trust {
    #[command(flatten)]
    project: ProjectArg,
}

impl Trust {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let project = self.project.resolve()?;
        let store = globals.store_for(&project);
        let ignored = Config::load(&store, &project, &Flags::default()).untrusted;
        let granted = trust::grant(&store, &ctxswitch_config::nearest_file(&Project::find(&project)))?;
        Config::load(&store, &project, &Flags::default()).notices().iter().for_each(output::warn);
        globals.done(&granted, |granted| {
            let now =
                if ignored.is_empty() { String::new() } else { format!(" Now in effect: {}.", ignored.join(", ")) };
            format!("Trusted {} as it is now.{now}", output::path(&granted.file))
        })
    }
}
