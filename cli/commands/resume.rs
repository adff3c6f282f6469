use clap::Args;
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::drive::{self, Action, Asked};
use ctxswitch_rules::error::{Result, unique};
use ctxswitch_rules::{Time, text};
use ctxswitch_supervisor::revival::{self, Resumed};
use serde_json::json;

use super::chains;
use super::globals::Globals;
use crate::output::{self, Exit};

/// Start chains again that a crash or a reboot has cut short. Exits 4 if one could not be started
#[derive(Args)]
#[command(
    after_help = "Examples:\n  ctxswitch resume --all --dry-run\n  ctxswitch resume 3f2a\n  ctxswitch resume 3f2a -- --mcp-config servers.json"
)]
pub struct Resume {
    /// Its name, or a unique prefix of the id of one of its sessions [default: the only one that is interrupted]
    #[arg(conflicts_with = "all")]
    chain: Option<String>,
    /// Every interrupted chain
    #[arg(long)]
    all: bool,
    /// Say what would be started, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Start nothing, and stop listing it or its question
    #[arg(long, conflicts_with = "dry_run")]
    dismiss: bool,
    /// Options for Claude Code that could not be stored, or that are to change
    #[arg(last = true, value_name = "OPTIONS", conflicts_with_all = ["all", "dismiss"])]
    options: Vec<String>,
}

impl Resume {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let store = &globals.store;
        let cut_at = |chain: &Chain| drive::cut_short(store, chain).map(|cut| cut.at);
        let mut interrupted = store.chains_since(Time::now(), drop)?;
        let is_meant = |chain: &Chain| cut_at(chain).is_some() || (self.dismiss && chain.awaits_answer());
        interrupted.retain(|chain| is_meant(chain));
        interrupted.sort_by_cached_key(|chain| cut_at(chain));
        let chosen = match &self.chain {
            Some(prefix) => vec![chains::named(store, prefix, is_meant)?],
            None if self.all || interrupted.is_empty() => interrupted,
            None => vec![unique(interrupted, "interrupted chain", "")?],
        };
        if self.dismiss {
            let ids = Vec::from_iter(chosen.iter().map(|chain| &chain.id));
            ids.iter().try_for_each(|id| drive::dismiss(store, id))?;
            return globals.done(&json!({"dismissed": ids}), |_| format!("Dismissed {} chain(s).", ids.len()));
        }
        let asked = Asked { is_named: self.chain.is_some(), dry_run: self.dry_run };
        let done = Vec::from_iter(
            chosen.iter().map(|chain| revival::resume(store, chain, asked, &self.options, |what| output::warn(what))),
        );
        let line = |Resumed { chain_id, project, options, dropped_options, action }: &Resumed| {
            let what = match action {
                Action::Started { .. } if self.dry_run => {
                    let folder = project.as_deref().map(output::path).unwrap_or_default();
                    let without = String::from_iter(dropped_options.iter().map(|name| format!(", without {name}")));
                    format!("would be started in {folder}{without}: claude --resume … {}", text::shell_line(options))
                }
                Action::Prompted if self.dry_run => "would be told to carry on".into(),
                Action::Started { attach: Some(command) } => format!("started. To see it: {command}"),
                Action::Started { attach: None } => "started".into(),
                Action::Prompted => "it was open, and is told to carry on".into(),
                Action::Left(why) => format!("left alone: {why}"),
                Action::Failed(why) | Action::Refused(why) => format!("not started: {why}"),
            };
            output::wrapped(&format!("{} ", text::head(chain_id.0.as_str(), 8)), &text::sanitize_line(&what))
        };
        globals.output.print(&json!({"dry_run": self.dry_run, "chains": done}), |_| match done.is_empty() {
            true => "No chain is interrupted.".into(),
            false => done.iter().map(line).collect(),
        });
        Ok(if done.iter().any(|one| matches!(one.action, Action::Failed(_) | Action::Refused(_))) {
            Exit::Unsuccessful
        } else {
            Exit::Success
        })
    }
}
