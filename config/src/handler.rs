//! `[[handler]]`.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::layer::Fields;
use crate::value::{Raw, Value};

/// Claude Code's own default for a command hook.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HandlerSpec {
    pub name: String,
    /// Any names: Claude Code adds events faster than we learn of them.
    pub events: Vec<String>,
    pub matcher: Matcher,
    pub action: Action,
    pub timeout: Duration,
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

impl Value for Program {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        match raw.value.as_str() {
            Some(line) => Ok(Self(["/bin/sh", "-c", line].map(String::from).into())),
            None => Value::read(raw).map(Self),
        }
    }

    fn show(&self) -> Json {
        if self.is_shell_line() { self.0[2].as_str().into() } else { self.0.show() }
    }
}

/// With Claude Code's meaning: everything, a list of exact names, or an unanchored JavaScript regular expression.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matcher(pub String);

impl Matcher {
    fn is_everything(&self) -> bool {
        matches!(self.0.as_str(), "" | "*")
    }

    /// `None` unless it is a list of exact names.
    pub fn names(&self) -> Option<impl Iterator<Item = &str>> {
        let plain = !self.0.is_empty() && self.0.chars().all(|c| c.is_ascii_alphanumeric() || "_- ,|".contains(c));
        plain.then(|| self.0.split(['|', ',']).map(str::trim))
    }

    fn matches(&self, subject: &str) -> bool {
        match self.names() {
            Some(mut names) => names.any(|name| name == subject),
            None => {
                self.is_everything() || regress::Regex::new(&self.0).is_ok_and(|regex| regex.find(subject).is_some())
            }
        }
    }
}

impl Value for Matcher {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        let matcher = Self(raw.text()?.into());
        if !matcher.is_everything() && matcher.names().is_none() {
            regress::Regex::new(&matcher.0)
                .map_err(|error| format!("{:?} is not a regular expression: {error}", matcher.0))?;
        }
        Ok(matcher)
    }

    fn show(&self) -> Json {
        self.0.show()
    }
}

impl HandlerSpec {
    pub(crate) const KEYS: &[&str] = &["name", "events", "matcher", "command", "library", "timeout", "on_error"];

    /// `subject` is what this event's matchers are compared with. An event without one ignores them.
    pub fn matches(&self, event: &str, subject: Option<&str>) -> bool {
        self.events.iter().any(|name| name == event) && subject.is_none_or(|subject| self.matcher.matches(subject))
    }

    pub(crate) fn read(fields: &mut Fields<'_, '_>) -> Option<Self> {
        let (name, events) = (fields.required("name"), fields.required("events"));
        let (matcher, timeout, on_error) =
            (fields.optional("matcher"), fields.optional("timeout"), fields.optional("on_error"));
        let action = match (fields.optional("command"), fields.optional::<LibraryPath>("library")) {
            (Some(program), None) => Action::Command(program),
            (None, Some(library)) => Action::Library(library.0),
            _ => return fields.lacks("either `command` or `library`"),
        };
        let (matcher, on_error) = (matcher.unwrap_or_default(), on_error.unwrap_or_default());
        Some(Self {
            name: name?,
            events: events?,
            matcher,
            action,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
            on_error,
        })
    }

    pub(crate) fn show(&self) -> Json {
        let (kind, action) = match &self.action {
            Action::Command(program) => ("command", program.show()),
            Action::Library(path) => ("library", path.to_string_lossy().into()),
        };
        json!({"events": self.events, "matcher": self.matcher, kind: action, "timeout": self.timeout.show(), "on_error": self.on_error})
    }
}

/// Code is never loaded from a path that depends on where we stand.
pub struct LibraryPath(pub PathBuf);

impl Value for LibraryPath {
    fn read(raw: Raw<'_>) -> Result<Self, String> {
        let path = PathBuf::from(raw.text()?);
        if path.is_absolute() { Ok(Self(path)) } else { Err(raw.wrong("an absolute path")) }
    }

    fn show(&self) -> Json {
        self.0.to_string_lossy().into()
    }
}
