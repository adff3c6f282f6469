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
    /// A subscription's, with its menu left open.
    UsageLimit,
    /// This and the next two last until the agent is prompted.
    OutputLimit,
    EmptyReply,
    Unauthorized,
    /// A call that needs an answer, with nobody there.
    Dialog,
    /// A subagent that never ends, in a chain that is near its budget. It hits one chain, at its last step.
    Runaway,
    KillClaude,
    KillSupervisor,
    StrayKey,
    /// It hits every chain at once.
    Reboot,
}

/// Each kind once for a chain, in a seeded order and at seeded steps. The last to come is first.
pub fn plan(seed: u64, steps: u64) -> Vec<(u64, Fault)> {
    use Fault::*;
    let of_api = [Blip, Outage, RateLimit, UsageLimit, OutputLimit, EmptyReply, Unauthorized];
    let mut kinds = [&of_api[..], &[None, Dialog, KillClaude, KillSupervisor, StrayKey]].concat();
    let mut rng = fastrand::Rng::with_seed(seed);
    rng.shuffle(&mut kinds);
    let room = steps / (kinds.len() as u64 + 1);
    (0..kinds.len()).rev().map(|slot| (room * slot as u64 + room / 2 + rng.u64(..room / 2 + 1), kinds[slot])).collect()
}
