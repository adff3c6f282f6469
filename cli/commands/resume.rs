use std::sync::Arc;

use clap::Args;
use ctxswitch_rules::chain::Chain;
use ctxswitch_rules::drive::{self, Action, Asked, Command};
use ctxswitch_rules::error::{Error, Result, unique};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::shift::{Branch, Shift};
use ctxswitch_rules::watcher::Errand;
use ctxswitch_rules::{Time, text};
use ctxswitch_store::Store;
use ctxswitch_supervisor::revival::{self, Resumed};
use ctxswitch_supervisor::{Context, sessions};
use serde_json::json;

use super::globals::{Globals, refuse_agents};
use super::{args, chains, shift};
use crate::output::{self, Exit};

/// Go on after `stop`, a crash or a reboot. Exits 4 if one could not be started
#[derive(Args)]
#[command(
    after_help = "Examples:\n  ctxswitch resume --all --dry-run\n  ctxswitch resume 3f2a\n  ctxswitch resume 3f2a -- --mcp-config servers.json"
)]
pub struct Resume {
    /// A session's name or id, or the start of either, or a shift's branch [default: the only one that waits for this]
    #[arg(conflicts_with = "all", add = chains::completer())]
    chain: Option<String>,
    /// Every session and shift that is stopped or cut short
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

#[derive(serde::Serialize)]
struct ResumedShift {
    branch: Branch,
    #[serde(flatten)]
    action: Action,
}

/// After `stop`.
fn go_on(store: &Store, seat: &Seat, dry_run: bool) -> Resumed {
    let call = || Context::for_place(store, &seat.place).command(seat.id, Command::Call(Errand::AfterStop));
    let called = refuse_agents(store, "resume", "undo your stop").and_then(|()| (!dry_run).then(call).transpose());
    let action = called.map_or_else(|error| Action::Failed(error.in_full()), |_| Action::Prompted);
    let (chain_id, project) = (seat.session.chain.clone(), Some(seat.place.project.clone()));
    Resumed { chain_id, project, options: Vec::new(), dropped_options: Vec::new(), action }
}

impl Resume {
    pub fn run(self, globals: &Globals) -> Result<Exit> {
        let store = &globals.store;
        let cut_at = |chain: &Chain| drive::cut_short(store, chain).map(|cut| cut.at);
        let mut interrupted = store.chains_since(Time::now(), drop)?;
        // A worker is started again by its shift.
        let is_own = |chain: &Chain| store.desk_at(&chain.launched.place.project).is_none();
        let mut stopped = Vec::from_iter(sessions::watched(store)?.flatten());
        stopped.retain(|seat| seat.is_stopped && !self.dismiss);
        let stopped_in = |chain: &Chain| stopped.iter().find(|seat| seat.session.chain == chain.id);
        let is_meant = |chain: &Chain| {
            (cut_at(chain).is_some() && is_own(chain))
                || (self.dismiss && chain.awaits_answer())
                || stopped_in(chain).is_some()
        };
        interrupted.retain(|chain| is_meant(chain));
        interrupted.sort_by_cached_key(|chain| cut_at(chain));
        let mut shifts = match &self.chain {
            Some(name) => Vec::from_iter(shift::named(store, &args::project(None)?, name)),
            None => store.shifts()?.into_iter().filter(|it| shift::awaits_resume(store, it)).collect(),
        };
        let chosen = match &self.chain {
            Some(_) if !shifts.is_empty() => Vec::new(),
            Some(prefix) => {
                let chain = chains::named(store, prefix, is_meant)?;
                let of_shift = store
                    .desk_at(&chain.launched.place.project)
                    .filter(|_| !self.dismiss && stopped_in(&chain).is_none());
                shifts.extend(of_shift.map(|(id, _)| store.shift(&id)).transpose()?);
                Vec::from_iter(shifts.is_empty().then_some(chain))
            }
            None if self.all || interrupted.len() + shifts.len() <= 1 => interrupted,
            None if !shifts.is_empty() => {
                let count = interrupted.len() + shifts.len();
                return Err(Error::refused(
                    format!("{count} sessions or shifts could go on"),
                    "Name one, or give --all.",
                ));
            }
            None => vec![unique(interrupted, "interrupted chain", "")?],
        };
        if self.dismiss {
            let ids = Vec::from_iter(chosen.iter().map(|chain| &chain.id));
            ids.iter().try_for_each(|id| drive::dismiss(store, id))?;
            shifts.iter().filter(|it| it.is_open()).try_for_each(|it| ctxswitch_supervisor::shift::stop(store, it))?;
            return globals.done(&json!({"dismissed": ids}), |_| format!("Dismissed {} chain(s).", ids.len()));
        }
        let asked = Asked { is_named: self.chain.is_some(), dry_run: self.dry_run };
        let done = Vec::from_iter(chosen.iter().map(|chain| match stopped_in(chain) {
            Some(seat) => go_on(store, seat, self.dry_run),
            None => revival::resume(store, chain, asked, &self.options, |what| output::warn(what)),
        }));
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
            let name =
                chosen.iter().find(|chain| chain.id == *chain_id).map(|chain| chain.name(false)).unwrap_or_default();
            output::wrapped(
                &format!("{} ", text::head(chain_id.0.as_str(), 8)),
                &text::sanitize_line(&format!("({name}) {what}")),
            )
        };
        let resume_shift = |one: &Arc<Shift>| {
            let action = refuse_agents(store, "resume", "start other agents")
                .and_then(|()| ctxswitch_supervisor::shift::resume(store, one, &self.options, self.dry_run));
            ResumedShift {
                branch: one.terms.branch.clone(),
                action: action.unwrap_or_else(|error| Action::Failed(error.in_full())),
            }
        };
        let shifts = Vec::from_iter(shifts.iter().map(resume_shift));
        let shift_line = |ResumedShift { branch, action }: &ResumedShift| {
            let what = match action {
                Action::Started { .. } | Action::Prompted => {
                    if self.dry_run { "would go on" } else { "goes on" }.into()
                }
                Action::Left(why) => format!("is left alone: {why}"),
                Action::Failed(why) | Action::Refused(why) => format!("is not started: {why}"),
            };
            output::wrapped("", &text::sanitize_line(&format!("The shift {branch} {what}")))
        };
        let all = json!({"dry_run": self.dry_run, "chains": done, "shifts": shifts});
        globals.output.print(&all, |_| match done.is_empty() && shifts.is_empty() {
            true => "No chain is interrupted.".into(),
            false => done.iter().map(line).chain(shifts.iter().map(shift_line)).collect(),
        });
        let mut actions = done.iter().map(|one| &one.action).chain(shifts.iter().map(|one| &one.action));
        Ok(if actions.any(|action| matches!(action, Action::Failed(_) | Action::Refused(_))) {
            Exit::Unsuccessful
        } else {
            Exit::Success
        })
    }
}
