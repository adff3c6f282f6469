//! Arguments that several commands take.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use ctxswitch_claude::process;
use ctxswitch_claude::settings::Scope;
use ctxswitch_config::{parse_duration, parse_long_duration};
use ctxswitch_rules::error::{Result, unique};
use ctxswitch_rules::reset::Deadline;
use ctxswitch_rules::seat::Seat;
use ctxswitch_store::Store;
use ctxswitch_supervisor::{manual, sessions};
use ctxswitch_sys::file;

use super::chains;

pub fn span(text: &str) -> Result<Duration, &'static str> {
    parse_long_duration(text).ok_or("give a time with its unit, such as 90m, 12h or 7d")
}

pub fn deadline(text: &str) -> Result<Deadline, &'static str> {
    parse_duration(text).and_then(Deadline::new).ok_or("give 1 to 3600 whole seconds")
}

/// The real path of the project that was named, else of the calling hook's, else of the current folder.
pub fn project(named: Option<PathBuf>) -> Result<PathBuf> {
    Ok(file::canonicalize(named.or_else(process::project_dir).unwrap_or_else(|| ".".into()))?)
}

#[derive(Args, Default)]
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
    /// `project` edits the repository's .claude/settings.local.json; `user` edits ~/.claude/settings.json; `team`
    /// edits the repository's .claude/settings.json, to be committed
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
    /// Its name or id, or the start of either, or its pane or pid [default: the only one]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new(), add = chains::completer())]
    session: Option<String>,
}

impl SessionArg {
    pub fn resolve(&self, store: &Store) -> Result<Seat> {
        let caller = manual::calling_process().ok().filter(|_| self.session.is_none());
        let name = self.session.as_deref().unwrap_or_default();
        let known = store.chains_since(ctxswitch_rules::Time::now(), drop)?;
        let chain_of = |seat: &Seat| known.iter().find(|chain| chain.id == seat.session.chain);
        let has_name = |seat: &Seat| chain_of(seat).is_some_and(|chain| chains::has_name(chain, name));
        let has_id = |seat: &Seat| {
            chain_of(seat)
                .is_some_and(|chain| chain.id.0.as_str().starts_with(name) || chains::has_name_from(chain, name))
                || seat.session.id.as_str().starts_with(name)
                || seat.id.pid.to_string() == name
                || seat.nominations.iter().any(|named| named.pane.id == name)
                || seat.place.project.file_name().is_some_and(|folder| folder == name)
        };
        let mut seats = Vec::from_iter(sessions::watched(store)?.flatten());
        let is_name = seats.iter().any(has_name);
        seats.retain(|seat| {
            caller.map_or_else(|| if is_name { has_name(seat) } else { has_id(seat) }, |id| id == seat.id)
        });
        unique(seats, "live session", name)
    }
}
