//! `hook --explain`.

use std::fmt::Write;

use ctxswitch_hooks::HookCall;
use ctxswitch_rules::text::sanitize_line;
use serde::Serialize;

use crate::output::{self, Output};

#[derive(Serialize)]
struct Explained<'a> {
    event: String,
    subject: Option<String>,
    handlers: Vec<Handled<'a>>,
    exit_code: u8,
    stdout: Option<String>,
}

#[derive(Serialize)]
struct Handled<'a> {
    name: &'a str,
    matched: bool,
    milliseconds: Option<f64>,
    reply: Option<String>,
}

pub fn run(call: &HookCall<'_>, json: bool) {
    let (config, event) = (&call.context.config, &call.payload.hook_event_name);
    config.notices().iter().for_each(output::warn);
    let (ran, merged) = ctxswitch_hooks::explain(call);
    let handlers = config.handlers.iter().map(|handler| {
        let ran = ran.iter().find(|ran| ran.name == handler.name);
        let reply =
            ran.map(|ran| ran.reply.clone().into_output(event)).and_then(|output| output.stdout.or(output.stderr));
        Handled {
            name: &handler.name,
            matched: ran.is_some(),
            milliseconds: ran.map(|ran| ran.took.as_secs_f64() * 1e3),
            reply,
        }
    });
    let merged = merged.into_output(event);
    let explained = Explained {
        event: event.to_string(),
        subject: call.payload.subject(),
        handlers: handlers.collect(),
        exit_code: merged.code,
        stdout: merged.stdout,
    };
    Output { json }.print(&explained, |explained| {
        let subject = explained.subject.as_deref().unwrap_or_default();
        let mut text =
            sanitize_line(&format!("{} {subject}", explained.event)) + "\n  (built-in handlers are not run)\n";
        for handler in &explained.handlers {
            let did = |time| format!("{time:.1} ms  {}", handler.reply.as_deref().unwrap_or("no reply"));
            let _ = writeln!(
                text,
                "  {} {}",
                output::cell(handler.name, 20),
                sanitize_line(&handler.milliseconds.map_or("no match".into(), did))
            );
        }
        text + &format!(
            "merged, exit {}: {}",
            explained.exit_code,
            sanitize_line(explained.stdout.as_deref().unwrap_or("no reply"))
        )
    });
}
