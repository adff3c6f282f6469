//! Random user actions aimed at resets in the real Claude Code, counting the harms that must stay at zero.
//!
//! `SOAK_ACTIONS` actions are split into runs, of which `SOAK_JOBS` go on at once. The runs have the seeds from
//! `SOAK_SEED` up; an even one uses the native backend and an odd one tmux. A seed fixes the actions and their timing,
//! but not how fast the machine is, so a failure may need several tries to show again.

mod agent;
mod harms;
mod keyboard;
mod plan;
mod run;
mod user;

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::soak::setting;
use harms::Harm;
use run::Outcome;

const ACTIONS_PER_RUN: u64 = 10;

pub fn run() {
    let (first_seed, actions) = (setting("SOAK_SEED", 0), setting("SOAK_ACTIONS", 300));
    let sizes = (0..actions).step_by(ACTIONS_PER_RUN as usize).map(|done| ACTIONS_PER_RUN.min(actions - done));
    let (waiting, results) = (Mutex::new((first_seed..).zip(sizes)), Mutex::new(Vec::new()));
    let next = || waiting.lock().unwrap().next();
    let work = || {
        while let Some((seed, size)) = next() {
            let result = std::panic::catch_unwind(|| run::run(seed, size as usize));
            match &result {
                Ok(run) => println!("seed {seed}: {} actions, {} harms", run.actions.len(), run.findings.len()),
                Err(_) => println!("=== BROKEN: SOAK_SEED={seed}, {:?}", plan::actions(seed, size as usize)),
            }
            results.lock().unwrap().push(result.ok());
        }
    };
    std::thread::scope(|scope| (0..setting("SOAK_JOBS", 2)).for_each(|_| drop(scope.spawn(work))));

    let results = results.into_inner().unwrap();
    let outcomes: Vec<&Outcome> = results.iter().flatten().collect();
    for backend in ["native", "tmux"] {
        report(backend, &outcomes.iter().copied().filter(|run| run.backend == backend).collect::<Vec<_>>());
    }
    assert_eq!(outcomes.len(), results.len(), "some runs could not be played to their end");
    assert!(
        outcomes.iter().flat_map(|run| &run.findings).all(|(harm, _)| *harm == Harm::HeldAfterEsc),
        "there were harms"
    );
}

fn tally<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

fn report(backend: &str, runs: &[&Outcome]) {
    let actions = || runs.iter().flat_map(|run| &run.actions);
    let count = |harm| runs.iter().flat_map(|run| &run.findings).filter(|(found, _)| *found == harm).count();
    println!("{backend}: {} actions in {} runs {:?}", actions().count(), runs.len(), tally(actions()));
    println!("  requests: {:?}", tally(runs.iter().flat_map(|run| &run.requests)));
    println!("  harms: {:?}", Harm::ALL.map(|harm| (harm, count(harm))));
}
