//! What goes wrong in the night, and when.

use std::time::Duration;

/// How long the API is down. Claude Code's own retries are cut to one, so this outlasts them as a real outage would.
pub const OUTAGE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// For comparison.
    None,
    /// One request fails.
    Blip,
    Outage,
    RateLimit,
    KillClaude,
    KillSupervisor,
    StrayKey,
    /// It hits every chain at once.
    Reboot,
}

/// Each kind once for a chain, in a seeded order and at seeded steps. The last to come is first.
pub fn plan(seed: u64, steps: u64) -> Vec<(u64, Fault)> {
    use Fault::*;
    let (mut rng, mut kinds) =
        (fastrand::Rng::with_seed(seed), [None, Blip, Outage, RateLimit, KillClaude, KillSupervisor, StrayKey]);
    rng.shuffle(&mut kinds);
    let room = steps / (kinds.len() as u64 + 1);
    (0..kinds.len()).rev().map(|slot| (room * slot as u64 + room / 2 + rng.u64(..room / 2 + 1), kinds[slot])).collect()
}
