//! One hook event: folding it into the seat's record, and failing safe.

use ctxswitch_claude::event::{Event, Payload};
use ctxswitch_claude::process::Role;
use ctxswitch_claude::reply::Reply;
use ctxswitch_claude::tool::ToolCall;
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::notice::Notice;
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::seat::{Fact, Seat, Start};
use ctxswitch_rules::watcher::Surroundings;
use ctxswitch_rules::{SessionId, Time, texts};
use ctxswitch_sys::boot;

use super::call::Hook;
use super::{own_files, successor};
use crate::context::Context;
use crate::{clears, fork, telemetry, wake};

/// The Claude Code process that called the hook.
pub struct Caller {
    pub seat: SeatId,
    pub place: Place,
}

/// A fault of ours is shown to the user, and neither blocks the agent nor leaves it stopped.
pub fn on_hook(context: &Context, caller: &Caller, payload: &Payload<'_>) -> Reply {
    let mut reply = Reply::default();
    let Some(session) = payload.session() else { return reply };
    let is_stop = payload.hook_event_name == Event::Stop && caller.place.interactive;
    let has_checkpoint = is_stop && context.store.inbox_stamp(&session).is_some();
    let mut lost_record = None;
    let fault = handle(context, caller, payload, &session, &mut reply, &mut lost_record).err();
    if payload.hook_event_name == Event::PreToolUse {
        own_files::judge(&context.store, payload, &session, &mut reply);
    }
    // On a tool call it has been told once already, if it can be.
    if let Some(error) = fault.as_ref().filter(|_| !payload.hook_event_name.is_per_tool()) {
        reply.tell_user(&format!("ctxswitch: {}", error.in_full()));
    }
    if let Some(error) = fault.or(lost_record).filter(|_| is_stop && reply.proceed.is_none()) {
        // A block that is not on record could be repeated for ever.
        reply.specific.additional_context = None;
        if has_checkpoint && (context.store.empty_inbox(&session).is_ok() || !payload.continues_a_blocked_stop()) {
            reply.tell_model(&texts::carry_on("ctxswitch cannot use its own records"));
            let seat = Seat::new(caller.seat, caller.place.clone(), session, Time::now());
            context.announce(&Notice::stall(&seat, format!("nothing was cleared: {error}")));
        }
    }
    reply
}

/// A prompt that a handler has blocked may hold the very secret that the handler looks for, so it is not kept.
pub fn on_blocked(context: &Context, payload: &Payload<'_>) -> Reply {
    let mut reply = Reply::default();
    if payload.hook_event_name == Event::UserPromptSubmit
        && let Some((session, text)) = payload.session().zip(payload.prompt())
        && let Err(error) = context.store.archive(&session).blank(|entries| {
            entries
                .iter()
                .rposition(|entry| entry.text == text)
                .filter(|at| at + 1 == entries.len())
                .into_iter()
                .collect()
        })
    {
        reply.tell_user(&format!("ctxswitch: the blocked prompt is still stored: {error}"));
    }
    reply
}

/// `lost_record` gets the reason if the seat's record had to be begun again.
fn handle(
    context: &Context,
    caller: &Caller,
    payload: &Payload<'_>,
    session: &SessionId,
    reply: &mut Reply,
    lost_record: &mut Option<Error>,
) -> Result<()> {
    let (store, event, now) = (&context.store, &payload.hook_event_name, Time::now());
    let is_fork = payload.start() == Some(Start::Fork) && caller.place.interactive;
    let original =
        is_fork.then(|| fork::link(store, caller.seat, &caller.place, session)).transpose().unwrap_or_else(|error| {
            reply.tell_user(&format!("ctxswitch: this fork may lack your earlier words at its next reset: {error}"));
            None
        });
    let (lock, stored) = store.lock_seat(caller.seat)?;
    let mut stored = stored.unwrap_or_else(|error| {
        reply.tell_user(&format!("ctxswitch: {error}; starting it afresh"));
        *lost_record = Some(error);
        None
    });
    stored.is_none().then(|| store.keep_out_of_git());
    // Under `run`, the installed hooks may have come first, and taken it for a plain `claude -p`.
    stored.take_if(|seat| caller.place.is_headless_run() && !seat.place.interactive);
    if stored.is_none() && lost_record.is_none() && store.inbox_stamp(session).is_some() {
        *lost_record = Some(Error::refused("the session's record has gone", ""));
    }
    let was_cleared = *event != Event::SessionStart
        && caller.place.interactive
        && stored
            .as_mut()
            .is_some_and(|seat| !seat.has_left(session) && clears::adopt_unreported(store, seat, session));
    // Another event of a fork's can come before the SessionStart that ties it to its chain.
    let is_new_session = is_fork || stored.as_ref().is_none_or(|seat| seat.session.id != *session);
    let mut seat = stored.unwrap_or_else(|| Seat::new(caller.seat, caller.place.clone(), session.clone(), now));
    if caller.place.interactive != seat.place.interactive {
        // A headless run that is not told apart by its process must not speak for the seat.
        return Ok(());
    }
    seat.place.clone_from(&caller.place);
    seat.follow_wall_clock(now, boot::uptime());

    let (inbox, is_asked) = (store.inbox(session), seat.watcher().open_ask().is_some());
    let sender =
        |prompt: &str| successor::own_line(store, &seat, prompt).unwrap_or_else(|| telemetry::sender(&seat, prompt));
    let is_work = |tool: &ToolCall<'_>| {
        !(tool.is_bookkeeping()
            || (is_asked && tool.file().is_some_and(|file| ctxswitch_sys::file::is_same(&file, &inbox))))
    };
    let Some(mut report) = payload.report(sender, is_work) else { return Ok(()) };
    if let Fact::Stopped(stop) = &mut report.fact {
        payload.add_working_teammates(stop, seat.workers.running_with_kinds());
    }
    let (delivered, had_dialog) = (seat.session.delivered, seat.session.dialog);
    if !seat.apply(&report, now) {
        return Ok(());
    }
    // Tool calls wake nobody, unless the Watcher sets a time or the supervisor has been killed.
    let must_wake = seat.place.interactive
        && ((is_new_session && *event != Event::InstructionsLoaded)
            || was_cleared
            || store.has_lost_supervisor(caller.seat)
            || had_dialog != seat.session.dialog
            || (*event == Event::SubagentStop && is_asked)
            || matches!(
                event,
                Event::SessionStart | Event::UserPromptSubmit | Event::Stop | Event::StopFailure | Event::Interrupt
            ));
    // A spare has no work, and so no chain.
    let is_spare = || payload.start().is_some() && !Role::of(&caller.place.claude_dir, caller.seat.pid).is_session();
    let (must_wake, around) = (must_wake && !is_spare(), Surroundings::default());
    let mut hook = Hook { context, payload, reply, seat, lock: Some(lock), around, checkpoint: None, must_wake };
    // Nothing is asked at a Stop whose ask or checkpoint may have been lost.
    let acts = hook.seat.place.interactive && !(lost_record.is_some() && *event == Event::Stop);
    let acted = if acts { hook.act(&report, is_new_session, delivered) } else { Ok(()) };
    let acted = acted.and_then(|()| original.flatten().map_or(Ok(()), |original| hook.take_over_from(&original)));
    hook.tell_about_config(&report);
    let warned =
        acted.as_ref().err().filter(|_| event.is_per_tool()).map_or(Ok(()), |error| hook.warn_once(&error.in_full()));
    // What happened is recorded even if acting on it failed.
    let saved = hook.release();
    if hook.must_wake
        && let Err(error) = wake::provide_supervisor(store, caller.seat, &wake::origin_of_hook())
    {
        hook.tell_once(&format!("the supervisor could not start, so this session cannot be reset: {error}"));
    }
    saved.and(warned).and(acted)
}
