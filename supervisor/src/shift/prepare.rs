//! Working out what a `start` will do. Nothing is changed.

use std::path::PathBuf;
use std::time::Duration;

use ctxswitch_config::Program;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::shift::{
    Branch, Commit, Host, Plan, Seen, Shift, ShiftEvent, ShiftId, Stage, TaskKey, TaskStanding, Terms,
    forgotten_at_start,
};
use ctxswitch_rules::{Time, text};
use ctxswitch_sys::{clock, file, os};
use ctxswitch_tasks::Board;

use super::git::{Git, reference};
use super::site::read_plan;
use crate::context::Context;

/// What the user has asked for.
pub struct Order {
    pub here: PathBuf,
    pub list: Option<PathBuf>,
    pub workers: Option<usize>,
    pub into: Option<Branch>,
    pub check: Option<Program>,
    pub usd: Option<f64>,
    pub time: Option<Duration>,
    /// For Claude Code.
    pub options: Vec<String>,
}

pub struct Prepared {
    /// As it will be once it has begun.
    pub shift: Shift,
    pub plan: Plan,
    pub(super) forgotten: Vec<TaskKey>,
    /// Where the branch is, or where it will be made.
    pub tip: Commit,
    pub is_new_branch: bool,
    /// How long it may run.
    pub time: Option<Duration>,
    pub warnings: Vec<String>,
}

impl Prepared {
    pub fn standing(&self) -> Vec<TaskStanding> {
        self.shift.standing(
            &Seen { plan: Some(&self.plan), workers: Default::default(), running: &[], keep_prompts: true },
            false,
        )
    }

    /// The tasks that are left, in rounds of which each needs only earlier ones. What waits for a task that is left out is
    /// in none.
    pub fn rounds(&self) -> Vec<Vec<&TaskKey>> {
        let mut left = self.plan.clone();
        left.tasks.retain(|id, _| !self.shift.has_landed(id));
        let is_stuck =
            |id: &TaskKey| self.shift.awaited_by(id, &self.plan).any(|earlier| self.plan.get_open(earlier).is_none());
        for (id, _) in self.plan.open().filter(|(id, _)| !self.shift.has_landed(id) && is_stuck(id)) {
            self.plan.dependents(id).into_iter().chain([id]).for_each(|id| drop(left.tasks.shift_remove(id)));
        }
        let own = |id: &TaskKey| self.plan.tasks.get_key_value(id).map(|(own, _)| own);
        left.rounds().unwrap_or_default().into_iter().map(|round| round.into_iter().filter_map(own).collect()).collect()
    }
}

pub fn prepare(context: &Context, order: &Order) -> Result<Prepared> {
    let (config, users) = (&context.config, Git::around(&order.here)?);
    let named = order.list.as_ref().map(|list| order.here.join(list));
    let list = named.unwrap_or_else(|| Board::find(&context.store, &order.here).list().into());
    let source = ctxswitch_tasks::read_list(&list)?;
    let beside = list.parent().filter(|dir| order.list.is_none() && dir.starts_with(&users.0));
    let mut terms = Terms {
        project: beside.unwrap_or(&order.here).into(),
        list: file::canonicalize(&list)?,
        workers: order.workers.unwrap_or(config.start.workers.get().into()),
        check: order.check.as_ref().or(config.keep_going.check.as_ref()).map(|it| it.0.clone()),
        setup: config.start.setup.as_ref().map(|it| it.0.clone()),
        usd: order.usd,
        host: if !os::IS_WINDOWS && os::which("tmux").is_some() { Host::Tmux } else { Host::Service },
        ..Terms::default()
    };
    let (plan, name) = (read_plan(&terms)?, users.name_of(&terms.list));
    // git may refuse the repository itself.
    users.run(&["rev-parse", "--git-dir"])?;
    let head = users
        .head()
        .map_err(|_| Error::refused("the repository has no commit yet", "Make one for the workers to begin at."))?;
    let id = ShiftId(Sha256::of(format!("{:?}", (&users.0, &terms.list))).short().into());
    let mut shift = Shift::clone(&*context.store.shift(&id)?);
    let (loose, plan) = (ctxswitch_tasks::loose_mentions(&source, &plan), shift.recognise(&plan));
    terms.branch = choose_branch(&users, order, &shift, &head)?;

    let (last, mut time) = (Some(&shift.terms).filter(|last| last.branch == terms.branch), order.time);
    // What `start` goes on with must not lose its check or its budget.
    if let Some(last) = last {
        terms.check = order.check.as_ref().map(|it| it.0.clone()).or(last.check.clone()).or(terms.check);
        terms.workers = order.workers.unwrap_or(last.workers);
        if order.usd.is_none() && order.time.is_none() {
            let to_the_second = |span: Duration| Duration::from_secs(span.as_secs_f64().round() as u64);
            (terms.usd, time) = (last.usd, last.ends_at.map(|end| to_the_second(end.since(shift.began_at))));
        }
    }
    let dropped = last
        .map(|last| text::shell_line(&last.restart.options))
        .filter(|it| !it.is_empty() && order.options.is_empty());

    let existing = users.tip(&terms.branch);
    let tip = existing.clone().unwrap_or(head.clone());
    let done_at =
        |commit| name.as_ref().and_then(|name| users.file_at(commit, name)).map(|text| ctxswitch_tasks::done_in(&text));
    let (on_branch, in_checkout) = (done_at(&tip).unwrap_or_default(), done_at(&head).unwrap_or_default());
    let is_ticked = |task: &(TaskKey, String)| {
        !in_checkout.contains(task) && plan.get_open(&task.0).is_some_and(|it| it.title == task.1)
    };
    terms.ticked = on_branch.into_iter().filter(is_ticked).map(|(id, _)| id).collect();
    let forgotten = forgotten_at_start(&shift, &plan, |it| users.has_taken(it, &tip), |it| users.has_taken(it, &head));

    let mut warnings = Vec::from_iter(ctxswitch_tasks::warnings(&source));
    let changed = users.paths(&["status", "--porcelain", "-z", "--no-renames"])?;
    let unseen =
        Vec::from_iter(changed.iter().filter_map(|entry| entry.get(3..)).filter(|path| Some(*path) != name.as_deref()));
    let missing = users.run(&["rev-list", "--count", &format!("{tip}..{head}")])?.trim().to_owned();
    let has_landed =
        |id: &&TaskKey| shift.tasks.get(*id).is_some_and(|task| matches!(task.stage, Stage::Landed { .. }));
    let again = TaskKey::list(forgotten.iter().filter(has_landed).filter(|id| plan.get_open(id).is_some()));
    let said = [
        (!again.is_empty())
            .then(|| format!("These ids have landed before, and are open again: {again}. Tick any that is done.")),
        terms.check.is_none().then(|| "There is no check, so every task lands untested. --check gives one.".into()),
        dropped.map(|options| {
            format!("Its workers had `-- {options}` last time. They get that only if you give it again.")
        }),
        (terms.usd.is_none() && time.is_none()).then(|| "There is no budget. --usd and --time set one.".into()),
        (!unseen.is_empty()).then(|| {
            format!("The workers will not see your uncommitted changes: {}", text::clip(&unseen.join(", "), 200))
        }),
        (missing != "0").then(|| {
            format!("{} lacks {missing} commit(s) of your checkout. --into names another branch.", terms.branch)
        }),
    ];
    warnings.extend(loose.into_iter().chain(said.into_iter().flatten()));
    shift.apply(Time::now(), ShiftEvent::Began(terms.into(), forgotten.clone()));
    Ok(Prepared { shift, plan, forgotten, tip, is_new_branch: existing.is_none(), time, warnings })
}

/// The one that is named; else that of the last start, unless the user has merged or deleted it; else a dated one.
fn choose_branch(users: &Git, order: &Order, last: &Shift, head: &Commit) -> Result<Branch> {
    if let Some(named) = &order.into {
        let is_valid =
            !named.0.starts_with('-') && named.0 != "HEAD" && users.holds(&["check-ref-format", &reference(named)]);
        return is_valid
            .then(|| named.clone())
            .ok_or_else(|| Error::refused(format!("{:?} is no name for a branch", named.0), ""));
    }
    let earlier = &last.terms.branch;
    let has_landed =
        last.tasks.values().any(|task| matches!(&task.stage, Stage::Landed { branch, .. } if branch == earlier));
    let is_in_use = |tip: Commit| !users.is_ancestor(&tip, head) || (tip == *head && !has_landed);
    if !earlier.0.is_empty() && users.tip(earlier).is_some_and(is_in_use) {
        return Ok(earlier.clone());
    }
    let dated = clock::local(Time::now(), "ctxswitch/%F");
    let mut names = [dated.clone()].into_iter().chain((2..).map(|number| format!("{dated}-{number}"))).map(Branch);
    Ok(names.find(|name| users.tip(name).is_none() && name != earlier).unwrap_or_default())
}
