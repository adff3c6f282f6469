//! The same loop for a shift: load, decide, log, perform, and repeat until nothing more follows.

use std::collections::HashMap;
use std::sync::Arc;

use crate::Time;
use crate::error::Result;
use crate::notice::Topic;
use crate::shift::{
    self, Allowance, Attempt, Desk, EndCause, Job, JobKey, Outcome, Park, Plan, Seen, Shift, ShiftEvent, TaskEvent,
    TaskKey, TaskState, Worker,
};

/// All that a shift can see of the machine, and all that it can do to it.
pub trait Site {
    fn now(&self) -> Time;
    fn shift(&self) -> Result<Arc<Shift>>;
    /// Appends what `decide` makes of the shift, with nothing appended in between, and syncs it. Returns those events.
    fn append(&self, decide: &dyn Fn(&Shift) -> Vec<ShiftEvent>) -> Result<Vec<ShiftEvent>>;
    /// The user's list as it is now.
    fn plan(&self) -> Result<Arc<Plan>>;
    fn keep_prompts(&self) -> bool;
    /// `None` if no session has come up there.
    fn worker(&self, attempt: &Attempt) -> Option<Worker>;
    fn allow(&self, allowance: &Allowance);
    /// Does it in the background.
    fn begin(&self, job: Job);
    /// The jobs that have ended since the last call.
    fn ended_jobs(&self) -> Vec<(Job, Outcome)>;
    /// Whether setups and checks are to be given up.
    fn set_aborting(&self, is_aborting: bool);
    fn announce(&self, topic: Topic, task: Option<&TaskKey>, text: String);
}

/// What a shift's driver remembers from one step to the next. All else is in the log.
#[derive(Default)]
pub struct Foreman {
    running: Vec<JobKey>,
    /// The latest list that was sound. It goes on holding while the file is wrong.
    plan: Option<Plan>,
    list_fault: Option<String>,
    allowed: Option<Allowance>,
}

pub fn workers_of(shift: &Shift, look: impl Fn(&Attempt) -> Option<Worker>) -> HashMap<Desk, Worker> {
    let attempts = shift.active().map(|(_, task)| &task.attempt).chain(shift.retiring.iter().map(|one| &one.attempt));
    attempts.filter_map(|attempt| Some((attempt.desk.clone(), look(attempt)?))).collect()
}

impl Foreman {
    /// Returns whether there is more to come.
    pub fn step(&mut self, site: &impl Site) -> Result<bool> {
        self.read_list(site);
        for (job, outcome) in site.ended_jobs() {
            // If its outcome cannot be logged, the job is due again.
            self.running.retain(|key| *key != job.key());
            let seen = self.see(site)?;
            record(site, &seen, &|shift| shift::events_after(shift, &seen, &job, outcome.clone()))?;
        }
        let (now, seen) = (site.now(), self.see(site)?);
        while record(site, &seen, &|shift| shift::decide(shift, &seen, now))? {}

        let shift = site.shift()?;
        let (allowance, jobs) = (Allowance::of(&shift, &seen), shift::due(&shift, &seen, now));
        if self.allowed.as_ref() != Some(&allowance) {
            site.allow(self.allowed.insert(allowance));
        }
        site.set_aborting(shift::must_abort(&shift, now));
        for job in jobs {
            self.running.push(job.key());
            site.begin(job);
        }
        Ok(shift.is_open() || !self.running.is_empty())
    }

    fn read_list(&mut self, site: &impl Site) {
        let fault = site
            .plan()
            .and_then(|plan| Ok(site.shift()?.recognise(&plan)))
            .map(|plan| self.plan = Some(plan))
            .err()
            .map(|error| error.to_string());
        if let Some(why) = fault.as_ref().filter(|_| fault != self.list_fault) {
            site.announce(Topic::Stall, None, format!("the shift cannot follow its list: {why}"));
        }
        self.list_fault = fault;
    }

    fn see(&self, site: &impl Site) -> Result<Seen<'_>> {
        let workers = workers_of(&*site.shift()?, |attempt| site.worker(attempt));
        Ok(Seen { plan: self.plan.as_ref(), workers, running: &self.running, keep_prompts: site.keep_prompts() })
    }
}

/// Logs events and tells the user of them. Returns whether there were any.
fn record(site: &impl Site, seen: &Seen<'_>, decide: &dyn Fn(&Shift) -> Vec<ShiftEvent>) -> Result<bool> {
    let was_held = site.shift()?.held.is_some();
    let (events, shift) = (site.append(decide)?, site.shift()?);
    for event in &events {
        match (event, &shift.ending) {
            (ShiftEvent::Task(id, TaskEvent::Parked(why)), _) if *why != Park::Struck => {
                let Some(task) = shift.tasks.get(id).filter(|task| !task.is_retry_wanted) else { continue };
                let why = task.why_parked(why);
                site.announce(Topic::Stall, Some(id), format!("{id} is parked: {why}. See `ctxswitch review {id}`"));
            }
            (ShiftEvent::Held(Some(why)), _) if !was_held => {
                site.announce(Topic::Stall, None, format!("nothing can land: {why}"))
            }
            (ShiftEvent::Ended, Some((cause, _))) => {
                let tasks =
                    Vec::from_iter(shift.standing(seen, true).into_iter().filter(|it| it.state != TaskState::LeftOut));
                let landed = tasks.iter().filter(|task| task.state == TaskState::Landed).count();
                let topic = match cause {
                    EndCause::Done | EndCause::Stopped => Topic::Finished,
                    EndCause::Budget | EndCause::Time => Topic::Budget,
                    EndCause::Unable(_) => Topic::Stall,
                };
                let (all, branch) = (tasks.len(), &shift.terms.branch);
                let why = if landed == all { String::new() } else { format!(", as {cause}") };
                let text = format!(
                    "the shift has ended{why}. {landed} of {all} tasks are on {branch}. See `ctxswitch review`"
                );
                site.announce(topic, None, text);
            }
            _ => {}
        }
    }
    Ok(!events.is_empty())
}
