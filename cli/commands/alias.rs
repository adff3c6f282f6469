//! The command line of context-reset's two programs, for when the binary is called by one of their names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::error::ContextKind;
use clap::{CommandFactory, FromArgMatches, Parser};
use ctxswitch_claude::process;
use ctxswitch_rules::alias::Alias;
use ctxswitch_rules::reset::Deadline;
use ctxswitch_sys::env;

use super::new_session::NewSession;

/// Python's argument parser takes any unique start of a flag, and the last of a flag that is repeated.
#[derive(Parser)]
#[command(version, max_term_width = 100, infer_long_args = true, args_override_self = true)]
#[command(
    after_help = "This is `ctxswitch new-session` with the defaults of context-reset. The folder is marked as trusted."
)]
pub struct AliasArguments {
    /// The current project [default: $CLAUDE_PROJECT_DIR, else the current folder]
    // The agent's Bash has no CLAUDE_PROJECT_DIR, so `--project-dir $CLAUDE_PROJECT_DIR` arrives with no value.
    #[arg(long, value_name = "DIR", num_args = 0..=1)]
    project_dir: Option<OsString>,
    /// Start the new session in this project instead
    #[arg(long, value_name = "DIR")]
    target_project: Option<OsString>,
    /// Its first prompt. From an agent, this is a note in SESSION_STATE.md instead
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Seconds to wait for the new session to work, kept between 1 and 3600 [default: 45]
    #[arg(long, value_name = "S", allow_negative_numbers = true)]
    timeout: Option<i64>,
    /// Say what would happen, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// End the calling session and close its pane, once the new one works
    #[arg(long)]
    close_old_tab: bool,
    /// Save SESSION_STATE.md, end the calling session, close its pane, and open nothing
    #[arg(long, aliases = ["s", "st"])]
    stop: bool,
    /// Print JSON instead of text
    #[arg(long)]
    pub json: bool,
    /// The state folder of ctxswitch
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
}

impl AliasArguments {
    /// Exits on a mistake, and after `--help`.
    pub fn read(alias: Alias) -> Self {
        let about = match alias {
            Alias::NewSession => "Start a fresh Claude Code in a new tab, and leave this one running",
            Alias::ContextReset => "Hand the work to a fresh Claude Code in a new tab, and close this one",
        };
        let command = Self::command().name(alias.name()).about(about).long_about(None);
        command.try_get_matches().and_then(|matches| Self::from_arg_matches(&matches)).unwrap_or_else(|mut error| {
            // The guess at what was meant is too often `--s`, which ends the session.
            [ContextKind::SuggestedArg, ContextKind::Usage].into_iter().for_each(|kind| drop(error.remove(kind)));
            error.exit()
        })
    }

    pub fn command_of(&self, alias: Alias) -> NewSession {
        let given = |dir: &Option<OsString>| dir.clone().filter(|dir| !dir.is_empty()).map(PathBuf::from);
        let current = given(&self.project_dir).or_else(process::project_dir).unwrap_or_else(|| ".".into());
        let close_tab = self.close_old_tab || alias == Alias::ContextReset;
        let seconds = self.timeout.map(|seconds| Duration::from_secs(seconds.clamp(1, 3600).unsigned_abs()));
        NewSession {
            project_dir: Some(project_at(&current)),
            target_project: given(&self.target_project).as_deref().map(project_at),
            prompt: self.prompt.clone().filter(|prompt| !prompt.is_empty()),
            dry_run: self.dry_run,
            timeout: seconds.and_then(Deadline::new),
            no_close: !close_tab,
            close_tab,
            stop: self.stop,
            trust: true,
        }
    }
}

/// context-reset expands `~`, and takes the top of one of Claude Code's own worktrees to mean its project.
fn project_at(dir: &Path) -> PathBuf {
    let dir = dir.strip_prefix("~").map_or_else(|_| dir.to_owned(), |rest| env::home().join(rest));
    let dir = std::path::absolute(&dir).unwrap_or(dir);
    let worktrees = dir.parent().filter(|parent| parent.ends_with(".claude/worktrees"));
    worktrees.and_then(|worktrees| worktrees.ancestors().nth(2)).unwrap_or(&dir).to_owned()
}
