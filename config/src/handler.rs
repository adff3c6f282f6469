//! `[[handler]]`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ctxswitch_claude::event::{Event, Payload};
use ctxswitch_claude::filter::{Condition, Matcher};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HandlerSpec {
    pub name: String,
    /// Any names: Claude Code adds events faster than we learn of them.
    pub events: Vec<Event>,
    pub matcher: Matcher,
    /// `if`.
    pub condition: Option<Condition>,
    pub action: Action,
    /// `None` for Claude Code's default in each event.
    pub timeout: Option<Duration>,
    pub is_async: bool,
    pub on_error: OnError,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Command(Program),
    Library(PathBuf),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    #[default]
    Continue,
    Block,
}

/// A program and its arguments. A string in the config is a line for the shell.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program(pub Vec<String>);

impl Program {
    /// `fill` is applied to each word.
    pub fn command(&self, fill: impl Fn(&str) -> String) -> std::process::Command {
        let mut words = self.0.iter().map(|word| fill(word));
        let mut command = std::process::Command::new(words.next().unwrap_or_default());
        command.args(words);
        command
    }

    pub fn is_shell_line(&self) -> bool {
        self.0.len() == 3 && self.0[..2] == ["/bin/sh", "-c"]
    }
}

impl HandlerSpec {
    pub fn matches(&self, payload: &Payload<'_>, project: &Path) -> bool {
        let event = &payload.hook_event_name;
        self.events.contains(event)
            && payload.subject().is_none_or(|subject| subject.is_empty() || self.matcher.matches(event, &subject))
            && self.condition.as_ref().is_none_or(|condition| condition.holds(payload, project))
    }

    pub fn timeout_in(&self, event: &Event) -> Duration {
        self.timeout.unwrap_or_else(|| if self.is_async { Event::USUAL_TIMEOUT } else { event.default_timeout() })
    }
}
