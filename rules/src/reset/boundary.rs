//! The rules that say whether a session may be sent anything. Whatever is unknown waits.

use std::time::Duration;

use super::outcome::{Cause, Reason};
use super::policy::Shells;
use super::request::Request;
use crate::forced::Forced;
use crate::{Activity, Clearance, Obstacle, Probe, QueuedClear, Sender, SessionId, Telemetry, Time, Turn};

const MAX_EVIDENCE_AGE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Verdict {
    /// It may pass.
    Wait(Reason),
    /// It never will.
    Refuse(Reason),
}

impl Verdict {
    pub fn reason(self) -> Reason {
        match self {
            Self::Wait(reason) | Self::Refuse(reason) => reason,
        }
    }
}

impl From<Verdict> for Clearance {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Wait(reason) => Self::Hold(reason.detail),
            Verdict::Refuse(reason) => Self::Abort(reason.detail),
        }
    }
}

fn wait_if(condition: bool, cause: Cause, detail: &str) -> Result<(), Verdict> {
    if condition { Err(Verdict::Wait(Reason::new(cause, detail))) } else { Ok(()) }
}

fn refuse_if(condition: bool, cause: Cause, detail: &str) -> Result<(), Verdict> {
    if condition { Err(Verdict::Refuse(Reason::new(cause, detail))) } else { Ok(()) }
}

fn wait_for_all(names: &[String], cause: Cause) -> Result<(), Verdict> {
    if names.is_empty() { Ok(()) } else { wait_if(true, cause, &format!("still running: {}", names.join(", "))) }
}

/// Whether nothing runs that a clear would cut off or lose track of.
pub fn running(seen: &Telemetry, shells: Shells) -> Result<(), Verdict> {
    running_except(seen, shells, &[])
}

fn running_except(seen: &Telemetry, shells: Shells, carried: &[String]) -> Result<(), Verdict> {
    let awaited: Vec<_> = seen.workers.iter().filter(|worker| !carried.contains(worker)).cloned().collect();
    wait_for_all(&awaited, Cause::WorkerRunning)?;
    // Only a Stop lists shells, so the live word decides whether they have ended since.
    if shells == Shells::Wait && seen.activity != Some(Activity::Idle) {
        wait_for_all(&seen.shells, Cause::ShellRunning)?;
    }
    Ok(())
}

/// The reading as it would be without the `carried` agents, if they are all that can be keeping the session busy.
/// They then count as a background shell does.
pub fn without_agents(seen: &Telemetry, carried: &[String]) -> Option<Telemetry> {
    let only_they_run = !seen.workers.is_empty()
        && seen.workers.iter().all(|worker| carried.contains(worker))
        && seen.turn != Turn::Running
        && seen.tools.is_empty();
    let activity = seen.activity.map(|activity| if activity == Activity::Busy { Activity::Shell } else { activity });
    let mut without = only_they_run.then(|| seen.clone())?;
    (without.workers, without.activity) = (Vec::new(), activity);
    Some(without)
}

/// Whether Claude Code is busy with no turn, tool or agent to account for it. Then it is running hooks.
pub fn is_in_hooks(seen: &Telemetry) -> bool {
    seen.activity == Some(Activity::Busy) && seen.turn != Turn::Running && seen.workers.is_empty() && seen.may_run_hooks
}

/// Whether the session has stayed exactly as the checkpoint describes it, and is at rest.
pub fn old_session(request: &Request, seen: &Telemetry, now: Time) -> Result<(), Verdict> {
    let (then, counts) = (&request.snapshot.counts, &seen.counts);
    refuse_if(seen.session != request.session, Cause::SessionChanged, "the process now runs another session")?;
    let from_user = counts.user_inputs > then.user_inputs || seen.unseen_input == Some(Sender::User);
    refuse_if(from_user, Cause::UserInput, "the user sent input after the checkpoint")?;
    let from_machine = counts.other_inputs > then.other_inputs || seen.unseen_input.is_some();
    refuse_if(from_machine, Cause::MachineInput, "a task or a schedule sent input after the checkpoint")?;
    refuse_if(seen.turn == Turn::Interrupted, Cause::Interrupted, "the user interrupted the turn")?;
    refuse_if(counts.pauses > then.pauses, Cause::Paused, "the user paused resets")?;
    let is_for_that_error = request.forced.is_some_and(Forced::is_for_error);
    refuse_if(seen.turn == Turn::Failed && !is_for_that_error, Cause::ApiError, "an API error ended the turn")?;
    refuse_if(counts.work > then.work, Cause::LaterWork, "the agent used tools after the checkpoint")?;
    refuse_if(counts.compactions > then.compactions, Cause::LaterWork, "the session was compacted")?;
    let later_turn = counts.stops > then.stops || (counts.stops == then.stops && seen.turn == Turn::Running);
    refuse_if(later_turn, Cause::LaterWork, "another turn ran after the checkpoint")?;
    if counts.stops < then.stops {
        wait_for_all(&seen.tools, Cause::NoStop)?;
        wait_if(true, Cause::NoStop, "the agent has not ended its turn")?;
    }
    refuse_if(counts != then, Cause::NoTelemetry, "the session's record was lost and begun again")?;
    if let Some(why) = &seen.input_unknown {
        return Err(Verdict::Refuse(Reason::new(Cause::NoTelemetry, why)));
    }
    running_except(seen, request.policy.background_shells, &request.snapshot.carried_workers)?;
    at_rest(seen, now)
}

/// Whether the request's clear waits in the queue, and can be taken back without touching the user's own input.
pub fn may_unqueue(request: &Request, seen: &Telemetry) -> bool {
    // The transcript is late. A hook tells of a typed prompt at once, but only during a turn.
    seen.session == request.session
        && seen.queued_clear == Some(QueuedClear::Alone)
        && seen.turn == Turn::Running
        && seen.counts.user_inputs == request.snapshot.counts.user_inputs
        && !seen.dialog
        && seen.activity != Some(Activity::Waiting)
}

/// Whether the user has not asked for a halt since the session had been paused `pauses` times.
pub fn not_halted(seen: &Telemetry, pauses: u64) -> Result<(), Verdict> {
    refuse_if(seen.turn == Turn::Interrupted, Cause::Interrupted, "the user pressed Esc")?;
    refuse_if(seen.counts.pauses > pauses, Cause::Paused, "the user paused resets")
}

/// Whether the session that `request` created is still there, and has no request of its own.
pub fn not_superseded(request: &Request, session: &SessionId, seen: &Telemetry) -> Result<(), Verdict> {
    refuse_if(seen.session != *session, Cause::SessionChanged, "the new session was replaced before it acknowledged")?;
    let further = seen.latest_request.as_ref().is_some_and(|latest| *latest != request.id);
    refuse_if(further, Cause::LaterWork, "the new session was given a further request before it acknowledged")
}

/// Whether `session` is still there, unspoken to by the user, and at rest. A machine's turn only delays it.
pub fn fresh_session(session: &SessionId, seen: &Telemetry, now: Time) -> Result<(), Verdict> {
    refuse_if(seen.counts.user_inputs > 0, Cause::UserInput, "the user's own prompt took the bootstrap's place")?;
    refuse_if(seen.turn == Turn::Interrupted, Cause::Interrupted, "the user interrupted the new session")?;
    idle_session(session, seen, now)
}

/// Whether `session` is still there and at rest.
pub fn idle_session(session: &SessionId, seen: &Telemetry, now: Time) -> Result<(), Verdict> {
    refuse_if(seen.session != *session, Cause::SessionChanged, "the process now runs another session")?;
    // A usage limit opens a dialog.
    wait_if(seen.turn == Turn::Failed, Cause::ApiError, "an API error ended the last turn")?;
    at_rest(seen, now)
}

fn at_rest(seen: &Telemetry, now: Time) -> Result<(), Verdict> {
    wait_if(seen.dialog || seen.activity == Some(Activity::Waiting), Cause::Dialog, "a dialog is open")?;
    wait_for_all(&seen.tools, Cause::Busy)?;
    wait_if(is_in_hooks(seen), Cause::Busy, "a hook is still running")?;
    let busy = seen.turn == Turn::Running || seen.activity == Some(Activity::Busy);
    wait_if(busy, Cause::Busy, "the session is busy with a turn, a hook or an agent")?;
    // Without Claude Code's own word, it is the probe that must be fresh.
    let stale = seen.activity.is_some() && now.since(seen.as_of) > MAX_EVIDENCE_AGE;
    wait_if(stale, Cause::NoTelemetry, "the evidence of idleness is older than 120 s")
}

/// Whether the backend sees anything in the way of input to `session`.
pub fn obstructed(session: &SessionId, seen: &Telemetry, probe: &Probe) -> Result<(), Verdict> {
    if let Some(obstacle) = probe.obstacle {
        // Some multiplexers show a pane as working for as long as a background shell lives.
        let overruled = obstacle == Obstacle::LooksBusy && seen.activity == Some(Activity::Shell);
        if !overruled {
            let reason = describe(obstacle);
            return Err(if obstacle == Obstacle::Interrupted {
                Verdict::Refuse(reason)
            } else {
                Verdict::Wait(reason)
            });
        }
    }
    match probe.activity {
        None => wait_if(seen.activity.is_none(), Cause::NoTelemetry, "Claude Code's process registry cannot be read"),
        Some(activity) => {
            let other = probe.session.as_ref().is_some_and(|seen| seen != session);
            wait_if(other, Cause::SessionChanged, "the backend sees another session")?;
            wait_if(activity == Activity::Waiting, Cause::Dialog, "a dialog is open")?;
            wait_if(activity == Activity::Busy, Cause::Busy, "the session is busy with a turn, a hook or an agent")
        }
    }
}

pub fn describe(obstacle: Obstacle) -> Reason {
    let (cause, detail) = match obstacle {
        Obstacle::Draft => (Cause::Draft, "the input box holds a draft"),
        Obstacle::Stash => (Cause::Draft, "a draft is stashed"),
        Obstacle::Queued => (Cause::UserInput, "input is queued"),
        Obstacle::Dialog => (Cause::Dialog, "a dialog is open"),
        Obstacle::Scrolled => (Cause::Obscured, "the pane is scrolled back or in copy mode"),
        Obstacle::InputOff => (Cause::Obscured, "input to the pane is turned off"),

        Obstacle::LooksBusy => (Cause::Busy, "the pane looks busy"),
        Obstacle::Interrupted => (Cause::Interrupted, "the user pressed Esc"),
        Obstacle::Typing => (Cause::Draft, "the user is typing"),
        _ => (Cause::Obscured, "the screen shows a dialog, or no input box that can be read"),
    };
    Reason::new(cause, detail)
}
