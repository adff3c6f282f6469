use std::path::PathBuf;

use clap::Args;
use ctxswitch_claude::{process, settings};
use ctxswitch_native::package::Package;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::seat::Seat;
use ctxswitch_store::Store;
use ctxswitch_supervisor::{sessions, shift};
use serde::Serialize;

use super::args::SettingsArg;
use super::globals::Globals;
use crate::output::{self, Exit, wrapped};

const SHARED_FILE: &str = "That file is the whole team's. To leave by yourself, put it back with `git restore`.";
const STORED: &str = "your prompts, the handoffs, costs, logs, backups of your settings and any worktrees of shifts";
const YOURS: &str = "Your config files, and the branches that shifts have made, are yours and stay.";

/// Take out what `install` added, and say what stays on disk
#[derive(Args)]
pub struct Uninstall {
    #[command(flatten)]
    target: SettingsArg,
    /// Also remove the state folder, with all that it has stored
    #[arg(long)]
    purge: bool,
}

#[derive(Serialize)]
struct Report {
    dry_run: bool,
    changed: bool,
    mod_removed: bool,
    settings: PathBuf,
    backup: Option<PathBuf>,
    /// `None` if there was none.
    state_dir: Option<PathBuf>,
    purged: bool,
}

/// `leaving` are the settings files that are about to lose our hooks.
fn refuse_purge_in_use(store: &Store, leaving: &[PathBuf]) -> Result<()> {
    let refuse = |why: String, next: &str| Err(Error::refused(why, format!("{next} Nothing was changed.")));
    let keeps_hooks = |seat: &Seat| {
        let mut found = settings::installations(&seat.place.project, &seat.place.claude_dir);
        found.any(|(_, file, _)| !leaving.contains(&file))
    };
    let needs_it = |seat: &Seat| {
        seat.is_stopping_for_us()
            || seat.session.has_unread_handoff()
            || seat.place.is_headless_run()
            || keeps_hooks(seat)
    };
    if let Some(other) = settings::installed_on(store).into_iter().find(|file| !leaving.contains(file)) {
        refuse(
            format!("the installation in {} uses the same state folder", output::path(&other)),
            "Uninstall that first.",
        )
    } else if let Some(shift) = store.shifts()?.iter().find(|shift| store.is_driven(&shift.id)) {
        refuse(
            format!("the shift {} is running", shift.terms.branch),
            "Run `ctxswitch stop --all`, and wait for its end.",
        )
    } else if let Some(seat) = sessions::watched(store)?.flatten().find(needs_it) {
        refuse(
            format!("a session in {} still needs the state folder", output::path(&seat.place.project)),
            "End it first.",
        )
    } else {
        Ok(())
    }
}

impl Uninstall {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let (SettingsArg { scope, project, dry_run }, purged) = (self.target, self.purge);
        let claude_dir = process::config_dir();
        let (mut files, package) =
            (settings::homes(scope, &project.resolve()?, &claude_dir)?, Package::new(&claude_dir));
        let installed = settings::Uninstall::plan(&files[0], &globals.store)?.store().map(Store::resolved);
        let store = installed.unwrap_or(globals.store.clone());
        purged.then(|| refuse_purge_in_use(&store, &files)).transpose()?;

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
            backup = if dry_run { None } else { plan.apply()?.filter(|_| !purged) };
        }
        let file = files.remove(0);
        files.iter().for_each(|other| output::warn(format!("the installation in {} goes too.", output::path(other))));
        let (mod_removed, state_dir) =
            (!dry_run && package.release()?, store.root().exists().then(|| store.root().into()));
        if purged && !dry_run {
            // Without its repository, a worktree has no branch that could keep its work.
            store
                .shifts()?
                .iter()
                .filter(|it| it.terms.project.exists())
                .try_for_each(|it| shift::clear_away(&store, it))?;
            store.purge()?;
        }
        let report = Report { dry_run, changed, mod_removed, settings: file, backup, state_dir, purged };
        globals.done(&report, |report| report.describe(scope == settings::Scope::Team))
    }
}

impl Report {
    fn describe(&self, is_shared: bool) -> String {
        let file = output::path(&self.settings);
        let done = match (self.changed, self.dry_run) {
            (false, _) => format!("ctxswitch is not installed in {file}. --scope chooses another file."),
            (true, true) => format!("Would remove ctxswitch from {file}."),
            (true, false) if self.mod_removed => format!("Removed ctxswitch from {file}, and its mod."),
            (true, false) => format!("Removed ctxswitch from {file}."),
        };
        let state = self.state_dir.as_deref().map(output::path).map(|dir| match (self.purged, self.dry_run) {
            (false, _) => format!("{dir} stays, with {STORED}. `ctxswitch uninstall --purge` removes it. {YOURS}"),
            (true, true) => format!("Would remove {dir}, with {STORED}. {YOURS}"),
            (true, false) => format!("Removed {dir}, with {STORED}. {YOURS}"),
        });
        let shared = (self.changed && is_shared).then(|| format!("{SHARED_FILE}\n"));
        format!("{done}\n{}{}", shared.unwrap_or_default(), state.map(|text| wrapped("", &text)).unwrap_or_default())
    }
}
