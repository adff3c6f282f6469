use clap::Args;
use ctxswitch_claude::process::{self, Role};
use ctxswitch_claude::project::Project;
use ctxswitch_config::{Config, trust};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::Flags;
use ctxswitch_store::Seats;
use ctxswitch_store::Store;
use ctxswitch_sys::os;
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
        if is_under_agent(&store) {
            let why = "an agent could run this, and so lift its own guards";
            return Err(Error::refused(why, "Read the file, and run `ctxswitch trust` in a terminal of your own."));
        }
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

/// By Claude Code's registry, since a command can empty its own environment.
fn is_under_agent(store: &Store) -> bool {
    os::lineage(os::own_pid()).filter_map(os::seat_of).any(|seat| {
        let claude_dir = store.seat(seat).map_or_else(|_| process::config_dir(), |known| known.place.claude_dir);
        let role = Role::of(&claude_dir, seat.pid);
        role.session_id.is_some() && role.describes(seat)
    })
}
