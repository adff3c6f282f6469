//! What the dashboard is given: the overview in its terms, made afresh only when a file behind it has changed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ctxswitch_claude::process;
use ctxswitch_dashboard::{Board, Entry, Rank, Target, TaskLine};
use ctxswitch_rules::Time;
use ctxswitch_rules::shift::TaskState;
use ctxswitch_store::Store;
use ctxswitch_supervisor::replace_lost_supervisors;
use ctxswitch_supervisor::shift::{ShiftReport, ShiftState, TaskReport};
use ctxswitch_sys::{file, os};

use super::overview::{Overview, overview};
use super::rows::{Group, Row, when};

/// For what changes no file that is looked at, such as the config or the mere passing of time.
const REFRESH_EVERY: Duration = Duration::from_secs(20);

pub struct Lookout {
    store: Store,
    project: PathBuf,
    last_look: Time,
    latest: Option<(Overview, u64, Instant)>,
}

impl Lookout {
    pub fn new(store: Store, project: PathBuf, last_look: Time) -> Self {
        Self { store, project, last_look, latest: None }
    }

    /// `None` if nothing can have changed.
    pub fn look(&mut self) -> Option<Board> {
        let stamp = self.latest.as_ref().map_or(0, |(shown, ..)| self.stamp(shown));
        if self.latest.as_ref().is_some_and(|(_, then, at)| *then == stamp && at.elapsed() < REFRESH_EVERY) {
            return None;
        }
        replace_lost_supervisors(&self.store);
        match overview(&self.store, &self.project, 0, self.last_look) {
            Ok(now) => Some(board(&self.latest.insert((now, stamp, Instant::now())).0)),
            Err(error) => Some(Board { entries: Vec::new(), notes: vec![error.in_full()] }),
        }
    }

    fn stamp(&self, shown: &Overview) -> u64 {
        let (store, mut hasher) = (&self.store, DefaultHasher::new());
        let inside =
            |dir: PathBuf| file::names_in(&dir).unwrap_or_default().into_iter().map(move |name| dir.join(name));
        let of_seats = inside(store.seats_dir()).chain(inside(process::registry_dir(&process::config_dir())));
        let of_chains = shown
            .rows()
            .flat_map(|row| [store.log_path(&row.summary.chain_id), store.letter_dir(&row.summary.chain_id)]);
        let shifts = store.shifts().unwrap_or_default();
        let of_shifts = shifts.iter().flat_map(|shift| [store.shift_log(&shift.id), shift.terms.list.clone()]);
        for path in of_seats.chain(of_chains).chain(of_shifts) {
            path.metadata().ok().map(|found| (found.len(), found.modified().ok())).hash(&mut hasher);
        }
        shifts.iter().filter(|shift| shift.is_open()).for_each(|shift| store.is_driven(&shift.id).hash(&mut hasher));
        shown.sessions.iter().for_each(|session| os::process(session.pid).is_some().hash(&mut hasher));
        hasher.finish()
    }
}

fn board(overview: &Overview) -> Board {
    let not_installed = (overview.installations.is_empty() && overview.sessions.is_empty())
        .then(|| "Not installed for this project. Run `ctxswitch install`.".into());
    let unwatched = overview.unwatched.iter().map(|it| format!("Process {} is not watched: {}", it.pid, it.attention));
    let project_of = |row: &Row<'_>| {
        let is_its = |task: &TaskReport| task.chain_id.as_ref() == Some(&row.summary.chain_id);
        overview.shifts.iter().find(|shift| shift.tasks.iter().any(is_its)).map(|shift| shift.project.as_path())
    };

    Board {
        entries: overview
            .rows()
            .map(|row| of_chain(&row, project_of(&row)))
            .chain(overview.shifts.iter().map(of_shift))
            .collect(),
        notes: overview.warnings.iter().cloned().chain(unwatched).chain(not_installed).collect(),
    }
}

/// `shift_project` is that of the shift which it works for.
fn of_chain(row: &Row<'_>, shift_project: Option<&Path>) -> Entry {
    let (summary, whole) = (row.summary, row.summary.whole.clone());
    let task = summary.shift_task.clone().zip(shift_project.map(PathBuf::from));
    let rank = match row.group {
        Group::NeedsYou => Rank::NeedsYou,
        Group::Ended => Rank::AtRest,
        Group::Running => Rank::Running,
    };
    Entry {
        since: summary.since.map(when).unwrap_or_default(),
        cost: summary.cost.brief(),
        context: row.context_brief(),
        limit: row.context.map(|(_, limit)| limit),
        sizes: whole.sizes,
        resets: row.resets,
        branch: summary.branch.clone(),
        task: whole.task,
        question: whole.question,
        dialog: row.dialog.cloned(),
        last_words: whole.last_words,
        alerts: row.alert.iter().cloned().chain(row.remarks()).collect(),
        ..Entry::new(Target::Chain { id: summary.chain_id.clone(), task }, rank, &summary.name, &row.state)
    }
}

fn of_shift(shift: &ShiftReport) -> Entry {
    // A worker that asks has a row of its own.
    let is_asking = shift.why.is_none() && shift.tasks.iter().any(|task| task.standing.state == TaskState::NeedsYou);
    let rank = match shift.state {
        _ if shift.needs_user && (!is_asking || shift.state == ShiftState::Died) => Rank::NeedsYou,
        ShiftState::Ended | ShiftState::Stopped => Rank::AtRest,
        _ => Rank::Running,
    };
    let line = |TaskReport { standing, .. }: &TaskReport| TaskLine {
        state: standing.state,
        text: format!("{} {}", standing.id, standing.title),
        why: standing.why.clone(),
    };
    let merge =
        shift.merge_command.as_ref().filter(|_| rank == Rank::AtRest).map(|_| "`v` ends with how to merge it.".into());
    let target = Target::Shift { branch: shift.branch.clone(), project: shift.project.clone() };
    Entry {
        since: shift.since.map(when).unwrap_or_default(),
        cost: (shift.cost_usd > 0.0).then(|| format!("~${:.2}", shift.cost_usd.max(0.01))),
        branch: Some(shift.branch.0.clone()),
        task: Some(shift.headline()),
        alerts: shift.advice().into_iter().chain(merge).collect(),
        tasks: shift.tasks.iter().map(line).collect(),
        ..Entry::new(target, rank, "shift", &shift.state.to_string())
    }
}
