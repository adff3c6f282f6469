//! Seeded schedules in virtual time, from SessionStart to a calm in which faults stop. An agent and a user play
//! against the real driver, with the real typist as its backend. `SCHEDULES` sets how many.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod agent;
mod claude;
mod disk;
mod hooks;
mod lifecycle;
mod liveness;
mod machine;
mod night;
mod outside;
mod play;
mod ports;
mod schedule;
mod script;
mod shift;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use ctxswitch_sys::env;
use play::play;
use script::Guard;
use world::SEED;

#[test]
fn no_schedule_breaks_an_invariant() {
    if let Some(seed) = *SEED {
        return assert_eq!(play(seed, None, None).violation, None);
    }
    let schedules: u64 = env::text("SCHEDULES").map_or(4000, |count| count.parse().unwrap());
    let threads = std::thread::available_parallelism().unwrap().get();
    let tally = Mutex::new((BTreeMap::<String, u64>::new(), BTreeMap::<&str, BTreeSet<u64>>::new()));
    let play_from = |first: usize| {
        for seed in (first as u64..schedules).step_by(threads) {
            let world = play(seed, None, None);
            let (seen, broken) = &mut *tally.lock().unwrap();
            world.violation.into_iter().for_each(|invariant| _ = broken.entry(invariant).or_default().insert(seed));
            world.summary().into_iter().for_each(|what| *seen.entry(what).or_default() += 1);
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|first| _ = scope.spawn(move || play_from(first))));
    let (seen, broken) = tally.into_inner().unwrap();
    let describe = |(invariant, seeds): (&&str, &BTreeSet<u64>)| {
        format!("\n{invariant}: {} times, first at {:?}", seeds.len(), Vec::from_iter(seeds.iter().take(8)))
    };
    assert!(broken.is_empty(), "{}", String::from_iter(broken.iter().map(describe)));
    let total = |what: &str| seen.get(what).copied().unwrap_or(0);
    let expected = [
        "resumed",
        "not_cleared",
        "clear_uncertain",
        "cleared_not_resumed",
        "interrupted_uncertain",
        "handed over",
        "finished",
        "forced",
        "cut at the checkpoint",
        "preloaded",
        "slow hook",
        "taken back",
        "cleared behind a turn",
        "hook killed",
        "crashed",
        "rebooted",
        "started again",
        "went back",
        "forked",
        "rewound",
        "dialog",
        "denied",
        "answered from outside",
        "replied",
        "stopped",
        "limit menu closed",
        "question kept",
        "subagent stopped",
        "torn",
        "over budget",
        "no progress",
        "watching",
        "due",
        "draining",
        "asked",
        "resting",
        "resetting",
        "backoff",
        "retired",
        "barred",
        "working",
        "idle",
        "owed",
        "needs_user",
        "gone",
    ];
    println!("{:?}", expected.map(|what| (what, total(what))));
    for what in expected {
        assert!(total(what) * 500 > schedules, "only {} schedules had {what}", total(what));
    }
}

#[test]
fn a_supervisor_killed_at_every_step_breaks_none() {
    for seed in 0..8 {
        let steps = play(seed, None, None).steps;
        for step in (0..steps).step_by(1 + steps as usize / 400) {
            let world = play(seed, None, Some(step));
            assert_eq!((world.violation, world.kills > 0), (None, true), "seed {seed}, step {step}");
        }
    }
}

#[test]
fn each_broken_guard_is_caught() {
    use Guard::*;
    let expected = [
        (LaterInput, "input that the agent had not seen"),
        (TranscriptInput, "input that the agent had not seen"),
        (Idleness, "a busy session"),
        (Workers, "a busy session"),
        (SameSession, "the wrong one"),
        (ReadBack, "Enter was pressed"),
        (Dialog, "Enter was pressed"),
        (Host, "Enter was pressed"),
        (Hash, "sound checkpoint"),
        (DurableIntent, "durable record"),
        (Acknowledgment, "never acknowledged"),
        (Notices, "no orphan"),
        (Watchdog, "restart"),
        (Rearm, "bounded context"),
        (Compaction, "no dead end"),
        (Retirement, "one worker"),
        (HandoffRead, "handoff read"),
        (Progress, "bounded effort"),
        (Pause, "the user wins"),
        (Esc, "the user wins"),
        (Retry, "restart"),
        (UsageLimit, "usage limit"),
        (Budget, "brakes hold"),
        (HardLimit, "hard limit"),
        (QueuedClear, "no word lost"),
        (LateWork, "no wrong clear"),
        (Sync, "durable record"),
        (Memory, "no word lost"),
        (ModeChange, "no wider"),
        (Fingerprint, "no progress"),
        (NoteProof, "never acknowledged"),
        (Death, "status is true"),
        (LimitMenu, "restart"),
        (Quota, "brakes hold"),
        (SubagentCost, "a subagent spends on"),
        (EmptyReply, "restart"),
        (Evidence, "shown as finished"),
        (Denial, "a dialog has held the work up"),
        (SameDialog, "shown another dialog"),
        (Agents, "an agent has"),
        (Once, "a reply has arrived twice"),
        (Stop, "the user wins"),
        (Question, "its question is not shown"),
    ];
    let unnoticed = expected.into_iter().filter_map(|(guard, invariant)| {
        let mut others = BTreeMap::new();
        let broken = (0..20_000).filter_map(|seed| Some((seed, play(seed, Some(guard), None).violation?)));
        for (seed, violation) in broken {
            if violation.contains(invariant) {
                println!("{guard:?} is caught by schedule {seed}");
                return None;
            }
            others.entry(violation).or_insert(seed);
        }
        Some(format!("\nbreaking {guard:?} did not break {invariant:?}, only {others:?}"))
    });
    assert_eq!(String::from_iter(unnoticed), "");
}
