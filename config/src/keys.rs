//! Every key that holds one value. `docs/reference/config.md` describes them.

use serde::Serialize;
use serde_json::{Value as Json, json};

use crate::handler::{Action, HandlerSpec, OnError};
use crate::model::{Config, Source};
use crate::sink::{Destination, Sink};
use crate::value::{self, Raw, Value};

pub struct Key {
    pub name: &'static str,
    pub set: fn(&mut Config, Raw<'_>) -> Result<(), String>,
    show: fn(&Config) -> Json,
}

macro_rules! keys {
    ($($name:literal => $($field:ident).+ $(by $read:expr)?),* $(,)?) => {
        pub const KEYS: &[Key] = &[$(Key {
            name: $name,
            set: |config, raw| [$($read,)? Value::read][0](raw).map(|value| config.$($field).+ = value),
            show: |config| config.$($field).+.show(),
        }),*];
    };
}

keys! {
    "backend" => backend,
    "keep_prompts" => keep_prompts,
    "alerts" => alerts,
    "limit.at" => limit.at,
    "limit.min_growth" => limit.min_growth,
    "limit.rearm" => limit.rearm,
    "limit.hard" => hard_limit,
    "retry.enabled" => retry.enabled,
    "retry.first_wait" => retry.first_wait,
    "retry.give_up" => retry.give_up by value::long_time,
    "revive.enabled" => revive,
    "budget.usd" => budget.usd,
    "budget.time" => budget.time,
    "budget.resets" => budget.resets,
    "budget.no_progress" => budget.no_progress,
    "budget.quota" => budget.quota,
    "dialogs.deny_after" => deny_after,
    "reset.ack" => reset.ack,
    "reset.evidence" => reset.evidence,
    "reset.background_shells" => reset.background_shells,
    "reset.idle_deadline" => reset.idle_deadline,
    "reset.clear_deadline" => reset.clear_deadline,
    "reset.ack_deadline" => reset.ack_deadline,
    "reset.strategy" => strategy,
    "new_session.launcher" => new_session.launcher,
    "new_session.template" => new_session.template,
    "new_session.timeout" => new_session.timeout,
    "new_session.trust" => new_session.trust,
    "new_session.keep_permissions" => new_session.keep_permissions,
    "launch.wrapper" => wrapper by value::program_if_any,
    "keep_going.enabled" => keep_going.enabled,
    "keep_going.message" => keep_going.message,
    "keep_going.fresh" => keep_going.fresh,
    "keep_going.check" => keep_going.check,
    "keep_going.check_timeout" => keep_going.check_timeout,
    "start.workers" => start.workers,
    "start.setup" => start.setup by value::program_if_any,
    "keep.records" => keep.records,
    "keep.audit" => keep.audit,
    "backends.mock.script" => mock_script,
}

/// An effective value, and where it came from.
#[derive(Debug, Serialize)]
pub struct Setting {
    pub key: String,
    pub value: Json,
    pub origin: String,
}

impl Config {
    pub fn origin(&self, key: &str) -> Source {
        self.origins.get(key).cloned().unwrap_or(Source::Default)
    }

    pub fn settings(&self) -> Vec<Setting> {
        let values = KEYS.iter().map(|key| (key.name.to_owned(), (key.show)(self)));
        let libraries = self
            .libraries
            .iter()
            .map(|(name, path)| (format!("backends.{name}.library"), path.to_string_lossy().into()));
        let handlers = self.handlers.iter().map(|handler| (format!("handler.{}", handler.name), handler.show()));
        values
            .chain(libraries)
            .chain(handlers)
            .chain(self.notify.iter().zip(1..).map(|(sink, number)| (format!("notify.{number}"), sink.show())))
            .map(|(key, value)| Setting { origin: self.origin(&key).to_string(), key, value })
            .collect()
    }
}

impl HandlerSpec {
    fn show(&self) -> Json {
        let (kind, action) = match &self.action {
            Action::Command(program) => ("command", program.show()),
            Action::Library(path) => ("library", path.to_string_lossy().into()),
        };
        let timeout = self.events.iter().map(|event| self.timeout_in(event)).max().unwrap_or_default();
        json!({
            "events": self.events,
            "matcher": self.matcher.show(),
            "if": self.condition.as_ref().map(Value::show),
            kind: action,
            "timeout": timeout.show(),
            "async": self.is_async,
            "on_error": self.on_error.unwrap_or(OnError::Continue),
        })
    }
}

impl Sink {
    fn show(&self) -> Json {
        let mut shown = match &self.to {
            Destination::Command(program) => json!({"command": program.show()}),
            Destination::Http { url, body, token_env } => json!({"url": url, "body": body, "token_env": token_env}),
        };
        self.topics.iter().for_each(|topics| shown["topics"] = topics.show());
        shown
    }
}
