//! Ten chains through the same seeded faults, with ctxswitch and without.
//!
//! A chain that stays stopped is rescued by hand, so that its later faults are measured too. Its task then counts as
//! unfinished, since nobody would have been there.

mod agent;
mod faults;
mod site;
mod truth;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use agent::SPENDER;
use ctxswitch_rules::reset::Outcome;
use ctxswitch_store::{Storage, Store};
use faults::Fault;
use site::{CHAINS, Site};
use truth::Audit;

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
    is_at_budget: bool,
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

    fn is_healthy(&self, site: &Site, index: usize) -> bool {
        let has_recovered = |hit: &Hit| match hit.fault {
            Fault::Runaway => false,
            // It stays in the box, and holds up the next reset.
            Fault::StrayKey => self.steps.len() > hit.step + STEPS_CHARGED,
            _ => self.steps.len() > hit.step + 2,
        };
        self.hits.iter().all(has_recovered) && !site.weather.troubles.lock().unwrap().contains_key(&index)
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
        let is_stopped =
            || site.shown(&site.sandbox.ctxswitch(&["status"]), index).is_some_and(|it| it["phase"] == "stopped");
        self.is_at_budget = self.hits.iter().any(|hit| hit.fault == Fault::Runaway) && is_stopped();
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
        Fault::KillClaude => site.kill_claude(chain),
        Fault::KillSupervisor => site.kill_supervisor(chain),
        Fault::StrayKey => site.type_into(chain, "ψ"),
        Fault::None | Fault::Reboot => true,
        Fault::Runaway if !site.set_budget(chain) => false,
        _ => {
            let troubles = &mut *site.weather.troubles.lock().unwrap();
            !troubles.contains_key(&chain) && troubles.insert(chain, (fault, Instant::now())).is_none()
        }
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
        is_at_budget: false,
    };
    let (mut chains, mut has_rebooted) = (Vec::from_iter((0..CHAINS as u64).map(new)), false);
    // Without a budget it would never end.
    is_installed.then(|| chains[SPENDER].plan.insert(0, (steps - 4, Fault::Runaway)));
    let (mut open, mut audit) = (Vec::from_iter(0..CHAINS), Audit::new(seed));
    while !open.is_empty() {
        open.iter().for_each(|&index| chains[index].attend(&site, index));
        open.retain(|index| !site.weather.finished.lock().unwrap().contains(index) && !chains[*index].is_at_budget);
        is_installed.then(|| audit.look(&site, |index| chains[index].is_healthy(&site, index)));
        if !has_rebooted
            && chains.iter().map(|chain| chain.steps.len() as u64).sum::<u64>() * 2 >= steps * CHAINS as u64
        {
            site.reboot();
            open.iter().for_each(|&index| chains[index].hit(Fault::Reboot));
            has_rebooted = true;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    site.shut_down();

    let finished = chains.iter().filter(|chain| chain.hits.iter().all(|hit| !hit.needed_rescue)).count();
    let name = if is_installed { "with" } else { "without" };
    println!(
        "{name} ctxswitch: {finished} of {CHAINS} tasks finished or at their budget unattended, in {:.0?}",
        began.elapsed()
    );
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
        let runaway = site.weather.runaway_replies.load(std::sync::atomic::Ordering::Relaxed);
        println!("  replies of the runaway subagent: {runaway}");
        println!("  {} comparisons with `status`, {} of them false", audit.comparisons, audit.lies.len());
        assert!(audit.lies.is_empty(), "{}", audit.lies.join("\n"));
        assert!(chains[SPENDER].is_at_budget && runaway > 0, "no subagent met the budget");
        assert_eq!((finished, overlaps, lost), (CHAINS, 0, 0), "{}", site.sandbox.root.display());
        // A session does three steps, if it heeds the first ask.
        assert!(outcomes[&Some(Outcome::Resumed)] * 4 >= steps * CHAINS as u64, "too few resets");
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
