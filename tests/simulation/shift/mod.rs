//! Seeded nights of a shift, played against the real driver.

mod site;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ctxswitch_rules::drive::Foreman;
use ctxswitch_rules::shift::*;
use ctxswitch_sys::env;
use site::{Blind, Ground, Nature, SimSite, Task, key};

use crate::machine::Killed;

/// In seconds. After the troubles the user answers, runs `start` again, and leaves it alone.
const TROUBLES_END: i64 = 80;
const NIGHT_END: i64 = 900;

struct Night {
    ground: Ground,
    /// `None` while nothing drives the shift.
    foreman: Option<Foreman>,
    /// What all workers had cost at the latest `start`.
    spent_before: f64,
}

impl Night {
    fn new(seed: u64, blind: Option<Blind>, kill_at: Option<u32>) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let count = rng.usize(1..10);
        let tasks = Vec::from_iter((0..count).map(|number| {
            let nature = match rng.u8(..12) {
                0 | 1 => Nature::Conflicts,
                2 | 3 if number > 0 => Nature::Clashes(rng.usize(..number)),
                4 => Nature::NeverPasses,
                5 => Nature::DoesNothing,
                6 => Nature::Asks,
                _ => Nature::Easy,
            };
            Task { nature, after: (0..number).filter(|_| rng.u8(..5) == 0).collect(), is_struck: false, version: 0 }
        }));
        let (commits, history, is_flaky) = (vec![BTreeMap::new()], vec![0], rng.u8(..4) == 0);
        let ground = Ground { blind, kill_at, tasks, commits, history, is_flaky, rng, ..Ground::default() };
        let mut night = Self { ground, foreman: None, spent_before: 0.0 };
        let rng = &mut night.ground.rng;
        let (usd, seconds) =
            ((rng.u8(..4) == 0).then(|| f64::from(rng.u8(3..40))), (rng.u8(..6) == 0).then(|| rng.i64(5..60)));
        night.start(usd, seconds);
        night
    }

    fn spent(&self) -> f64 {
        self.ground.agents.values().map(|agent| agent.usd).sum()
    }

    fn start(&mut self, usd: Option<f64>, seconds: Option<i64>) {
        self.spent_before = self.spent();
        let ground = &mut self.ground;
        let ends_at = seconds.map(|seconds| ctxswitch_rules::Time::from_millis(ground.now + seconds * 1000));
        let terms = Terms { workers: ground.rng.usize(1..5), usd, ends_at, ..Terms::default() };
        let forgotten = forgotten_at_start(&ground.shift, &ground.plan(), |_| true, |_| false);
        ground.log(ShiftEvent::Began(terms.into(), forgotten));
        self.kill();
        self.foreman = Some(Foreman::default());
    }

    /// Jobs die with their driver, before or after they have had their effect.
    fn kill(&mut self) {
        self.foreman = None;
        self.ground.jobs.clear();
    }

    /// Each reply costs a dollar, and the worker's own hook holds it to its share.
    fn let_workers_move(&mut self) {
        let ground = &mut self.ground;
        let (now, allowance) =
            (ground.time(), ground.allowance.clone().unwrap_or_else(|| Allowance::by_log(&ground.shift)));
        for (desk, agent) in ground.agents.iter_mut().filter(|(_, agent)| agent.doing == Doing::Working) {
            let (share, is_blind) = (allowance.share_of(desk), ground.blind == Some(Blind::Cost));
            (agent.usd, agent.steps_left) = (agent.usd + 1.0, agent.steps_left.saturating_sub(1));
            let asks = ground.tasks[agent.task].nature == Nature::Asks && !agent.has_asked;
            agent.doing = match agent.steps_left {
                0 if asks => Doing::Asking,
                0 => Doing::Offering,
                _ if share.usd.is_some_and(|most| agent.usd >= most && !is_blind)
                    || share.ends_at.is_some_and(|end| now >= end) =>
                {
                    Doing::Braked
                }
                _ => Doing::Working,
            };
        }
        // Each can be one reply over, and one that is sent back or answered has that reply again.
        let slack = 2.0 * ground.shift.terms.workers as f64 + 4.0;
        let is_within = self.ground.shift.terms.usd.is_none_or(|most| self.spent() - self.spent_before <= most + slack);
        self.ground.require(is_within, "brakes hold: the shift spends past its budget");
    }

    fn answer_questions(&mut self) {
        let ground = &mut self.ground;
        let is_at_task = |desk: &Desk| {
            ground.shift.task_at(desk).is_some_and(|(_, task)| task.is_active()) && ground.shift.ending.is_none()
        };
        for (_, agent) in
            ground.agents.iter_mut().filter(|(desk, agent)| agent.doing == Doing::Asking && is_at_task(desk))
        {
            (agent.doing, agent.is_alive, agent.has_asked, agent.steps_left) = (Doing::Working, true, true, 2);
            ground.seen.insert("answered");
        }
    }

    fn trouble(&mut self) {
        let ground = &mut self.ground;
        let task = ground.rng.usize(..ground.tasks.len());
        let is_moving = ground.shift.moving.is_some();
        match ground.rng.u8(..110) {
            0..4 => self.kill(),
            4 => {
                ground.agents.values_mut().for_each(site::Agent::end);
                ground.allowance = None;
                ground.seen.insert("rebooted");
                self.kill();
            }
            5 | 6 => ground.agents.values_mut().filter(|agent| agent.task == task).for_each(site::Agent::end),
            7 => ground.tasks[task].is_struck = true,
            8 => ground.tasks[task].version += 1,
            9 if ground.tasks.len() < 12 => {
                ground.tasks.push(Task { nature: Nature::Easy, after: vec![task], is_struck: false, version: 0 })
            }
            10 | 11 => ground.is_list_broken ^= true,
            12 | 13 => ground.is_checked_out ^= true,
            14..17 if ground.shift.has_landed(&key(task)) => {
                ground.log(ShiftEvent::Task(key(task), TaskEvent::UndoWanted))
            }
            17 if ground.shift.ending.is_none() => ground.log(ShiftEvent::Ending(EndCause::Stopped)),
            18..22
                if ground.shift.ended_at.is_some() && matches!(ground.shift.ending, Some((EndCause::Stopped, _))) =>
            {
                ground.log(ShiftEvent::Resumed)
            }
            22 | 23 => self.answer_questions(),
            24 if !is_moving || ground.rng.bool() => {
                // The user commits to the branch.
                ground.commits.push(ground.commits[ground.tip()].clone());
                ground.history.push(ground.commits.len() - 1);
            }
            _ => {}
        }
    }

    fn tick(&mut self) {
        let second = self.ground.now / 1000;
        if second < TROUBLES_END {
            self.trouble();
        } else if second == TROUBLES_END {
            (self.ground.is_list_broken, self.ground.is_checked_out, self.ground.is_flaky) = (false, false, false);
        } else if second == TROUBLES_END + 60 {
            self.start(None, None);
        } else {
            self.answer_questions();
        }
        self.let_workers_move();
        for place in 0..self.ground.jobs.len() {
            if let (done_at, job, None) = self.ground.jobs[place].clone()
                && done_at <= self.ground.now
            {
                self.ground.jobs[place].2 = Some(self.ground.perform(&job));
            }
        }
        if self.foreman.is_none() && self.ground.shift.is_open() && self.ground.rng.u8(..3) == 0 {
            self.foreman = Some(Foreman::default());
        }
        if let Some(foreman) = &mut self.foreman {
            match catch_unwind(AssertUnwindSafe(|| foreman.step(&SimSite((&mut self.ground).into())).unwrap())) {
                Ok(true) => {}
                Ok(false) => {
                    let is_clear = self.ground.agents.values().all(|agent| !agent.is_alive);
                    self.ground.require(is_clear, "a process is left at the end");
                    self.foreman = None;
                }
                Err(panic) if panic.is::<Killed>() => self.kill(),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
        self.ground.seen.extend(self.ground.shift.ending.iter().map(|(cause, _)| match cause {
            EndCause::Budget => "over budget",
            EndCause::Time => "out of time",
            _ => "ended",
        }));
        self.ground.now += 1000;
    }

    fn play(mut self) -> Ground {
        let is_over = |night: &Self| night.ground.now / 1000 > TROUBLES_END + 60 && !night.ground.shift.is_open();
        while self.ground.now / 1000 < NIGHT_END && self.ground.violation.is_none() && !is_over(&self) {
            self.tick();
        }
        let ground = &mut self.ground;
        let tree = ground.commits[ground.tip()].clone();
        let can_land = |task: &Task| {
            let is_ready = task.after.iter().all(|it| tree.contains_key(it) || ground.tasks[*it].is_struck);
            is_ready && !task.is_struck && !matches!(task.nature, Nature::NeverPasses | Nature::DoesNothing)
        };
        let is_complete =
            ground.tasks.iter().enumerate().all(|(number, task)| tree.contains_key(&number) || !can_land(task));
        let is_true =
            (0..ground.tasks.len()).all(|number| ground.shift.has_landed(&key(number)) == tree.contains_key(&number));
        ground.require(!ground.shift.is_open(), "the shift never ends");
        ground.require(is_complete, "a task could land, and has not");
        ground.require(is_true, "status is true: the log and the branch differ");
        ground.require(ground.worktrees.is_empty(), "a worktree is left at the end");
        self.ground
    }
}

#[test]
fn no_night_of_a_shift_breaks_an_invariant() {
    let nights = env::text("SCHEDULES").map_or(1500, |count| count.parse::<u64>().unwrap() / 10);
    let (mut seen, mut broken) = (BTreeMap::<_, u64>::new(), Vec::new());
    for seed in 0..nights {
        let ground = Night::new(seed, None, None).play();
        broken.extend(ground.violation.map(|invariant| (seed, invariant, ground.shift)));
        ground.seen.into_iter().for_each(|what| *seen.entry(what).or_default() += 1);
    }
    let seeds = Vec::from_iter(broken.iter().map(|(seed, invariant, _)| (seed, invariant)));
    assert!(broken.is_empty(), "{seeds:?}; the first: {:#?}", broken[0].2);
    let expected =
        "landed,undone,conflict,check failed,held,answered,rebooted,unsaved,over budget,out of time,announced";
    expected
        .split(',')
        .for_each(|what| assert!(seen.get(what).is_some_and(|count| count * 100 > nights), "{what}: {seen:?}"));
}

#[test]
fn a_shifts_driver_killed_at_every_step_breaks_none() {
    for seed in 0..8 {
        for call in 1..=Night::new(seed, None, None).play().calls {
            let ground = Night::new(seed, None, Some(call)).play();
            assert_eq!(ground.violation, None, "seed {seed}, call {call}: {:#?}", ground.shift);
        }
    }
}

#[test]
fn each_broken_guard_of_a_shift_is_caught() {
    let expected = [
        (Blind::Check, "fails the check"),
        (Blind::Order, "lands before"),
        (Blind::Intent, "lands twice"),
        (Blind::Cost, "brakes hold"),
    ];
    for (blind, invariant) in expected {
        let is_caught = |seed| {
            let night = Night::new(seed, Some(blind), Some((seed % 300) as _)).play();
            night.violation.is_some_and(|broken| broken.contains(invariant))
        };
        assert!((0..5000).any(is_caught), "hiding {blind:?} went unnoticed");
    }
}
