use clap::Args;
use ctxswitch_claude::project::Project;
use ctxswitch_config::{Config, trust};
use ctxswitch_rules::error::Result;
use ctxswitch_rules::place::Flags;
use serde_json::json;

use super::args::ProjectArg;
use super::globals::Globals;
use crate::output::{self, Exit};

/// Let the project's .ctxswitch.toml, as it is now, run code and send data. It holds until you trust another
#[derive(Args)]
pub struct Trust {
    #[command(flatten)]
    project: ProjectArg,
}

impl Trust {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let project = self.project.resolve()?;
        let store = globals.store_for(&project);
        super::globals::refuse_agents(&store, "trust", "lift its own guards")?;
        let file = ctxswitch_config::nearest_file(&store, &Project::find(&project));
        let has_left = ctxswitch_config::forget_earlier_project(&store, &Project::find(&project));
        if trust::revoke_if_removed(&store, &file) || (has_left && !file.exists()) {
            let said = format!("There is no {}, and what you trusted before no longer holds.", output::path(&file));
            return globals.done(&json!({"file": file, "sha256": null}), |_| said);
        }
        let ignored = Config::load(&store, &project, &Flags::default()).untrusted;
        let granted = ctxswitch_config::trust_file(&store, &file)?;
        Config::load(&store, &project, &Flags::default()).notices().iter().for_each(output::warn);
        globals.done(&granted, |granted| {
            let now =
                if ignored.is_empty() { String::new() } else { format!(" Now in effect: {}.", ignored.join(", ")) };
            format!("Trusted {} as it is now.{now}", output::path(&granted.file))
        })
    }
}
