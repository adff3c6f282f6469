//! Who is asking for a launch, and the request that follows from it.

use std::path::Path;

use ctxswitch_claude::event::Payload;
use ctxswitch_claude::{process, transcript};
use ctxswitch_rules::checkpoint::Checkpoint;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::{Flags, Place};
use ctxswitch_rules::plan::{ResetPlan, Retry};
use ctxswitch_rules::reset::{Asker, Launch, OldSession, Request, Route, StopRecord};
use ctxswitch_rules::seat::{Seat, Threshold};
use ctxswitch_rules::{Sender, Time, Token, Turn, texts};
use ctxswitch_store::{Logs, Seats, Store};
use ctxswitch_sys::os;

use super::heir::is_same_project;
use crate::context::Context;
use crate::manual;

pub enum LaunchCaller {
    /// An agent's Bash.
    Agent(Seat),
    StopHook(Seat, StopRecord),
    /// One that is headless, or whose process cannot be confirmed. Its words are still not the user's.
    UnknownAgent(Asker),
    /// A person, a script or cron.
    Outside,
}

impl LaunchCaller {
    /// Reads only. A session without our hooks is described from its environment.
    pub fn find(store: &Store, stop: Option<&Payload<'_>>, project: &Path) -> Self {
        let Ok(id) = manual::calling_process() else {
            return if process::named_pid().is_some() { Self::UnknownAgent(Asker::Hidden) } else { Self::Outside };
        };
        let Some(session) =
            stop.and_then(Payload::session).or_else(process::named_session).filter(|_| process::is_interactive())
        else {
            return Self::UnknownAgent(Asker::Headless(id));
        };
        let mut seat = store.seat(id).ok().filter(|seat| seat.session.id == session).unwrap_or_else(|| {
            let place = Place {
                interactive: true,
                project: project.into(),
                claude_dir: process::config_dir(),
                flags: Flags::default(),
            };
            let mut seat = Seat::new(id, place, session, Time::now());
            seat.session.chain = store.chain_of(&seat.session.id);
            seat
        });
        let report = stop.and_then(|stop| stop.report(|_| Sender::User, |_| false));
        seat.window = report.as_ref().and_then(|report| report.window).or(seat.window);
        let known = seat.session.transcript.take().or(report.and_then(|report| report.transcript));
        seat.session.transcript = known.or_else(|| transcript::find(&seat.place.claude_dir, &seat.session.id));
        transcript::measure(&mut seat.session);
        match stop {
            Some(stop) => Self::StopHook(seat, stop.stop_record()),
            None => Self::Agent(seat),
        }
    }

    pub fn seat(&self) -> Option<&Seat> {
        if let Self::Agent(seat) | Self::StopHook(seat, _) = self { Some(seat) } else { None }
    }

    pub fn is_agent(&self) -> bool {
        matches!(self, Self::Agent(_) | Self::UnknownAgent(_))
    }

    /// A Stop hook fires at every stop, so it acts only over the limit, and once a session.
    pub fn should_act(&mut self, store: &Store, threshold: &Threshold) -> Result<bool> {
        let Self::StopHook(seat, _) = self else { return Ok(true) };
        // Without our hooks, nobody saw how the session began.
        seat.session.began_empty |= seat.session.counts.user_inputs == 0;
        let over = seat.is_over(threshold, transcript::baseline);
        Ok(over && !seat.paused && store.chain(&seat.session.chain)?.claimant_of(&seat.session.id).is_none())
    }
}

/// Publishes the request for the supervisor. `note` is the agent's.
pub fn request(context: &Context, origin: LaunchCaller, mut launch: Launch, note: Option<String>) -> Result<Request> {
    let (mut seat, stop, retry) = match origin {
        LaunchCaller::Agent(seat) => (seat, None, Retry::Latest),
        LaunchCaller::StopHook(seat, stop) if launch.opens_nothing => (seat, Some(stop), Retry::Latest),
        LaunchCaller::StopHook(seat, stop) => (seat, Some(stop), Retry::None),
        LaunchCaller::UnknownAgent(asker) => (stand_in(&mut launch, asker)?, None, Retry::None),
        LaunchCaller::Outside => (stand_in(&mut launch, Asker::Outside)?, None, Retry::None),
    };
    // Where the work itself moves to another folder, the user's words move with it.
    let is_other_work = launch.is_foreign || launch.old == OldSession::Keep;
    launch.is_foreign =
        is_other_work && launch.asker == Asker::Session && !is_same_project(&seat.place.project, &launch.project);
    seat.nominations = context.backends().nominate();
    let (mut lock, stored) = context.store.lock_seat(seat.id)?;
    if stored.ok().flatten().is_none_or(|stored| stored.session.id != seat.session.id) {
        context.store.save_seat(&mut lock, &seat)?;
    }
    drop(lock);
    // With no backend, the launch still goes ahead. The old session then stays, because a draft cannot be ruled out.
    let reached = seat.place.interactive.then(|| context.backends().reach(&seat).ok()).flatten();
    if launch.opens_nothing && reached.is_none() {
        let why = "no backend can see this session's input box, so a draft there cannot be ruled out";
        return Err(Error::refused(why, "Ask the user to type /exit. `ctxswitch doctor` says what is missing."));
    }
    let unreached = || {
        (Route { backend: launch.route.launcher.clone(), pane: None, passed_over: Vec::new() }, Token(String::new()))
    };
    let (route, token) = reached.map_or_else(unreached, |(route, probe, _)| (route, probe.token));
    let checkpoint = Checkpoint::parse(&texts::stand_in_checkpoint(
        texts::NO_CHECKPOINT,
        texts::READ_TASK_LIST,
        Some(&launch.project),
    ))
    .map_err(std::io::Error::other)?;
    let mut plan = ResetPlan {
        note,
        retry,
        stop,
        launch: Some(launch),
        ..ResetPlan::new(seat, checkpoint, route, context.config.reset, token)
    };
    plan.snapshot.counts.stops += u64::from(plan.seat.session.turn == Turn::Running);
    manual::schedule(context, plan)
}

/// A caller with no session is recorded as its own process, which is never ended or asked anything.
fn stand_in(launch: &mut Launch, asker: Asker) -> Result<Seat> {
    (launch.old, launch.asker) = (OldSession::Keep, asker);
    let id = os::seat_of(os::own_pid())
        .ok_or_else(|| Error::refused("this process cannot be identified", "Is /proc mounted?"))?;
    let place = Place {
        interactive: false,
        project: launch.project.clone(),
        claude_dir: process::config_dir(),
        flags: Flags::default(),
    };
    Ok(Seat::new(id, place, format!("none-{id}").try_into().map_err(std::io::Error::other)?, Time::now()))
}
