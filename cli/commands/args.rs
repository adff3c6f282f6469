//! Arguments that several commands take.

use std::path::PathBuf;

use clap::Args;
use ctxswitch_claude::process;
use ctxswitch_claude::settings::Scope;
use ctxswitch_config::parse_duration;
use ctxswitch_core::error::{Result, unique};
use ctxswitch_core::reset::Deadline;
use ctxswitch_core::seat::Seat;
use ctxswitch_store::Store;
use ctxswitch_supervisor::{manual, sessions};

pub fn deadline(text: &str) -> Result<Deadline, &'static str> {
    parse_duration(text).and_then(Deadline::new).ok_or("give 1 to 3600 whole seconds")
}

/// The real path of the project that was named, else of the calling hook's, else of the current folder.
pub fn project(named: Option<PathBuf>) -> Result<PathBuf> {
    Ok(fs_err::canonicalize(named.or_else(process::project_dir).unwrap_or_else(|| ".".into()))?)
}

#[derive(Args)]
pub struct ProjectArg {
    /// The project's folder [default: the current one]
    #[arg(long = "project", value_name = "DIR")]
    dir: Option<PathBuf>,
}

impl ProjectArg {
    pub fn resolve(&self) -> Result<PathBuf> {
        project(self.dir.clone())
    }
}

#[derive(Args)]
pub struct SettingsArg {
    /// `project` edits the repository's .claude/settings.local.json; `user` edits ~/.claude/settings.json
    #[arg(long, default_value = "project")]
    pub scope: Scope,
    #[command(flatten)]
    pub project: ProjectArg,
    /// Write nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct SessionArg {
    /// A unique prefix of the session's id, or its pane, pid or project's name [default: the only one]
    session: Option<String>,
}

impl SessionArg {
    pub fn resolve(&self, store: &Store) -> Result<Seat> {
        let caller = manual::calling_process().ok().filter(|_| self.session.is_none());
        let name = self.session.as_deref().unwrap_or_default();
        let is_named = |seat: &Seat| {
            seat.session.id.as_str().starts_with(name)
                || seat.id.pid.to_string() == name
                || seat.nominations.iter().any(|named| named.pane.id == name)
                || seat.place.project.file_name().is_some_and(|folder| folder == name)
        };
        let seats = sessions::watched(store)?
            .flatten()
            .filter(|seat| caller.map_or_else(|| is_named(seat), |id| id == seat.id));
        unique(seats.collect(), "live session", name)
    }
}
