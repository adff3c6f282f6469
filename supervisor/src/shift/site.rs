//! The two processes of a shift: its driver, and the one that starts that again.

use std::cell::RefCell;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use ctxswitch_backends::{PrivateServer, is_pane_variable};
use ctxswitch_claude::process;
use ctxswitch_rules::Time;
use ctxswitch_rules::drive::{Foreman, Site};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::notice::{Notice, Topic};
use ctxswitch_rules::place::Place;
use ctxswitch_rules::seat::FileStamp;
use ctxswitch_rules::shift::{
    Allowance, Attempt, Host, Job, Outcome, Plan, Shift, ShiftEvent, ShiftId, TaskKey, Terms, Worker,
};
use ctxswitch_store::Store;
use ctxswitch_sys::{clock, env, file, os};

use super::checking::{Runner, end_processes_of};
use super::git::Git;
use super::hosting::Hosting;
use super::landing::{self, Landing};
use super::watching;
use super::worktree::Worktree;
use crate::context::{self, Context};
use crate::launch::worker_tab::socket_of;

const LOOK_EVERY: Duration = Duration::from_millis(250);
/// An editor empties a file, or moves it away, for a moment. A change counts once it has lasted this long.
const SETTLE: Duration = Duration::from_secs(1);
/// A driver that is replaced by a later `start` lets go within this time.
const TAKE_WAIT: Duration = Duration::from_secs(10);
const MAX_DEATHS: u32 = 8;

pub(super) fn place_of(terms: &Terms) -> Place {
    Place { project: terms.project.clone(), claude_dir: process::config_dir(), ..Place::default() }
}

pub(super) fn read_plan(terms: &Terms) -> Result<Plan> {
    let wrong = |why| Error::refused(format!("{}: {why}", terms.list.display()), "Mend the list.");
    ctxswitch_tasks::plan(&ctxswitch_tasks::read_list(&terms.list)?).map_err(wrong)
}

/// The user's list as it is now, under the ids that the shift knows its tasks by.
pub(super) fn plan_of(shift: &Shift) -> Result<Plan> {
    Ok(shift.recognise(&read_plan(&shift.terms)?))
}

/// Whether the list is tracked, and is what the user's last commit has.
fn is_as_committed(terms: &Terms) -> bool {
    Git::around(&terms.project).is_ok_and(|users| users.has_changed(&terms.list) == Some(false))
}

/// Starts a shift's processes, apart from this terminal. `options` are for Claude Code.
pub(super) fn detach(store: &Store, id: &ShiftId, options: &[String]) -> Result<()> {
    let mut command = context::background(store, "shift", &id.0);
    let of_terminal =
        env::all().into_keys().filter(|name| name != "TERM" && name.to_str().is_some_and(is_pane_variable));
    of_terminal.for_each(|name| _ = command.env_remove(name));
    Ok(os::detach(command.current_dir(store.root()).arg("--").args(options))?)
}

/// Runs the driver until that ends by itself.
pub fn watch_over(store: &Store, id: &ShiftId, options: &[String]) -> Result<()> {
    let mut deaths = 0;
    while deaths < MAX_DEATHS {
        let (born, line) = (Instant::now(), context::command_line(store, "shift", &id.0));
        if Command::new(context::binary()).args(&line[1..]).args(["--drive", "--"]).args(options).status()?.success() {
            return Ok(());
        }
        tracing::warn!(shift = %id, deaths, "the driver has died");
        deaths = if born.elapsed() < Duration::from_secs(5) { deaths + 1 } else { 0 };
        std::thread::sleep(Duration::from_millis(50 << deaths));
    }
    let text = "the shift keeps failing, and has stopped. `ctxswitch resume` goes on with it";
    announce(store, &store.shift(id)?.terms, Topic::Crash, None, text.into());
    Ok(())
}

fn announce(store: &Store, terms: &Terms, topic: Topic, task: Option<&TaskKey>, text: String) {
    let notice = Notice {
        task: task.map(TaskKey::to_string),
        needs_user: true,
        ..Notice::in_project(topic, &terms.project, text)
    };
    ctxswitch_rules::drive::World::announce(&Context::for_place(store, &place_of(terms)), &notice);
}

/// Returns when the shift has ended, or a later `start` has a driver of its own.
pub fn drive(store: &Store, id: &ShiftId, options: &[String]) -> Result<()> {
    let Some(_lock) = clock::poll(TAKE_WAIT, || store.take_shift(id).ok().flatten()) else { return Ok(()) };
    let (first, (sender, ended)) = (store.shift(id)?, mpsc::channel());
    let Terms { host, .. } = first.terms;
    let keep_prompts = Context::for_place(store, &place_of(&first.terms)).config.keep_prompts;
    let (list, arrived, is_aborting) = Default::default();
    let site =
        RealSite { store, first: &first, options: options.into(), keep_prompts, list, sender, arrived, is_aborting };
    let landing = store.worktree(id, &Worktree::landing_desk());
    // The check of a driver that was killed may still be running.
    store.take_shift_start(id)?.inspect(|_| end_processes_of(&landing));
    let mut foreman = Foreman::default();
    while foreman.step(&site)? {
        site.arrived.borrow_mut().extend(ended.recv_timeout(LOOK_EVERY).into_iter().chain(ended.try_iter()));
        if store.shift(id)?.began_at != first.began_at {
            return Ok(());
        }
    }
    (host == Host::Tmux).then(|| PrivateServer::at(&socket_of(store, id)).shut_down());
    if let Some(_lock) = store.take_shift_start(id)? {
        end_processes_of(&landing);
        let _ = Worktree::for_landing(store, id, &first.terms).and_then(|tree| tree.remove());
    }
    Ok(())
}

type PlanOrWhyNot = Result<Arc<Plan>, String>;

/// The list as it was last read, and since when the file has had which stamp.
#[derive(Default)]
struct ListCache {
    read: Option<(Option<FileStamp>, PlanOrWhyNot)>,
    seen: Option<(Option<FileStamp>, Instant)>,
    sound: Option<Arc<Plan>>,
}

struct RealSite<'a> {
    store: &'a Store,
    /// The shift as it was when this driver began. Its terms do not change.
    first: &'a Shift,
    options: Vec<String>,
    keep_prompts: bool,
    list: RefCell<ListCache>,
    sender: mpsc::Sender<(Job, Outcome)>,
    arrived: RefCell<Vec<(Job, Outcome)>>,
    is_aborting: Arc<AtomicBool>,
}

impl Site for RealSite<'_> {
    fn now(&self) -> Time {
        Time::now()
    }

    fn shift(&self) -> Result<Arc<Shift>> {
        let gone = || Error::refused(format!("{} has gone", self.store.shift_log(&self.first.id).display()), "");
        Some(self.store.shift(&self.first.id)?).filter(|shift| shift.terms.workers > 0).ok_or_else(gone)
    }

    fn append(&self, decide: &dyn Fn(&Shift) -> Vec<ShiftEvent>) -> Result<Vec<ShiftEvent>> {
        self.store.append_to_shift(&self.first.id, &|shift| {
            if shift.began_at == self.first.began_at { decide(shift) } else { Vec::new() }
        })
    }

    fn plan(&self) -> Result<Arc<Plan>> {
        let (cache, stamp) = (&mut *self.list.borrow_mut(), file::stamp(&self.first.terms.list).ok());
        cache.seen.take_if(|(seen, _)| *seen != stamp);
        let has_settled = cache.seen.get_or_insert((stamp, Instant::now())).1.elapsed() >= SETTLE;
        cache.read.take_if(|(read, _)| *read != stamp && has_settled);
        let (terms, sound) = (&self.first.terms, &mut cache.sound);
        let mut read = || {
            let plan = read_plan(terms).map_err(|error| error.to_string())?;
            let has_lost_task = sound.iter().flat_map(|it| it.open()).any(|(id, _)| !plan.tasks.contains_key(id));
            if has_lost_task && is_as_committed(terms) {
                return Err("git has put another version of it in place, as at a checkout or a stash. The one before \
                    holds until the file changes again"
                    .into());
            }
            Ok(sound.insert(plan.into()).clone())
        };
        cache.read.get_or_insert_with(|| (stamp, read())).1.clone().map_err(|why| Error::refused(why, ""))
    }

    fn keep_prompts(&self) -> bool {
        self.keep_prompts
    }

    fn worker(&self, attempt: &Attempt) -> Option<Worker> {
        watching::worker(self.store, attempt)
    }

    fn allow(&self, allowance: &Allowance) {
        let _ = self.store.allow(&self.first.id, allowance);
    }

    fn begin(&self, job: Job) {
        let (store, id, options) = (self.store.clone(), self.first.id.clone(), self.options.clone());
        let (sender, is_aborting, own) = (self.sender.clone(), self.is_aborting.clone(), job.clone());
        let work = move || {
            let done = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                perform(&store, &id, &options, &own, &is_aborting)
            }));
            let outcome = match done.unwrap_or_else(|_| Err(Error::refused("ctxswitch has a fault; see its log", ""))) {
                Err(_) if is_aborting.load(Ordering::Relaxed) && matches!(own, Job::Start { .. } | Job::Try { .. }) => {
                    Outcome::Aborted
                }
                done => done.unwrap_or_else(|error| Outcome::Failed(error.to_string())),
            };
            if let Outcome::Failed(why) = &outcome {
                tracing::warn!(shift = %id, desk = %own.key().desk, why);
            }
            let _ = sender.send((own, outcome));
        };
        if let Err(error) = std::thread::Builder::new().spawn(work) {
            self.arrived.borrow_mut().push((job, Outcome::Failed(error.to_string())));
        }
    }

    fn ended_jobs(&self) -> Vec<(Job, Outcome)> {
        self.arrived.take()
    }

    fn set_aborting(&self, is_aborting: bool) {
        self.is_aborting.store(is_aborting, Ordering::Relaxed);
    }

    fn announce(&self, topic: Topic, task: Option<&TaskKey>, text: String) {
        announce(self.store, &self.first.terms, topic, task, text);
    }
}

fn perform(store: &Store, id: &ShiftId, options: &[String], job: &Job, is_aborting: &AtomicBool) -> Result<Outcome> {
    let shift = store.shift(id)?;
    let (terms, context, never) =
        (&shift.terms, Context::for_place(store, &place_of(&shift.terms)), AtomicBool::new(false));
    let hosting = Hosting { context: &context, shift: &shift, options };
    let runner = |task, is_aborting| Runner { config: &context.config, terms, task: Some(task), is_aborting };
    let landing = |task, is_aborting| {
        // A later `start` runs its first check in the same worktree.
        let lock = clock::poll(context.config.keep_going.check_timeout, || store.take_shift_start(id).ok().flatten());
        Ok::<_, Error>((
            Landing { runner: runner(task, is_aborting), tree: Worktree::for_landing(store, id, terms)?, task },
            lock,
        ))
    };
    match job {
        Job::Start { task, desk, planned } => {
            // The config that cannot be read may name a wrapper.
            context.config.check().and_then(|()| hosting.start(&runner(task, is_aborting), task, desk, planned))
        }
        Job::Wake { attempt, errand, .. } => hosting.wake(attempt, *errand),
        Job::Try { task, desk, planned, last } => {
            landing(task, is_aborting)?.0.try_task(&hosting.worktree(desk)?, planned, last.as_ref())
        }
        Job::Revert { task, commit, .. } => landing(task, &never)?.0.revert(commit),
        Job::Move { planned, is_stale, .. } => landing::move_branch(terms, planned, *is_stale),
        Job::Suspend { attempt, .. } => hosting.suspend(attempt),
        Job::Retire(retiring) => hosting.retire(retiring),
    }
}
