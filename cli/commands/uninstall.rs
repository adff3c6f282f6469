use std::path::PathBuf;

use clap::Args;
use ctxswitch_claude::{process, settings};
use ctxswitch_native::package::Package;
use ctxswitch_rules::error::Result;
use serde::Serialize;

use super::args::SettingsArg;
use super::globals::Globals;
use crate::output::{self, Exit};

const SHARED_FILE: &str = "That file is the whole team's. To leave by yourself, put it back with `git restore`.";

/// Take out what `install` added. State and backups stay
#[derive(Args)]
pub struct Uninstall {
    #[command(flatten)]
    target: SettingsArg,
}

#[derive(Serialize)]
struct Report {
    dry_run: bool,
    changed: bool,
    mod_removed: bool,
    settings: PathBuf,
    backup: Option<PathBuf>,
}

impl Uninstall {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let SettingsArg { scope, project, dry_run } = self.target;
        let claude_dir = process::config_dir();
        let (mut files, package) =
            (settings::homes(scope, &project.resolve()?, &claude_dir)?, Package::new(&claude_dir));
        let _turn = (!dry_run && claude_dir.exists()).then(|| package.lock()).transpose()?;
        let (mut changed, mut backup) = (false, None);
        for file in files.iter().rev() {
            let plan = settings::Uninstall::plan(file, &globals.store)?;
            changed = plan.is_installed();
            if changed && plan.rules().is_none() {
                output::warn(
                    "the record of this installation is gone, so its permission rules are left for you to remove.",
                );
            }
            backup = if dry_run { None } else { plan.apply()? };
        }
        let file = files.remove(0);
        files.iter().for_each(|other| output::warn(format!("the installation in {} goes too.", output::path(other))));
        let mod_removed = !dry_run && package.release()?;
        globals.done(&Report { dry_run, changed, mod_removed, settings: file, backup }, |report| {
            let file = output::path(&report.settings);
            let done = match (report.changed, report.dry_run) {
                (false, _) => format!("ctxswitch is not installed in {file}. --scope chooses another file."),
                (true, true) => format!("Would remove ctxswitch from {file}."),
                (true, false) if report.mod_removed => {
                    format!("Removed ctxswitch from {file}, and its mod. State and backups are left.")
                }
                (true, false) => format!("Removed ctxswitch from {file}. State and backups are left."),
            };
            let is_shared = report.changed && scope == settings::Scope::Team;
            if is_shared { format!("{done}\n{SHARED_FILE}") } else { done }
        })
    }
}
