//! From a payload to one reply.

use std::time::{Duration, Instant};

use ctxswitch_claude::reply::{MAX_CONTEXT, Reply};
use ctxswitch_config::HandlerSpec;
use ctxswitch_core::hash::Sha256;
use ctxswitch_core::{text, texts};
use ctxswitch_sys::file;

use crate::handler::{BuiltIn, Handler, HookCall};
use crate::merge::merge;

pub struct Ran<'a> {
    pub name: &'a str,
    pub reply: Reply,
    pub took: Duration,
}

fn run<'a>(handler: &'a dyn Handler, call: &HookCall<'_>) -> Ran<'a> {
    let start = Instant::now();
    Ran { name: handler.name(), reply: handler.handle(call), took: start.elapsed() }
}

/// The user's handlers that match, side by side. The results are in the config's order.
fn run_matching<'a>(call: &HookCall<'a>) -> Vec<Ran<'a>> {
    let all = &call.context.config.handlers;
    if all.is_empty() {
        return Vec::new();
    }
    let (event, subject) = (call.payload.hook_event_name.to_string(), call.payload.subject());
    let matching: Vec<&HandlerSpec> =
        all.iter().filter(|handler| handler.matches(&event, subject.as_deref())).collect();
    let Some((last, others)) = matching.split_last() else { return Vec::new() };
    std::thread::scope(|scope| {
        let spawn = |handler: &&'a HandlerSpec| {
            let handler = *handler;
            std::thread::Builder::new().spawn_scoped(scope, move || run(handler, call)).map_err(|_| handler)
        };
        let threads: Vec<_> = others.iter().map(spawn).collect();
        let last = run(*last, call);
        let ran = threads
            .into_iter()
            .filter_map(|thread| thread.map_or_else(|handler| Some(run(handler, call)), |t| t.join().ok()));
        ran.chain([last]).collect()
    })
}

fn merged(ran: &[Ran<'_>]) -> Reply {
    let replies = ran.iter().filter(|ran| ran.reply != Reply::default()).map(|ran| (ran.name, ran.reply.clone()));
    let mut merged = merge(&replies.collect::<Vec<_>>());
    if is_over_cap(&merged) {
        merged.tell_user(&format!(
            "ctxswitch: the handlers' context is over Claude Code's cap of {MAX_CONTEXT} characters."
        ));
    }
    merged
}

fn is_over_cap(reply: &Reply) -> bool {
    reply.specific.additional_context.as_ref().is_some_and(|context| context.encode_utf16().count() > MAX_CONTEXT)
}

/// Ours runs first, because a library that crashes takes the whole call down.
pub fn dispatch(call: &HookCall<'_>) -> Reply {
    let mut ran = vec![run(&BuiltIn, call)];
    ran.extend(run_matching(call));
    let mut reply = merged(&ran);
    // Over the cap, the model would get only a fifth of it, and a file that it may not read unasked.
    if let Some(session) = is_over_cap(&reply).then(|| call.payload.session()).flatten()
        && let Some(context) = &mut reply.specific.additional_context
    {
        let file = call.context.store.readable(&session, Sha256::of(&context).short());
        if file::write_atomic(&file, context.as_bytes()).is_ok() {
            let pointer = texts::context_overflow(&file);
            *context = format!("{}{pointer}", text::head(context, MAX_CONTEXT.saturating_sub(pointer.len())));
            reply
                .tell_user(&format!("The model was given what fits, and told to read the rest in {}.", file.display()));
        }
    }
    reply
}

/// Runs the user's handlers alone, so no session's state is touched.
pub fn explain<'a>(call: &HookCall<'a>) -> (Vec<Ran<'a>>, Reply) {
    let ran = run_matching(call);
    let reply = merged(&ran);
    (ran, reply)
}
