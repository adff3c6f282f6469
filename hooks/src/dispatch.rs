//! From a payload to one reply.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use ctxswitch_claude::event::Event;
use ctxswitch_claude::reply::{MAX_CONTEXT, Permission, Reply, append};
use ctxswitch_claude::settings;
use ctxswitch_config::{Config, HandlerSpec};
use ctxswitch_rules::hash::Sha256;
use ctxswitch_rules::{text, texts};
use ctxswitch_sys::file;

use crate::call::HookCall;
use crate::env_file::EnvFile;
use crate::merge::merge;
use crate::user::Failure;
use crate::{background, user};

/// The name under which our own part in every event is merged.
const BUILT_IN: &str = "reset";

pub struct Ran<'a> {
    pub name: &'a str,
    pub reply: Reply,
    pub took: Duration,
}

fn timed(name: &str, answer: impl FnOnce() -> Reply) -> Ran<'_> {
    let start = Instant::now();
    Ran { name, reply: answer(), took: start.elapsed() }
}

fn matching<'a>(call: &HookCall<'a>) -> impl Iterator<Item = &'a HandlerSpec> {
    call.context.config.handlers.iter().filter(|handler| handler.matches(call.payload, &call.caller.place.project))
}

/// Claude Code would end this whole call at the timeout that was installed, and so lose every handler's answer. That
/// timeout is too short for a handler that has been added since.
fn time_left(call: &HookCall<'_>, began: Instant) -> Option<Duration> {
    let (place, event) = (&call.caller.place, &call.payload.hook_event_name);
    let installed = settings::effective_installation(&place.project, &place.claude_dir)?.registrations;
    let seconds = installed.iter().filter(|hook| hook.event == *event).map(|hook| hook.timeout_seconds).max();
    Some(Duration::from_secs(seconds.filter(|seconds| *seconds > 1)? - 1).saturating_sub(began.elapsed()))
}

/// The results are in the order given. None takes longer than `most`.
fn run_side_by_side<'a>(handlers: Vec<&'a HandlerSpec>, call: &HookCall<'_>, most: Option<Duration>) -> Vec<Ran<'a>> {
    let jobs: Vec<_> = handlers.into_iter().map(|spec| (spec, EnvFile::new())).collect();
    let run = |(spec, env_file): &(&'a HandlerSpec, Option<EnvFile>)| {
        let timeout = spec.timeout_in(&call.payload.hook_event_name).min(most.unwrap_or(Duration::MAX));
        timed(&spec.name, || user::run(spec, call, env_file.as_ref(), timeout))
    };
    let Some((last, others)) = jobs.split_last() else { return Vec::new() };
    let mut ran: Vec<_> = std::thread::scope(|scope| {
        let spawn = |job| (job, std::thread::Builder::new().spawn_scoped(scope, move || run(job)));
        let threads: Vec<_> = others.iter().map(spawn).collect();
        let last = run(last);
        let ran = threads
            .into_iter()
            .map(|(job, thread)| thread.ok().and_then(|thread| thread.join().ok()).unwrap_or_else(|| run(job)));
        ran.chain([last]).collect()
    });
    for ((spec, env_file), ran) in jobs.into_iter().zip(&mut ran) {
        if let Some(Err(error)) = env_file.map(EnvFile::hand_in) {
            append(
                &mut ran.reply.failure,
                &format!("ctxswitch: the variables of handler `{}` are lost: {error}", spec.name),
            );
        }
    }
    ran
}

/// Claude Code can ignore a deferral, as in an interactive session. It would then ignore the merged reply, and so let
/// through a call that another handler has asked about or rewritten. The deferral still outranks an allowance.
fn heeded(call: &HookCall<'_>, reply: &Reply, all: &[Ran<'_>]) -> Reply {
    let is_said = |permission| all.iter().any(|ran| ran.reply.specific.permission_decision == Some(permission));
    let mut reply = reply.clone();
    let specific = &mut reply.specific;
    if is_said(Permission::Defer) && (call.caller.place.interactive || is_said(Permission::Ask)) {
        let dropped =
            specific.permission_decision.take_if(|said| matches!(said, Permission::Defer | Permission::Allow));
        specific.permission_decision_reason.take_if(|_| dropped.is_some());
        specific.updated_input.take_if(|_| dropped == Some(Permission::Defer));
    }
    reply
}

fn merged(call: &HookCall<'_>, ran: &[Ran<'_>]) -> Reply {
    let heeded = Vec::from_iter(ran.iter().map(|one| (one.name, heeded(call, &one.reply, ran))));
    let replies = heeded.iter().filter(|(_, reply)| *reply != Reply::default()).map(|(name, reply)| (*name, reply));
    let mut merged = merge(call.payload, &replies.collect::<Vec<_>>());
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

/// A fault of ours must not take the handlers' answers with it.
fn built_in(call: &HookCall<'_>) -> Reply {
    let answer = || ctxswitch_supervisor::on_hook(call.context, call.caller, call.payload);
    let crashed = |_| Reply { failure: Some("ctxswitch: its own handler has crashed".into()), ..Reply::default() };
    catch_unwind(AssertUnwindSafe(answer)).unwrap_or_else(crashed)
}

pub fn dispatch(call: &HookCall<'_>) -> Reply {
    let (began, mut ran) = (Instant::now(), vec![timed(BUILT_IN, || built_in(call))]);
    let (later, now): (Vec<_>, Vec<_>) = matching(call).partition(|spec| spec.is_async);
    for spec in later {
        let failed = |error: std::io::Error| {
            user::failed(spec, call, Failure::NotStarted(format!("could not start: {error}")), false)
        };
        ran.push(timed(&spec.name, || background::start(spec, call).map_or_else(failed, |()| Reply::default())));
    }
    let most = now.first().and_then(|_| time_left(call, began));
    for mut one in run_side_by_side(now, call, most) {
        if let Err(error) = background::put_aside(&mut one.reply, call) {
            append(
                &mut one.reply.failure,
                &format!("ctxswitch: the words of handler `{}` are lost: {error}", one.name),
            );
        }
        ran.push(one);
    }
    // A prompt that is blocked takes its context with it.
    match ran.iter().any(|ran| ran.reply.blocks() || ran.reply.proceed == Some(false)) {
        true => ran.push(timed(BUILT_IN, || ctxswitch_supervisor::on_blocked(call.context, call.caller, call.payload))),
        false => ran.push(timed(BUILT_IN, || background::collect(call))),
    }
    let dialog = ran.first_mut().and_then(|ours| ours.reply.dialog.take());
    let mut reply = merged(call, &ran);
    let is_undecided = call.is_installed && reply.specific.decision.is_none() && reply.proceed.is_none();
    // What a handler has for the user must come while the dialog is open.
    let has_news = reply.system_message.is_some() || reply.terminal_sequence.is_some();
    if let Some(dialog) = dialog.as_ref().filter(|_| is_undecided && !has_news) {
        reply.specific.decision = ctxswitch_supervisor::await_answer(call.context, call.caller, call.payload, dialog);
    }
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

/// Runs the user's handlers alone, so no session's state is touched. Async ones are waited for, and not merged.
pub fn explain<'a>(call: &HookCall<'a>) -> (Vec<Ran<'a>>, Reply) {
    let (later, now) = matching(call).partition(|spec| spec.is_async);
    let mut ran = run_side_by_side(now, call, None);
    let reply = merged(call, &ran);
    ran.extend(run_side_by_side(later, call, None));
    (ran, reply)
}

/// For a payload that cannot be read. No guard can judge it, so it is blocked if there is one.
pub fn unreadable(config: &Config, event: &Event, why: &str) -> Reply {
    let said = format!("ctxswitch: this {event} was passed over, because {why}");
    match config.handlers.iter().find(|spec| spec.events.contains(event) && spec.guards(event)) {
        Some(guard) => {
            Reply::blocking(event, &format!("ctxswitch: handler `{}` cannot check this, because {why}", guard.name))
        }
        None => Reply { failure: Some(said), ..Reply::default() },
    }
}
