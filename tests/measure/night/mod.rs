//! Ten chains through the same seeded faults, with ctxswitch and without.
//!
//! A chain that stays stopped is rescued by hand, so that its later faults are measured too. Its task then counts as
//! unfinished, since nobody would have been there.

mod agent;
mod faults;
mod site;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ctxswitch_rules::reset::Outcome;
use ctxswitch_store::{Storage, Store};
use faults::Fault;
use site::{CHAINS, Site};

use crate::soak::setting;

/// A fault is charged with the longest pause between so many steps after it.
const STEPS_CHARGED: usize = 8;
/// Without ctxswitch, nothing starts a session that has been idle or dead for this long.
const STOPPED_AFTER: Duration = Duration::from_secs(12);
/// With it, a draft can hold a reset for a minute.
const STOPPED_AFTER_INSTALLED: Duration = Duration::from_secs(150);

struct Chain {
    plan: Vec<(u64, Fault)>,
    /// When each step was seen.
    steps: Vec<Instant>,
    moved_at: Instant,
    hits: Vec<Hit>,
}

struct Hit {
    fault: Fault,
    step: usize,
    needed_rescue: bool,
}

impl Chain {
    fn hit(&mut self, fault: Fault) {
        self.hits.push(Hit { fault, step: self.steps.len(), needed_rescue: false });
        self.moved_at = Instant::now();
    }

    fn pause_after(&self, hit: &Hit) -> Duration {
        let after = self.steps.windows(2).skip(hit.step.saturating_sub(1)).take(STEPS_CHARGED);
        after.map(|pair| pair[1] - pair[0]).max().unwrap_or_default()
    }

    fn attend(&mut self, site: &Site, index: usize) {
        let done = site.lines(index, "steps").len();
        if done > self.steps.len() {
            self.moved_at = Instant::now();
            self.steps.resize(done, self.moved_at);
        }
        if let Some((_, fault)) = self.plan.pop_if(|(step, fault)| done as u64 >= *step && strike(site, index, *fault))
        {
            self.hit(fault);
        }
        let patience = if site.is_installed { STOPPED_AFTER_INSTALLED } else { STOPPED_AFTER };
        let is_busy = || site.entry(index).is_some_and(|entry| entry["status"] == "busy");
        if self.moved_at.elapsed() > patience && !self.hits.is_empty() && (site.is_installed || !is_busy()) {
            assert!(!site.is_installed, "chain {index} has stopped in {}", site.sandbox.root.display());
            let cause = self.hits.iter_mut().rfind(|hit| !matches!(hit.fault, Fault::None | Fault::KillSupervisor));
            cause.into_iter().for_each(|hit| hit.needed_rescue = true);
            site.rescue(index);
            self.moved_at = Instant::now() + STOPPED_AFTER * 2;
        }
    }
}

/// Returns whether it has hit.
fn strike(site: &Site, chain: usize, fault: Fault) -> bool {
    match fault {
        Fault::Blip | Fault::Outage | Fault::RateLimit => {
            site.weather.troubles.lock().unwrap().insert(chain, (fault, Instant::now()));
            true
        }
        Fault::KillClaude => site.kill_claude(chain),
        Fault::KillSupervisor => site.kill_supervisor(chain),
        Fault::StrayKey => site.type_into(chain, "ψ"),
        Fault::None | Fault::Reboot => true,
    }
}

/// Whether a session did a step after another had taken over from it.
fn has_two_workers(steps: &[String]) -> bool {
    let mut turns = steps.to_vec();
    turns.dedup();
    BTreeSet::from_iter(&turns).len() < turns.len()
}

/// Returns, for each kind of fault, how many of them the work did not outlive.
fn night(is_installed: bool, seed: u64, steps: u64) -> BTreeMap<Fault, usize> {
    let (site, began) = (Site::start(is_installed, seed, steps), Instant::now());
    let new = |index| Chain {
        plan: faults::plan(seed * 100 + index, steps),
        steps: Vec::new(),
        moved_at: began,
        hits: Vec::new(),
    };
    let (mut chains, mut has_rebooted) = (Vec::from_iter((0..CHAINS as u64).map(new)), false);
    let is_open = |index: &usize| !site.weather.finished.lock().unwrap().contains(index);
    while (0..CHAINS).any(|index| is_open(&index)) {
        (0..CHAINS).filter(is_open).for_each(|index| chains[index].attend(&site, index));
        if !has_rebooted
            && chains.iter().map(|chain| chain.steps.len() as u64).sum::<u64>() * 2 >= steps * CHAINS as u64
        {
            site.reboot();
            (0..CHAINS).filter(is_open).for_each(|index| chains[index].hit(Fault::Reboot));
            has_rebooted = true;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    site.shut_down();

    let finished = chains.iter().filter(|chain| chain.hits.iter().all(|hit| !hit.needed_rescue)).count();
    let name = if is_installed { "with" } else { "without" };
    println!("{name} ctxswitch: {finished} of {CHAINS} tasks finished unattended, in {:.0?}", began.elapsed());
    let mut by_kind = BTreeMap::<Fault, Vec<Option<Duration>>>::new();
    for (chain, hit) in chains.iter().flat_map(|chain| chain.hits.iter().map(move |hit| (chain, hit))) {
        by_kind.entry(hit.fault).or_default().push((!hit.needed_rescue).then(|| chain.pause_after(hit)));
    }
    for (fault, all) in &by_kind {
        let mut pauses = Vec::from_iter(all.iter().flatten());
        pauses.sort();
        let (median, longest) = (pauses.get(pauses.len() / 2), pauses.last());
        println!(
            "  {fault:?}: went on after {} of {}; pause {median:.1?}, at most {longest:.1?}",
            pauses.len(),
            all.len()
        );
    }
    let overlaps =
        |index| site.lines(index, "overlaps").len() + usize::from(has_two_workers(&site.lines(index, "steps")));
    let (overlaps, lost) = ((0..CHAINS).map(overlaps).sum::<usize>(), site.weather.clueless.lock().unwrap().len());
    println!("  steps by two sessions at once: {overlaps}; replies without the prompt: {lost}");
    if is_installed {
        let store = Store::locate(Some(site.sandbox.state()));
        let mut outcomes = BTreeMap::new();
        store
            .request_ids()
            .unwrap()
            .iter()
            .for_each(|id| *outcomes.entry(store.receipt(id).unwrap().outcome()).or_insert(0) += 1);
        println!("  requests: {outcomes:?}");
        assert_eq!((finished, overlaps, lost), (CHAINS, 0, 0), "{}", site.sandbox.root.display());
        assert!(outcomes[&Some(Outcome::Resumed)] * 120 >= steps * 500, "too few resets");
    }
    by_kind.into_iter().map(|(fault, all)| (fault, all.iter().filter(|pause| pause.is_none()).count())).collect()
}

pub fn run() {
    let (seed, steps) = (setting("NIGHT_SEED", 1), setting("NIGHT_STEPS", 120));
    let (with, without) = (night(true, seed, steps), night(false, seed, steps));
    for (fault, stopped) in with {
        assert!(stopped <= without.get(&fault).copied().unwrap_or(0), "{fault:?} ends better without ctxswitch");
    }
}
