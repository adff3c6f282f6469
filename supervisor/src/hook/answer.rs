//! One hook call.

use ctxswitch_claude::event::{Event, Payload};
use ctxswitch_claude::reply::Reply;
use ctxswitch_native::Native;

use ctxswitch_rules::drive::{self, Call, Hook, HookKind};
use ctxswitch_rules::error::{Error, Result};
use ctxswitch_rules::place::{Place, SeatId};
use ctxswitch_rules::seat::Start;
use ctxswitch_rules::watcher::Message;
use ctxswitch_store::{Logs, Seats};
use ctxswitch_sys::os;

use super::{messages, own_files, payload};
use crate::context::{self, Context};
use crate::handoff::blocked;
use crate::import;

/// The Claude Code process that called the hook.
pub struct Caller {
    pub seat: SeatId,
    pub place: Place,
}

pub fn on_hook(context: &Context, caller: &Caller, payload: &Payload<'_>) -> Reply {
    let (store, event, mut reply) = (&context.store, &payload.hook_event_name, Reply::default());
    let Some(session) = payload.session() else { return reply };
    let kind = match event {
        Event::SessionStart => payload.start().map_or(HookKind::Other, HookKind::Start),
        Event::UserPromptSubmit => HookKind::Prompt,
        Event::Stop => HookKind::Stop,
        _ if event.is_per_tool() => HookKind::Tool,
        _ => HookKind::Other,
    };
    let read = &|seat: &_| payload::read(context, seat, payload);
    let continues_block = kind == HookKind::Stop && payload.continues_a_blocked_stop();
    let hook = Hook {
        place: &caller.place,
        session: session.clone(),
        kind,
        is_workers: payload.is_from_subagent(),
        continues_block,
        read,
    };

    let drive = || drive::drive(context, caller.seat, Call::Hook(&hook));
    let imported =
        if caller.place.interactive && !store.has_seat(caller.seat) { import::if_due(store) } else { Ok(()) };
    let answer = match drive() {
        Err(Error::EarlierFormat(_)) if caller.place.interactive => {
            import::run(store, Some(caller.seat)).and_then(|()| drive())
        }
        answer => answer,
    };
    // A `run` of an earlier release answers its hooks itself.
    let fault = imported
        .as_ref()
        .err()
        .or(answer.as_ref().err())
        .filter(|_| kind != HookKind::Tool && caller.place.interactive);
    fault.iter().for_each(|error| reply.tell_user(&format!("ctxswitch: {}", error.in_full())));
    let answer = answer.unwrap_or_default();

    answer.refusal.iter().for_each(|why| reply = Reply::blocking(event, why));
    // No other hook can answer a dialog.
    reply.dialog = answer.dialog.filter(|_| *event == Event::PermissionRequest);
    answer.end_turn.iter().for_each(|why| reply.end_turn(&format!("ctxswitch: {why}")));
    answer.to_user.iter().for_each(|text| reply.tell_user(&format!("ctxswitch: {text}")));
    let mut headline = answer.headline.as_deref().filter(|_| answer.to_model.iter().any(Message::is_ask));
    for message in &answer.to_model {
        match messages::text_of(context, answer.seat.as_ref(), message) {
            Ok(None) => {}
            Ok(Some(text)) => {
                // The screen shows all that a Stop hook tells the model, unless the mod puts it in later.
                let is_shown = kind == HookKind::Stop && message.is_ask();
                let short = format!("[ctxswitch] {}.", headline.unwrap_or("Asking for the checkpoint again"));
                let is_expanded = is_shown && Native::new(store, caller.seat).expand(&short, &text);
                headline.take_if(|_| is_expanded);
                reply.tell_model(if is_expanded { &short } else { &text });
            }
            Err(error) => reply.tell_user(&format!("ctxswitch: {}", error.in_full())),
        }
    }
    headline.iter().for_each(|headline| reply.tell_user(&format!("ctxswitch: {headline}.")));
    if *event == Event::PreToolUse {
        own_files::judge(store, payload, &session, answer.seat.as_ref(), &mut reply);
    }
    let has_started = matches!(kind, HookKind::Start(Start::Startup | Start::Resume | Start::Fork));
    if has_started && caller.place.interactive && store.take_gc_turn() {
        let _ = os::detach(&mut context::background(store, "gc", "--json"));
    }
    reply
}

/// A prompt that a handler has blocked may hold the very secret that the handler looks for, so it is not kept.
pub fn on_blocked(context: &Context, caller: &Caller, payload: &Payload<'_>) -> Reply {
    let (store, mut reply) = (&context.store, Reply::default());
    let erase = |text: String| -> Result<()> {
        let Ok(seat) = store.seat(caller.seat) else { return Ok(()) };
        let chain = store.chain(&seat.session.chain)?;
        let Some(last) = chain.said_in(&seat.session.id).last().filter(|last| last.text == text) else { return Ok(()) };
        blocked::erase(store, &chain.id, &[last])
    };
    if let Some(Err(error)) = payload.prompt().filter(|_| payload.hook_event_name == Event::UserPromptSubmit).map(erase)
    {
        reply.tell_user(&format!("ctxswitch: the blocked prompt is still stored: {error}"));
    }
    reply
}
