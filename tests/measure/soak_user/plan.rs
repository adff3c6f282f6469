//! What the user will do in one run. All of it follows from the run's seed.

use std::time::Duration;

/// Short, so that the user often outlasts it.
pub const IDLE_DEADLINE: Duration = Duration::from_secs(3);

/// The point of a reset at which an action is aimed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// The agent has been asked for a checkpoint.
    Ask,
    /// It writes the checkpoint, or is about to end its turn after that.
    Checkpoint,
    /// ctxswitch has decided to clear.
    Clear,
    /// The new session has been given its handoff, or told to read it.
    Bootstrap,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    KeyErased,
    /// It is left for good where the backend can reset past it, and otherwise until well after the deadline.
    KeyLeft,
    DraftErased,
    DraftSubmitted,
    /// A remark, which does not send a stopped agent back to work.
    Remark,
    /// A prompt that does.
    GoOn,
    Dialog,
    CopyMode,
    EscThenGoOn,
    Handoff,
    ShellCommand,
    KillSupervisor,
    /// Its watchdog too.
    KillBoth,
}

#[derive(Debug, Clone, Copy)]
pub struct Action {
    pub kind: Kind,
    pub moment: Moment,
    /// From the moment to the first key.
    pub offset: Duration,
    /// How long a key, a draft, a dialog, copy mode or the silence after Esc lasts.
    pub hold: Duration,
}

pub fn actions(seed: u64, count: usize) -> Vec<Action> {
    use Kind::*;
    let kinds = [
        KeyErased,
        KeyLeft,
        DraftErased,
        DraftSubmitted,
        Remark,
        GoOn,
        Dialog,
        CopyMode,
        EscThenGoOn,
        Handoff,
        ShellCommand,
        KillSupervisor,
        KillBoth,
    ];
    // Each with the latest offset in milliseconds, which reaches past the next moment.
    let moments = [
        (Moment::Ask, 400),
        (Moment::Checkpoint, 700),
        (Moment::Checkpoint, 700),
        (Moment::Clear, 60),
        (Moment::Clear, 400),
        (Moment::Bootstrap, 300),
    ];
    let (mut rng, deadline) = (fastrand::Rng::with_seed(seed), IDLE_DEADLINE.as_millis() as u64);
    let action = |_| {
        let (moment, latest) = rng.choice(moments).unwrap();
        let hold = if rng.bool() { rng.u64(50..deadline) } else { rng.u64(deadline..2 * deadline) };
        let (offset, hold) = (Duration::from_millis(rng.u64(..latest)), Duration::from_millis(hold));
        Action { kind: rng.choice(kinds).unwrap(), moment, offset, hold }
    };
    (0..count).map(action).collect()
}
