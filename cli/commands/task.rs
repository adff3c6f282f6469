use std::path::PathBuf;

use clap::{Args, Subcommand};
use ctxswitch_core::error::{Error, Result};
use ctxswitch_core::{text, texts};
use ctxswitch_supervisor::manual;
use ctxswitch_sys::os;
use ctxswitch_tasks::{Board, Entry};
use serde::Serialize;
use serde_json::json;

use super::args;
use super::globals::Globals;
use crate::output::{self, Exit};

/// Share out the checkboxes of TODO.md between sessions
#[derive(Args)]
#[command(
    after_help = "Examples:\n  ctxswitch task claim        Take the next free task\n  ctxswitch task release T034"
)]
pub struct Task {
    #[command(subcommand)]
    action: Action,
    /// The folder with TODO.md [default: the nearest one upwards]
    #[arg(long, global = true, value_name = "DIR")]
    project: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Action {
    /// Show the next free task, without claiming it
    Next,
    /// Claim a task, or the next free one. The claim lapses when the calling session exits
    Claim { id: Option<String> },
    /// Give up a claim, or all of the caller's
    Release {
        id: Option<String>,
        /// Also if another session holds it
        #[arg(long)]
        force: bool,
    },
    /// List every task, and who holds it
    Status,
    /// Count the tasks
    Stats,
}

#[derive(Serialize)]
struct Stats {
    total: usize,
    done: usize,
    claimed: usize,
    open: usize,
    blocked: usize,
}

fn line(entry: &Entry) -> String {
    let state = match entry.claimed_by {
        _ if entry.task.done => "done".into(),
        _ if entry.blocked => "blocked".into(),
        Some(seat) => format!("pid {}", seat.pid),
        None => "open".into(),
    };
    text::sanitize_line(&format!("{:<9} {state:<11} {}", entry.task.id, entry.task.text)) + "\n"
}

impl Task {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let named = self.project.is_some();
        let here = args::project(self.project)?;
        let above = here.ancestors().find(|dir| named || dir.join("TODO.md").exists());
        // Outside a session, the claim lasts as long as the shell or script that made it.
        let seat = manual::calling_process()
            .ok()
            .or_else(os::parent_seat)
            .ok_or_else(|| Error::refused("the caller has gone", "Run it again."))?;
        let nearest =
            Some(Board::find(&globals.store_for(&here), &here)).filter(|board| !named && board.list().exists());
        let project = above.unwrap_or(&here);
        let board = nearest.unwrap_or_else(|| Board::new(&globals.store_for(project), project));
        board.warnings().iter().for_each(output::warn);
        let one = |entry: Option<Entry>| {
            globals.done(&json!({"task": entry}), |_| entry.as_ref().map_or("No task is free.".into(), line))
        };
        let must_end_turn = || {
            let is_stepwise =
                manual::calling_process().is_ok() && globals.context_for(&here).config.keep_going.is_stepwise();
            Ok::<_, Error>(is_stepwise && !board.ticked_by(seat)?.is_empty())
        };
        match self.action {
            Action::Next => one(board.entries()?.into_iter().find(Entry::is_free)),
            Action::Claim { .. } if must_end_turn()? => globals
                .done(&json!({"task": null, "next": texts::END_TURN_AFTER_TASK}), |_| {
                    texts::END_TURN_AFTER_TASK.into()
                }),
            Action::Claim { id } => one(board.claim(seat, id.as_deref())?),
            Action::Release { id, force } => {
                let released = board.release(seat, id.as_deref(), force)?;
                globals.done(&json!({"released": released}), |_| format!("Released {} claim(s).", released.len()))
            }
            Action::Status => {
                let entries = board.entries()?;
                globals.done(&json!({"tasks": entries}), |_| entries.iter().map(line).collect())
            }
            Action::Stats => {
                let entries = board.entries()?;
                let done = entries.iter().filter(|entry| entry.task.done).count();
                let claimed = entries.iter().filter(|entry| !entry.task.done && entry.claimed_by.is_some()).count();
                let blocked = entries.iter().filter(|entry| entry.blocked && entry.claimed_by.is_none()).count();
                let stats = Stats {
                    total: entries.len(),
                    done,
                    claimed,
                    open: entries.len() - done - claimed - blocked,
                    blocked,
                };
                let blocked = if blocked > 0 { format!(", {blocked} blocked") } else { String::new() };
                globals.done(&stats, |stats| {
                    format!(
                        "{} tasks: {} done, {} claimed, {} open{blocked}",
                        stats.total, stats.done, stats.claimed, stats.open
                    )
                })
            }
        }
    }
}
