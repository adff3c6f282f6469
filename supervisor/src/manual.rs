//! The reset, driven by the agent's own commands.

use std::path::Path;

use ctxswitch_claude::process;
use ctxswitch_claude::settings::Access;
use ctxswitch_rules::checkpoint::{Checkpoint, Status};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::notice::{Notice, Topic};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::plan::{ResetPlan, Retry};
use ctxswitch_rules::reset::{self, Cause, CheckpointSnapshot, Policy, Reason, Request, Route, Shells};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{Obstacle, Probe, SessionId, Time};
use ctxswitch_store::{self as store, Store};
use ctxswitch_sys::{boot, os};

use crate::context::Context;
use crate::{access, schedule, standstill, telemetry, wake};

const PAUSED: &str = "the user has paused resets";

/// The Claude Code process that this command runs under. A variable can be stale, so it must be an ancestor too.
pub fn calling_process() -> Result<SeatId> {
    let next = "Only an agent can run this, from its own session. From outside, use `ctxswitch now`.";
    let pid =
        process::named_pid().ok_or_else(|| Error::refused("this was not run from a Claude Code session", next))?;
    let seat = os::seat_of(pid).ok_or_else(|| {
        let why = format!("Claude Code process {pid} has ended, or a sandbox hides it");
        Error::refused(why, "Do not work around a sandbox. Ask the user to type /handoff, which uses the hooks.")
    })?;
    match os::lineage(os::own_pid()).any(|ancestor| ancestor == pid) || os::may_run_under(seat) {
        true => Ok(seat),
        false => Err(Error::refused(format!("this command is not running under Claude Code process {pid}"), next)),
    }
}

/// The caller's seat, which must be interactive and running `session`.
pub fn own_seat(store: &Store, session: Option<SessionId>) -> Result<Seat> {
    let seat = store.seat(calling_process()?)?;
    let session = session.or_else(process::named_session);
    if !seat.place.interactive {
        return Err(Error::refused("a plain `claude -p` cannot be reset", "Start it through `ctxswitch run`."));
    }
    match session {
        Some(session) if session == seat.session.id => Ok(seat),
        Some(other) => Err(Error::refused(format!("session {other} is not live in this pane"), "Leave out --session.")),
        None => Err(Error::refused("the environment names no session", "Pass --session.")),
    }
}

/// What `preflight` and `request` both check.
pub struct Examined {
    pub seat: Seat,
    pub checkpoint: Checkpoint,
    pub route: Route,
    probe: Probe,
    retry: Retry,
}

pub fn examine(context: &Context, mut seat: Seat, file: &Path, pane: Option<&str>, retry: Retry) -> Result<Examined> {
    let rewrite = "Write the checkpoint again, then repeat this command.";
    let checkpoint = store::load_checkpoint(file)
        .map_err(|faults| Error::refused(format!("the checkpoint is not valid: {faults}"), rewrite))?;
    if checkpoint.status != Status::Continue {
        return Err(Error::refused("a `done` or `waiting` checkpoint clears nothing", "End your turn as usual."));
    }
    let earlier = schedule::check_claim(&context.store, &seat, &retry)?;
    let written = Time::from(fs_err::metadata(file)?.modified()?);
    if let Some(earlier) = earlier.map(|id| context.store.request(&id)).transpose()?
        && written <= earlier.created_at
        && checkpoint.sha256() == earlier.checkpoint_sha256
    {
        return Err(Error::refused(format!("that checkpoint was written for request {}", earlier.id), rewrite));
    }
    seat.follow_wall_clock(Time::now(), boot::uptime());
    if seat.session.has_input_since(written) {
        return Err(Error::refused("the checkpoint is stale: input came that it was written without", rewrite));
    }
    seat.nominations = context.backends().nominate();
    let (route, probe, _) = context.backends().reach(&seat)?;
    access::check(&context.store, &seat, &[Access::ReadHandoff])?;
    if let Some(other) = pane.filter(|pane| seat.nominations.iter().all(|own| own.pane.id != *pane)) {
        return Err(Error::refused(format!("pane {other} is not the caller's own"), "Leave out --pane."));
    }
    Ok(Examined { seat, checkpoint, route, probe, retry })
}

impl Examined {
    /// What would keep a reset waiting if it were tried now.
    pub fn conditions(&self, policy: &Policy) -> Vec<Reason> {
        let (seen, session) = (telemetry::observe(&self.seat), &self.seat.session.id);
        let verdicts = [
            reset::running(&seen, policy.background_shells),
            reset::idle_session(session, &seen, Time::now()),
            reset::obstructed(session, &seen, &self.probe),
        ];
        let mut conditions: Vec<_> = verdicts.into_iter().filter_map(|verdict| Some(verdict.err()?.reason())).collect();
        conditions.extend(self.seat.paused.then(|| Reason::new(Cause::Paused, PAUSED)));
        conditions.dedup_by_key(|reason| reason.cause);
        conditions
    }

    pub fn request(self, context: &Context, policy: Policy, note: Option<String>) -> Result<Request> {
        if self.seat.paused {
            return Err(Error::refused(PAUSED, "Carry on. The user can run `ctxswitch unpause`."));
        }
        reset::running(&self.seat.telemetry(), Shells::Carry).map_err(|verdict| {
            Error::refused(verdict.reason().detail, "Wait for it to report, then write a fresh checkpoint.")
        })?;
        let session = &self.seat.session;
        let number = session.resets() + 1;
        let over_budget = context.config.budget.reached(session.chain_tally(), Some(number), Time::now());
        if let Some(why) = over_budget.or_else(|| standstill::verdict(context, &self.seat, &self.checkpoint)) {
            context.announce(&Notice::about(Topic::Budget, &self.seat, &why));
            return Err(Error::refused(why, "That is for the user to do. End your turn."));
        }
        if self.probe.obstacle == Some(Obstacle::Queued) {
            return Err(Error::refused("the user has queued input", "End your turn, and ask again after that input."));
        }
        let mut counts = self.seat.session.counts;
        counts.stops += 1;
        let plan = ResetPlan {
            seat: &self.seat,
            checkpoint: &self.checkpoint,
            route: self.route,
            policy,
            snapshot: CheckpointSnapshot {
                counts,
                token: self.probe.token,
                clean_at: None,
                carried_workers: Vec::new(),
            },
            note,
            retry: self.retry,
            stop: None,
            launch: None,
            declared: None,
            forced: None,
        };
        schedule::schedule(context, plan, &wake::origin_of_command())
    }
}
