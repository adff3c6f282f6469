//! What a hook's payload says, in the driver's terms.

use ctxswitch_claude::event::{Event, Notification, Payload};
use ctxswitch_claude::tool::{self, ToolCall};
use ctxswitch_claude::{commands, prompt};
use ctxswitch_rules::drive::{Heard, Prompt};
use ctxswitch_rules::seat::{Fact, Seat};
use ctxswitch_rules::{text, texts};
use ctxswitch_store::Logs;
use ctxswitch_sys::file;

use super::reading;
use crate::context::Context;

pub(super) fn read(context: &Context, seat: &Seat, payload: &Payload<'_>) -> Heard {
    let (store, is_asked) = (&context.store, seat.watcher.open_ask().is_some());
    let inbox = store.inbox(&seat.session.id);
    let writes_checkpoint =
        |tool: &ToolCall<'_>| is_asked && tool.file().is_some_and(|file| file::is_same(&file, &inbox));
    let report =
        payload.report(|text| prompt::sender(seat, text), |tool| !(tool.is_bookkeeping() || writes_checkpoint(tool)));
    let mut heard = Heard { report: report.unwrap_or_default(), ..Heard::default() };
    let denied = payload.batch().iter().filter(|call| call.was_answered_with(texts::NOBODY_ANSWERED));
    let named =
        |question: String| if context.config.keep_prompts { question } else { tool::with_program_only(&question) };
    heard.denied = denied.map(|call| named(call.question())).collect();
    match (&mut heard.report.fact, &payload.hook_event_name) {
        (Fact::Dialog, _) => heard.question = Some(payload.tool().question()),
        _ if heard.report.worker.is_some() => {}
        (Fact::Input(_), _) => {
            let (text, place) = (payload.prompt().unwrap_or_default(), &seat.place);
            heard.prompt = Prompt {
                unwrapped: prompt::unwrapped(&text).into(),
                is_report: prompt::looks_machine_made(&text),
                is_handoff: prompt::is_handoff(&text) && !commands::has_own_handoff(&place.project, &place.claude_dir),
                sets_goal: prompt::goal(&text).is_some(),
                text,
            };
        }
        (Fact::BatchEnded(calls), _) => {
            let tools = if is_asked { payload.batch() } else { &[] };
            heard.batch.several_with_work = calls.len() > 1 && calls.iter().any(|call| call.is_work);
            heard.batch.write_result = tools.iter().find_map(|tool| tool.result_of_writing(&inbox));
            heard.batch.has_answered_write = tools.iter().any(|tool| tool.is_answered_write(&inbox));
            heard.batch.started_worker = tools.iter().any(ToolCall::starts_agent);
            heard.reading = reading::in_batch(store, &seat.session, payload.batch());
        }
        (Fact::Stopped(stop), _) => {
            payload.add_working_teammates(stop, seat.workers.running_with_kinds());
            heard.stop = payload.stop_record();
        }
        (_, Event::PostToolUse) => {
            let tool = payload.tool();
            (heard.answer, heard.reading) = (tool.user_words(), reading::by_read(store, &seat.session, &tool));
        }
        (_, Event::Notification) => {
            let asked = || store.chain(&seat.session.chain).ok()?.sessions.get(&seat.session.id)?.dialog.clone();
            heard.question = payload.message().map(|words| text::one_line(&text::clip(&words, 600)));
            let question = || match seat.dialogs.shown() {
                Some(_) => asked().map(|question| tool::without_arguments(&question).into()),
                None => heard.question.clone().filter(|_| context.config.keep_prompts),
            };
            heard.waiting = match payload.notification() {
                Some(Notification::PermissionPrompt) => Some(("a dialog is waiting for you", question())),
                Some(Notification::AgentNeedsInput) => Some(("an agent is waiting for your input", question())),
                _ => None,
            };
        }
        _ => {}
    }
    heard
}
