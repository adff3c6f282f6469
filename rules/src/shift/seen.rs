//! What a shift goes by besides its log.

use std::collections::HashMap;
use std::time::Duration;

use super::event::Desk;
use super::job::JobKey;
use super::plan::Plan;
use super::record::TaskRecord;
use crate::budget::Brake;
use crate::chain::{Live, Phase, Standing};
use crate::place::ChainId;
use crate::seat::Ending;
use crate::watcher::{Need, RunState};
use crate::{Activity, Time};

/// A worker that has left a shell running may be waiting for that, or may have forgotten it.
const SHELL_WAIT: Duration = Duration::from_secs(15 * 60);
/// No wake-up is set further ahead than an hour, but a schedule can repeat for ever.
const SCHEDULE_WAIT: Duration = Duration::from_secs(70 * 60);

pub struct Seen<'a> {
    /// `None` while the list cannot be read.
    pub plan: Option<&'a Plan>,
    pub workers: HashMap<Desk, Worker>,
    pub running: &'a [JobKey],
    pub keep_prompts: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Worker {
    /// The latest in its worktree.
    pub chain: ChainId,
    pub doing: Doing,
    pub has_process: bool,
    /// The cost of that chain, and of all that have worked there.
    pub chain_usd: f64,
    pub usd: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Doing {
    Working,
    /// It has ended its turn with no question.
    Offering,
    /// It waits for the user, and another can work meanwhile.
    Asking,
    /// It waits for the user for a reason that would stop the next worker too, such as a lack of credit.
    Stuck,
    /// It has used its share of what was left of the shift's budget.
    Braked,
    Died,
    Closed,
}

impl Doing {
    /// `ending` is what the SessionEnd hook of its last process has said.
    pub fn of(standing: &Standing, live: Option<&Live>, ending: Option<Ending>, now: Time) -> Self {
        let run_state = live.map(|live| live.seat.watcher.run_state());
        let patience = if live.is_some_and(|it| it.seat.schedules.is_empty()) { SHELL_WAIT } else { SCHEDULE_WAIT };
        match standing.phase {
            Phase::Closed if ending == Some(Ending::Quit) => Self::Closed,
            Phase::Died | Phase::Closed => Self::Died,
            Phase::Question | Phase::Dialog => Self::Asking,
            // Another Stop hook may yet send it on.
            _ if live.is_some_and(|live| live.activity == Some(Activity::Busy)) => Self::Working,
            Phase::Replied | Phase::Finished => Self::Offering,
            Phase::Idle if standing.since.is_some_and(|since| now.since(since) >= patience) => Self::Offering,
            Phase::Idle | Phase::Working | Phase::Retrying | Phase::Waiting => Self::Working,
            Phase::Stopped => match run_state {
                Some(RunState::NeedsUser(Need::Braked(Brake::Shift))) => Self::Braked,
                Some(RunState::NeedsUser(Need::ApiError)) => Self::Stuck,
                _ => Self::Asking,
            },
        }
    }
}

impl Seen<'_> {
    pub(super) fn doing(&self, task: &TaskRecord) -> Option<Doing> {
        self.workers.get(&task.attempt.desk).map(|worker| worker.doing)
    }

    pub(super) fn is_busy(&self, task: &TaskRecord) -> bool {
        self.running.iter().any(|job| job.desk == task.attempt.desk)
    }

    pub fn costs(&self) -> impl Iterator<Item = (&Desk, f64)> {
        self.workers.iter().map(|(desk, worker)| (desk, worker.usd))
    }
}
