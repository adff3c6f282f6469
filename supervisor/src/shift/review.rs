//! A shift as its user is shown it.

use std::fmt;
use std::path::PathBuf;

use ctxswitch_rules::chain::ChainId;
use ctxswitch_rules::drive::workers_of;
use ctxswitch_rules::handoff::LessonKind;
use ctxswitch_rules::shift::{
    Branch, Commit, DiffStat, Doing, EndCause, Flag, Seen, Shift, Stage, TaskKey, TaskRecord, TaskStanding, TaskState,
};
use ctxswitch_rules::{Time, text};
use ctxswitch_store::{Logs, Store};
use serde::Serialize;

use super::git::Git;
use super::site::plan_of;
use super::watching;
use super::worktree::Worktree;
use crate::secrets;

const MAX_WORDS: usize = 1200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ShiftState {
    Running,
    /// Nothing moves until the user acts.
    Waiting,
    Ending,
    Ended,
    Stopped,
    Died,
}

impl fmt::Display for ShiftState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct ShiftReport {
    /// It also serves as the shift's name.
    pub branch: Branch,
    pub list: PathBuf,
    pub project: PathBuf,
    pub state: ShiftState,
    /// Why it has ended early, or what holds it up.
    pub why: Option<String>,
    pub needs_user: bool,
    #[serde(serialize_with = "crate::summary::as_text")]
    pub since: Option<Time>,
    /// An estimate of what has been spent since the latest `start`.
    pub cost_usd: f64,
    pub budget_usd: Option<f64>,
    pub check: Option<String>,
    pub tasks: Vec<TaskReport>,
    /// `None` while nothing has landed.
    pub merge_command: Option<String>,
}

#[derive(Debug, Clone, Serialize)]
pub struct TaskReport {
    #[serde(flatten)]
    pub standing: TaskStanding,
    pub chain_id: Option<ChainId>,
    pub commit: Option<Commit>,
    /// That which has the work of a task that has not landed.
    pub branch: Option<Branch>,
    pub diffstat: Option<DiffStat>,
    pub flags: Vec<Flag>,
    pub cost_usd: Option<f64>,
    pub last_words: Option<String>,
}

impl ShiftReport {
    /// It runs no git, and reads the logs only of workers that are at their tasks.
    pub fn brief(store: &Store, shift: &Shift) -> Self {
        let (terms, plan, is_driven) = (&shift.terms, plan_of(shift), store.is_driven(&shift.id));
        let workers = workers_of(shift, |attempt| watching::worker(store, attempt));
        let seen = Seen { plan: plan.as_ref().ok(), workers, running: &[], keep_prompts: true };
        let report = |standing: TaskStanding| {
            let record = shift.tasks.get(&standing.id);
            let landed = record.and_then(|it| {
                if let Stage::Landed { commit, change, .. } = &it.stage { Some((commit, change)) } else { None }
            });
            let desk = record.map(|task| &task.attempt.desk);
            let cost =
                desk.map(|desk| seen.workers.get(desk).map_or(0.0, |worker| worker.usd).max(shift.spent_at(desk)));
            TaskReport {
                chain_id: record.and_then(|task| task.attempt.chains.last().cloned()),
                commit: landed.map(|(commit, _)| commit.clone()),
                diffstat: landed.map(|(_, change)| change.stat),
                flags: landed.map(|(_, change)| change.flags.clone()).unwrap_or_default(),
                cost_usd: cost.filter(|usd| *usd > 0.0),
                branch: None,
                last_words: None,
                standing,
            }
        };
        let tasks = Vec::from_iter(shift.standing(&seen, is_driven).into_iter().map(report));
        let has = |state| tasks.iter().any(|task| task.standing.state == state);
        let trouble =
            shift.held.clone().or(plan.as_ref().err().map(ToString::to_string)).filter(|_| shift.ended_at.is_none());
        let state = match &shift.ending {
            Some((EndCause::Stopped, _)) if shift.ended_at.is_some() => ShiftState::Stopped,
            _ if shift.ended_at.is_some() || terms.workers == 0 => ShiftState::Ended,
            _ if !is_driven => ShiftState::Died,
            Some(_) => ShiftState::Ending,
            None if shift.is_at_rest(&seen, Time::now()) => ShiftState::Waiting,
            None => ShiftState::Running,
        };
        let cause = shift
            .ending
            .as_ref()
            .map(|(cause, _)| cause)
            .filter(|cause| **cause != EndCause::Done)
            .map(EndCause::to_string);
        let damage =
            (shift.damaged_lines > 0).then(|| format!("lines of {} are damaged", store.shift_log(&shift.id).display()));
        let is_stuck = seen.workers.values().any(|worker| worker.doing == Doing::Stuck);
        Self {
            needs_user: state == ShiftState::Died || trouble.is_some() || is_stuck || has(TaskState::NeedsYou),
            why: trouble.or(cause).or(damage),
            since: shift.ended_at.or(Some(shift.began_at)),
            cost_usd: shift.spent(seen.costs()),
            budget_usd: terms.usd,
            check: terms.check.clone().map(|words| ctxswitch_config::Program(words).to_string()),
            merge_command: has(TaskState::Landed).then(|| text::shell_line(["git", "merge", &terms.branch.0])),
            branch: terms.branch.clone(),
            list: terms.list.clone(),
            project: terms.project.clone(),
            state,
            tasks,
        }
    }

    /// With each worker's last words, and with the work of the tasks that have not landed. Keys are masked.
    pub fn full(store: &Store, shift: &Shift) -> Self {
        let (mut report, git) = (Self::brief(store, shift), Git::around(&shift.terms.project).ok());
        // The branch ticks the list, so git would refuse to merge over the user's edits.
        if git.as_ref().is_some_and(|git| git.has_changed(&shift.terms.list) == Some(true)) {
            let command = text::shell_line(["git", "merge", "--autostash", &shift.terms.branch.0]);
            report.merge_command = report.merge_command.map(|_| command);
        }
        for task in &mut report.tasks {
            task.standing.title = secrets::masked(&task.standing.title);
            let Some(record) = shift.tasks.get(&task.standing.id) else { continue };
            let chain = task.chain_id.as_ref().and_then(|id| store.chain(id).ok());
            let words =
                chain.and_then(|chain| chain.sessions.values().rev().find_map(|session| session.last_reply.clone()));
            task.last_words = words.map(|words| secrets::masked(&text::one_line(&text::clip(&words, MAX_WORDS))));
            if let Some((git, (from, to))) =
                git.as_ref().and_then(|git| Some((git, unlanded(store, git, shift, record)?)))
            {
                (task.branch, task.diffstat) = (Some(record.attempt.desk.branch()), git.stat(&from, &to).ok());
            }
        }
        report
    }

    pub fn count(&self, state: TaskState) -> usize {
        self.tasks.iter().filter(|task| task.standing.state == state).count()
    }

    pub fn has_all_landed(&self) -> bool {
        self.count(TaskState::Landed) + self.count(TaskState::LeftOut) == self.tasks.len()
    }

    /// Such as "3 of 5 landed, 1 working, 1 waiting; ~$4.20 of $100".
    pub fn headline(&self) -> String {
        use TaskState::*;
        let others = [NeedsYou, Parked, Landing, Working, Unfinished, Ready, Waiting]
            .into_iter()
            .filter(|state| self.count(*state) > 0);
        let others = String::from_iter(others.map(|state| match (self.count(state), state) {
            (count @ 2.., NeedsYou) => format!(", {count} need you"),
            (count, _) => format!(", {count} {state}"),
        }));
        let budget = self.budget_usd.map(|usd| format!(" of ${usd}")).unwrap_or_default();
        let cost =
            if self.cost_usd > 0.0 { format!("; ~${:.2}{budget}", self.cost_usd.max(0.01)) } else { String::new() };
        format!("{} of {} landed{others}{cost}", self.count(Landed), self.tasks.len() - self.count(LeftOut))
    }

    /// What the user can do about how it stands.
    pub fn advice(&self) -> Option<String> {
        let is_left =
            [TaskState::Unfinished, TaskState::Ready, TaskState::Parked].iter().any(|state| self.count(*state) > 0);
        let next = match self.state {
            ShiftState::Died => Some("It was cut short. `ctxswitch resume` goes on with it.".into()),
            ShiftState::Stopped => Some(format!("`ctxswitch resume {}` goes on with it.", self.branch)),
            ShiftState::Ended if is_left => Some("`ctxswitch start` goes on with what is left.".into()),
            ShiftState::Waiting if self.count(TaskState::NeedsYou) > 0 => Some("It goes on when you answer.".into()),
            _ => None,
        };
        self.why.as_deref().map(text::sentence).into_iter().chain(next).reduce(|why, next| format!("{why} {next}"))
    }
}

impl TaskReport {
    /// Its diffstat and its cost.
    pub fn figures(&self) -> String {
        let cost = self.cost_usd.map(|usd| format!("~${:.2}", usd.max(0.01)));
        Vec::from_iter(self.diffstat.map(|stat| stat.to_string()).into_iter().chain(cost)).join(", ")
    }
}

/// The two ends of what a task's own branch adds to the shift's.
fn unlanded(store: &Store, git: &Git, shift: &Shift, task: &TaskRecord) -> Option<(Commit, Commit)> {
    (!matches!(task.stage, Stage::Landed { .. })).then_some(())?;
    let own = git.tip(&task.attempt.desk.branch())?;
    let common = git.tip(&shift.terms.branch).and_then(|tip| git.run(&["merge-base", &tip.0, &own.0]).ok());
    // A worker that is waiting has committed nothing yet.
    let present =
        Worktree::of_worker(store, &shift.id, &shift.terms, &task.attempt.desk).and_then(|tree| tree.snapshot());
    Some((common.map(|id| Commit(id.trim().into())).or(task.attempt.base.clone())?, present.unwrap_or(own)))
}

/// What `review TASK` adds.
#[derive(Debug, Default, Serialize)]
pub struct Detail {
    pub decisions: Vec<String>,
    /// Why it has come back, each time, oldest first.
    pub setbacks: Vec<ShownSetback>,
    pub worktree: Option<PathBuf>,
    pub dependents: Vec<TaskKey>,
    pub diff: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct ShownSetback {
    pub what: String,
    pub output: String,
}

pub fn detail(store: &Store, shift: &Shift, id: &TaskKey) -> Detail {
    let dependents = plan_of(shift).map(|plan| plan.dependents(id).into_iter().cloned().collect()).unwrap_or_default();
    let Some(task) = shift.tasks.get(id) else { return Detail { dependents, ..Detail::default() } };
    let chains = task.attempt.chains.iter().filter_map(|chain| store.chain(chain).ok());
    let lessons =
        chains.flat_map(|chain| chain.learnt_in(&chain.current).lessons).filter(|it| it.kind == LessonKind::Decision);
    let diff = Git::around(&shift.terms.project).ok().and_then(|git| match &task.stage {
        Stage::Landed { commit, .. } => git.diff(&["-M"], &Commit(format!("{commit}^")), commit).ok(),
        _ => unlanded(store, &git, shift, task).and_then(|(from, to)| git.diff(&["-M"], &from, &to).ok()),
    });
    let shown = |it: &ctxswitch_rules::shift::Setback| ShownSetback {
        what: it.kind.to_string(),
        output: secrets::masked(&it.output),
    };
    Detail {
        decisions: lessons.map(|lesson| secrets::masked(&text::one_line(&lesson.text))).collect(),
        setbacks: task.setbacks.iter().map(shown).collect(),
        worktree: Some(store.worktree(&shift.id, &task.attempt.desk)).filter(|dir| dir.exists()),
        dependents,
        diff: diff.filter(|diff| !diff.is_empty()),
    }
}
