//! At random moments, what `status --json` says against what each session is really doing.

use std::time::{Duration, Instant};

use super::site::{CHAINS, Site};

/// A session that has made no request for this long is not working. A draft holds a reset for a minute.
const LONGEST_SILENCE: Duration = Duration::from_secs(80);

pub struct Audit {
    rng: fastrand::Rng,
    due: Instant,
    pub comparisons: usize,
    pub lies: Vec<String>,
}

impl Audit {
    pub fn new(seed: u64) -> Self {
        Self { rng: fastrand::Rng::with_seed(seed), due: Instant::now(), comparisons: 0, lies: Vec::new() }
    }

    /// `is_healthy` says whether a chain has got over its last fault. None strikes during this call.
    pub fn look(&mut self, site: &Site, is_healthy: impl Fn(usize) -> bool) {
        if Instant::now() < self.due {
            return;
        }
        let (asked_at, status) = (Instant::now(), site.sandbox.ctxswitch(&["status"]));
        for (chain, shown) in (0..CHAINS).filter_map(|chain| Some((chain, site.shown(&status, chain)?))) {
            let heard_at = site.weather.heard_at.lock().unwrap().get(&chain).copied().unwrap_or(asked_at);
            let is_false = match shown["phase"].as_str() {
                Some("finished") => !site.weather.finished.lock().unwrap().contains(&chain),
                Some("working") => asked_at.saturating_duration_since(heard_at) > LONGEST_SILENCE,
                _ => false,
            };
            // The stand-in sometimes ignores several asks in a row, and the user should hear of that.
            let is_obedient = shown["tokens"].as_u64() < shown["limit"].as_u64().map(|limit| limit * 2);
            let is_false_alarm = shown["needs_user"] == true && is_healthy(chain) && is_obedient;
            self.comparisons += 1;
            self.lies.extend((is_false || is_false_alarm).then(|| shown.to_string()));
        }
        self.due = Instant::now() + Duration::from_millis(self.rng.u64(..2000));
    }
}
