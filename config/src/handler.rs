//! `[[handler]]`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use ctxswitch_claude::event::{Event, Payload};
use ctxswitch_claude::filter::{Condition, Matcher};
use ctxswitch_claude::tool;
use ctxswitch_rules::text;
use ctxswitch_sys::os;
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
    /// `None` blocks only if it cannot be loaded or started, in an event that it can guard.
    pub on_error: Option<OnError>,
    /// Its project, if the session was started in a subfolder of that.
    pub folder: Option<PathBuf>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Command(Program),
    Library(PathBuf),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnError {
    Continue,
    Block,
}

/// A program and its arguments. A string in the config is a line for the shell.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Program(pub Vec<String>);

impl std::fmt::Display for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.is_shell_line() { f.write_str(&self.0[2]) } else { f.write_str(&text::shell_line(&self.0)) }
    }
}

impl Program {
    pub fn shell_line(line: &str) -> Self {
        Self(["/bin/sh", "-c", line].map(String::from).into())
    }

    /// `fill` is applied to each word.
    pub fn command(&self, fill: impl Fn(&str) -> String) -> Command {
        if self.is_shell_line() {
            return os::shell(&fill(&self.0[2]));
        }
        let mut words = self.0.iter().map(|word| fill(word));
        let mut command = os::command(&words.next().unwrap_or_default());
        command.args(words);
        command
    }

    /// `program`, behind `wrapper` if there is one. `{{dir}}` in that stands for `dir`.
    pub fn wrap(wrapper: Option<&Self>, program: &Path, arguments: &[String], dir: &Path) -> Result<Command, String> {
        let dir = dir.to_string_lossy().into_owned();
        let mut command = match wrapper {
            None => Command::new(program),
            Some(wrapper) if wrapper.is_shell_line() => {
                let quoted = |word: &str| os::shell_argument(word).ok_or("write `[launch] wrapper` as a list of words");
                let words =
                    [quoted(&program.to_string_lossy())].into_iter().chain(arguments.iter().map(|word| quoted(word)));
                let (words, fields) = (words.collect::<Result<Vec<_>, _>>()?.join(" "), [("dir", quoted(&dir)?)]);
                return Ok(wrapper.command(|line| format!("{} {words}", text::fill(line.trim_end(), &fields))));
            }
            Some(wrapper) => wrapper.command(|word| text::fill(word, &[("dir", dir.clone())])),
        };
        command.args(wrapper.map(|_| program)).args(arguments);
        Ok(command)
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
            && self
                .condition
                .as_ref()
                .is_none_or(|condition| condition.holds(payload, self.folder.as_deref().unwrap_or(project)))
    }

    /// Why it may never run, although its keys can be read.
    pub(crate) fn doubts(&self) -> impl Iterator<Item = String> {
        let misspelt = self.events.iter().filter_map(|event| {
            let Event::Other(name) = event else { return None };
            if name.contains(['|', ',', ' ']) {
                return Some(format!("never runs for {name:?}: write a list, such as [\"PreToolUse\", \"Stop\"]"));
            }
            let meant = near_miss(name, Event::KNOWN.iter().map(Event::to_string))?;
            Some(format!("never runs for `{name}`; did you mean `{meant}`?"))
        });
        let is_for_tools = self.events.iter().any(Event::is_about_one_tool);
        let tools = self.matcher.names_to_register(&Event::PreToolUse).filter(|_| is_for_tools).unwrap_or_default();
        let tools = tools.into_iter().chain(self.condition.as_ref().map(Condition::tool)).filter_map(|name| {
            let meant = tool::COMMON.iter().find(|known| known.eq_ignore_ascii_case(name) && **known != name)?;
            Some(format!("never runs for `{name}`; did you mean `{meant}`?"))
        });
        let as_rule = self.matcher.to_string().parse::<Condition>().ok();
        let is_rule = as_rule.is_some_and(|rule| tool::COMMON.contains(&rule.tool()) && rule.has_arguments());
        let others = [
            (is_for_tools && is_rule, "has a rule as its `matcher`, which sees only the tool's name. Put it in `if`"),
            (!is_for_tools && self.condition.is_some(), "never runs: `if` holds only in the events of one tool call"),
        ];
        misspelt.chain(tools).chain(others.into_iter().filter(|(applies, _)| *applies).map(|(_, doubt)| doubt.into()))
    }

    /// Whether what `event` is about must be stopped if this handler cannot be asked at all.
    pub fn guards(&self, event: &Event) -> bool {
        self.on_error.map_or(event.is_gate() && !self.is_async, |on_error| on_error == OnError::Block)
    }

    pub fn timeout_in(&self, event: &Event) -> Duration {
        self.timeout.unwrap_or_else(|| if self.is_async { Event::USUAL_TIMEOUT } else { event.default_timeout() })
    }
}

fn near_miss(given: &str, names: impl Iterator<Item = String>) -> Option<String> {
    let distance = |name: &String| strsim::damerau_levenshtein(&given.to_lowercase(), &name.to_lowercase());
    names.min_by_key(distance).filter(|name| distance(name) <= 2)
}
