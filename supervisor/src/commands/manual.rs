//! The reset, driven by the agent's own commands.

use std::path::Path;

use ctxswitch_claude::process;
use ctxswitch_rules::checkpoint::{Checkpoint, Status};
use ctxswitch_rules::drive::{self, Command, Need, World};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::notice::{Notice, Topic};
use ctxswitch_rules::place::SeatId;
use ctxswitch_rules::plan::{ResetPlan, Retry};
use ctxswitch_rules::reset::{self, Cause, Policy, Reason, Request, Route, Shells};
use ctxswitch_rules::seat::Seat;
use ctxswitch_rules::{Obstacle, Probe, SessionId, Time};
use ctxswitch_store::{self as store, Logs, Store};
use ctxswitch_sys::{boot, os};

use crate::context::Context;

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
    let seat = drive::recall_seat(store, calling_process()?, Time::now())?;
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

/// Returns once the seat's supervisor has taken the request up.
pub(crate) fn schedule(context: &Context, plan: ResetPlan) -> Result<Request> {
    let reply = context.command(plan.seat.id, Command::Schedule(plan.into()))?;
    reply.request.ok_or_else(|| Error::refused("no request was made", ""))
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
    let chain = context.store.chain(&seat.session.chain)?;
    let earlier = drive::check_claim(&context.store, &chain, &seat, &retry)?;
    let written = Time::from(fs_err::metadata(file)?.modified()?);
    if let Some(earlier) = earlier.and_then(|id| chain.requests.get(&id)).map(|record| &record.request)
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
    context.check_access(&seat, Need::ReadHandoff)?;
    if let Some(other) = pane.filter(|pane| seat.nominations.iter().all(|own| own.pane.id != *pane)) {
        return Err(Error::refused(format!("pane {other} is not the caller's own"), "Leave out --pane."));
    }
    Ok(Examined { seat, checkpoint, route, probe, retry })
}

impl Examined {
    /// What would keep a reset waiting if it were tried now.
    pub fn conditions(&self, context: &Context) -> Vec<Reason> {
        let (seen, session) = (drive::observe(context, &self.seat), &self.seat.session.id);
        let verdicts = [
            reset::running(&seen, context.config.reset.background_shells),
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
        let over_budget = context.config.budget.reached(session.chain_tally(), Some(number), &[], Time::now());
        if let Some(why) = over_budget
            .or_else(|| drive::brake_before_reset(context, &self.seat, &self.checkpoint))
            .map(|brake| brake.to_string())
        {
            context.announce(&Notice::about(Topic::Budget, &self.seat, &why));
            return Err(Error::refused(why, "That is for the user to do. End your turn."));
        }
        if self.probe.obstacle == Some(Obstacle::Queued) {
            return Err(Error::refused("the user has queued input", "End your turn, and ask again after that input."));
        }
        let mut plan = ResetPlan {
            note,
            retry: self.retry,
            ..ResetPlan::new(self.seat, self.checkpoint, self.route, policy, self.probe.token)
        };
        plan.snapshot.counts.stops += 1;
        schedule(context, plan)
    }
}
