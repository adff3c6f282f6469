//! `[[handler]]`.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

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

/// With Claude Code's meaning: everything, a list of exact names, or an unanchored JavaScript regular expression.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Matcher(pub String);

impl Matcher {
    pub(crate) fn is_everything(&self) -> bool {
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

impl HandlerSpec {
    /// `subject` is what this event's matchers are compared with. An event without one ignores them.
    pub fn matches(&self, event: &str, subject: Option<&str>) -> bool {
        self.events.iter().any(|name| name == event) && subject.is_none_or(|subject| self.matcher.matches(subject))
    }
}
